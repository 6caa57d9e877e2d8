// A server that notes how late each period of the task `tick` starts.
import { load } from '../harness/product.js';
import { openScheduler } from '../harness/scheduler.ts';
import type { Payload } from '../systems/queue.ts';

interface Start {
  n: number;
  /** Milliseconds after the period. The database is on this machine, so the clocks are one. */
  late: number;
}

const starts = new Map<number, Start[]>();

export async function start(url: string) {
  const { scheduler } = await openScheduler(url);
  scheduler.handle(load('tickrow').defineTask<Payload>('tick'), async ({ n }, job) => {
    const period = job.period!.getTime();
    if (!starts.has(period)) starts.set(period, []);
    starts.get(period)!.push({ n, late: performance.timeOrigin + performance.now() - period });
  });
  await scheduler.start();
}

export const startsOf = (period: number) => starts.get(period) ?? [];
export const countOf = (period: number) => startsOf(period).length;
