import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';

/** Elapsed time, for deadlines and intervals. What time it is comes from the database. Tests supply their own. */
export interface Clock {
  /** Milliseconds since some fixed moment. It never goes back. */
  now(): number;
  /** As `setTimeout`, for any length, and without keeping the process alive. Returns a function that cancels it. */
  after(ms: number, callback: () => void): () => void;
}

/** A longer `setTimeout` would overflow, and fire at once. */
export const LONGEST_TIMER = 2 ** 31 - 1;

// Taken at load, so that a host's fake timers cannot swallow a wake-up and leave a server waiting for ever.
export const { setTimeout, clearTimeout, setImmediate } = timers;

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, callback) {
    let timer: NodeJS.Timeout;
    const arm = (left: number) => {
      const next = left > LONGEST_TIMER ? () => arm(left - LONGEST_TIMER) : callback;
      timer = setTimeout(next, Math.min(left, LONGEST_TIMER)).unref();
    };
    arm(Math.max(0, Math.ceil(ms))); // Node prints a warning for a negative delay.
    return () => clearTimeout(timer);
  },
};
