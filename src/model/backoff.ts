import { z } from 'zod';
import { delay, duration, HOUR, SECOND, type Duration } from './duration.ts';
import { aFunction, validate } from './validate.ts';

export interface ExponentialBackoff {
  /** The wait after the first failure. The default is 5 s. */
  initial?: Duration;
  /** What each further failure multiplies it by. The default is 3. */
  factor?: number;
  /** The longest wait. The default is 12 hours. */
  max?: Duration;
  /** Shortens each wait by a random fraction up to this, from 0 to 1. The default is 0.25. */
  jitter?: number;
}

/** Returns the wait, given how many attempts have failed, from 1, and the last error. */
export type BackoffFunction = (failures: number, error: unknown) => Duration;

/** The wait before a retry: fixed, exponential, or from a function. */
export type Backoff = Duration | ExponentialBackoff | BackoffFunction;

const exponential = z.strictObject({
  initial: duration.default(5 * SECOND),
  factor: z.number().min(1).max(1000).default(3),
  max: duration.optional(),
  jitter: z.number().min(0).max(1).default(0.25),
});

export const backoff = z.union(
  [z.union([z.number(), z.string()]).pipe(duration), exponential, aFunction<BackoffFunction>()],
  'expected a duration, { initial, factor, max, jitter }, or a function',
);

export const DEFAULT_BACKOFF = exponential.parse({});

/** In milliseconds. Throws if the task's own function does. */
export function waitBeforeRetry(policy: z.output<typeof backoff>, failures: number, error: unknown): number {
  if (typeof policy === 'number') return policy;
  if (typeof policy === 'function') return validate(delay, policy(failures, error), 'backoff');
  const { initial, factor, max = Math.max(12 * HOUR, initial), jitter } = policy;
  return initial && Math.round(Math.min(initial * factor ** (failures - 1), max) * (1 - jitter * Math.random()));
}

/** As `waitBeforeRetry`, but if the function throws it reports that, and uses the default. */
export function retryDelay(
  policy: z.output<typeof backoff>,
  failures: number,
  error: unknown,
  report: (thrown: unknown) => void,
) {
  try {
    return waitBeforeRetry(policy, failures, error);
  } catch (thrown) {
    report(thrown);
    return waitBeforeRetry(DEFAULT_BACKOFF, failures, error);
  }
}
