// A server and nothing else: plain JavaScript, so that no part of the benchmark weighs on its memory.
import { load } from '../harness/product.js';

const { createScheduler, defineTask } = load('tickrow');
let runs;
let ran = 0;

/** Jobs are told apart by id, in one byte each that is set aside at the start. */
export async function start(url, concurrency, lastId) {
  runs = new Uint8Array(lastId + 1).fill(0);
  const scheduler = createScheduler({ database: url, concurrency });
  scheduler.handle(defineTask('bench'), async (_, job) => {
    runs[job.id]++;
    ran++;
  });
  await scheduler.start();
}

export const progress = () => ran;
export const ranOnce = () => runs.reduce((count, times) => count + (times === 1 ? 1 : 0), 0);

/** In MiB: resident memory as it is, and the heap after a full collection. */
export function memory() {
  const resident = process.memoryUsage.rss() / 2 ** 20;
  globalThis.gc();
  return { resident, heap: process.memoryUsage().heapUsed / 2 ** 20 };
}
