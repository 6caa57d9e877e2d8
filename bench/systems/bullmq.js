import { Queue, Worker } from 'bullmq';

const SETTINGS = {
  delete: { concurrency: 200, removeOnComplete: { count: 0 } },
  keep: { concurrency: 200 },
  default: { concurrency: 25 },
  prompt: {},
  idle: {},
};

export async function open({ url, mode }) {
  const { hostname, port } = new URL(url);
  const connection = { host: hostname, port: Number(port) };
  const queue = new Queue('bench', { connection });
  await queue.waitUntilReady();
  return {
    enqueue: (data) => queue.add('bench', data),
    enqueueMany: (payloads) => queue.addBulk(payloads.map((data) => ({ name: 'bench', data }))),
    work: (ran) =>
      new Worker('bench', async (job) => ran(job.data), { connection, ...SETTINGS[mode] }).waitUntilReady(),
    waiting: () => queue.getWaitingCount(),
    hasUnfinished: async () => (await queue.getJobCountByTypes('waiting', 'active', 'delayed', 'failed')) > 0,
  };
}
