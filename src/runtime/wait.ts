import { LONGEST_TIMER, systemClock } from './clock.ts';

export const after = (ms: number, callback: () => void) => systemClock.after(ms, callback);

/** Whether `work` settled, either way, within `ms`. The wait does not keep the process alive. */
export function settlesWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = after(ms, () => resolve(false));
    void Promise.allSettled([work]).then(() => {
      cancel();
      resolve(true);
    });
  });
}

/** Keeps the process alive until `work` has settled, which the waits above do not. */
export function keepingAlive<T>(work: Promise<T>): Promise<T> {
  const hold = setInterval(() => {}, LONGEST_TIMER);
  return work.finally(() => clearInterval(hold));
}
