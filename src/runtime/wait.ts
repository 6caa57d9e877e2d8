/** A longer `setTimeout` would overflow, and fire at once. */
export const LONGEST_TIMER = 2 ** 31 - 1;

/** As `setTimeout`, for any length, and without keeping the process alive. Gives a function that cancels it. */
export function after(ms: number, callback: () => void): () => void {
  let timer: NodeJS.Timeout;
  const arm = (left: number) => {
    timer = setTimeout(
      left > LONGEST_TIMER ? () => arm(left - LONGEST_TIMER) : callback,
      Math.min(left, LONGEST_TIMER),
    ).unref();
  };
  arm(ms);
  return () => clearTimeout(timer);
}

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
