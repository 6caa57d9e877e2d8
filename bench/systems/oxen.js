import Oxen from 'oxen-queue';
import { probeTable } from './mysql-table.ts';

// It starts one job for each tick of its timer, so on its default of 100 ms it would run ten a second.
const FASTEST = { fastest_polling_rate: 1, slowest_polling_rate: 1, polling_backoff_rate: 1 };
const CONCURRENCY = { keep: 100, default: 25 };

export async function open({ url, mode }) {
  const mysql_config = { uri: url, ...(mode === 'produce' && { connectionLimit: 40 }) };
  const queue = new Oxen({ mysql_config, job_type: 'bench', ...(mode !== 'idle' && FASTEST) });
  await queue.createTable();
  // It compares a time from Node with NOW(), in whole seconds. Dating jobs back spares them a wait for the next second.
  const jobOf = (body) => ({ body, start_time: Date.now() - 2000 });
  return {
    enqueue: (body) => queue.addJob(jobOf(body)),
    enqueueMany: (payloads) => queue.addJobs(payloads.map(jobOf)),
    work: (ran) => queue.process({ concurrency: CONCURRENCY[mode], work_fn: async (body) => ran(body) }),
    ...(await probeTable(url, 'oxen_queue', "status <> 'success'")),
  };
}
