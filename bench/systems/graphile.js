import { Logger, makeWorkerUtils, run } from 'graphile-worker';

const BATCHED = { localQueue: { size: 5000 }, completeJobBatchDelay: 10, failJobBatchDelay: 0 };
const SETTINGS = {
  delete: { concurrentJobs: 24, maxPoolSize: 25, ...BATCHED },
  default: { concurrentJobs: 25 },
  prompt: { concurrentJobs: 1 },
  idle: {},
};

// Its own switch for the line that it otherwise logs for each job.
process.env.NO_LOG_SUCCESS = '1';
const logger = new Logger(() => (level, message) => level === 'error' && console.error(message));

export async function open({ url, mode }) {
  const utils = await makeWorkerUtils({ connectionString: url, logger });
  await utils.migrate();
  const rows = async (sql) => (await utils.withPgClient((client) => client.query(sql))).rows;
  const preset = { worker: { connectionString: url, ...SETTINGS[mode] } };
  return {
    enqueue: (payload) => utils.addJob('bench', payload),
    enqueueMany: (payloads) => utils.addJobs(payloads.map((payload) => ({ identifier: 'bench', payload }))),
    analyze: () => rows('ANALYZE'),
    work: (ran) => run({ preset, logger, crontab: '', taskList: { bench: async (payload) => ran(payload) } }),
    waiting: async () => Number((await rows('SELECT count(*) FROM graphile_worker.jobs'))[0].count),
    hasUnfinished: async () => (await rows('SELECT 1 FROM graphile_worker.jobs ORDER BY id DESC LIMIT 1')).length > 0,
  };
}
