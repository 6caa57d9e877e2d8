import { z } from 'zod';
import { DAY, duration, type Duration } from './duration.ts';
import type { FinishedStatus } from './status.ts';

/**
 * How long finished jobs stay. By default 7 days, but failed periods 30 days, and other failed jobs until someone
 * removes them. `done: 0` deletes a job as it succeeds.
 */
export type Keep = { [Status in FinishedStatus]?: Duration };

/** In milliseconds, with null for ever. */
export type Retention = { [Status in FinishedStatus]?: number | null };

/** Reads `'forever'` as null, and anything else by `schema`. */
export const orForever = (schema: typeof duration) =>
  z.preprocess(
    (value) => (value === Infinity || (typeof value === 'string' && /^\s*for ?ever\s*$/i.test(value)) ? null : value),
    schema.nullable(),
  );

export const keepFor = orForever(duration);
const span = keepFor.optional();

export const keep = z.strictObject({ done: span, failed: span, cancelled: span, skipped: span });

/** How long rows of this status stay, or null for ever. By default, the only failed jobs to go are periods. */
export function retentionOf(
  kept: Retention | undefined,
  status: FinishedStatus,
): { ms: number | null; periodsOnly: boolean } {
  const ms = kept?.[status];
  if (ms !== undefined) return { ms, periodsOnly: false };
  return status === 'failed' ? { ms: 30 * DAY, periodsOnly: true } : { ms: 7 * DAY, periodsOnly: false };
}
