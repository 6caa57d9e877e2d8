import { setTimeout as sleep } from 'node:timers/promises';

/** Milliseconds on the machine's monotonic clock, which all processes share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

/** Asks until the answer is truthy, and returns it. */
export async function until<T>(what: string, ask: () => T | Promise<T>, { every = 20, limit = 60_000 } = {}) {
  for (const deadline = now() + limit; now() < deadline; await sleep(every)) {
    const answer = await ask();
    if (answer) return answer;
  }
  throw new Error(`Gave up after ${limit / 1000} s of waiting for ${what}`);
}

/** Runs `step` for 0 to `count` - 1, with this many calls in flight. */
export async function inParallel(callers: number, count: number, step: (n: number) => Promise<unknown>) {
  let next = 0;
  async function caller() {
    while (next < count) await step(next++);
  }
  await Promise.all(Array.from({ length: callers }, caller));
}
