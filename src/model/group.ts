import { z } from 'zod';
import { positiveDuration, type Duration } from './duration.ts';
import { key } from './name.ts';
import type { RateLimit } from './rate-limit.ts';

/** The group of the jobs that were given none. */
export const NO_GROUP = '';

/** Limits for each group of a task, in the whole cluster. */
export interface PerGroup {
  /** How many of one group's jobs may run at once. */
  concurrency?: number;
  /** At most `max` starts of one group's jobs in any span of `per`. */
  rateLimit?: { max: number; per: Duration };
}

/** What differs for one group. `null` goes back to the task's own setting. */
export interface GroupOverride {
  concurrency?: number | null;
  rateLimit?: { max: number; per: Duration } | null;
  /** From 1 to 1000: how many turns it gets for each that a group of weight 1 does. */
  weight?: number | null;
}

export interface GroupLimits {
  concurrency?: number;
  rateLimit?: RateLimit;
}

export const count = z.int().min(1).max(1_000_000_000);
export const rateLimit = z.strictObject({ max: count, per: positiveDuration });

export const perGroup = z.strictObject({ concurrency: count.optional(), rateLimit: rateLimit.optional() });

export const groupOverride = z.strictObject({
  concurrency: count.nullish(),
  rateLimit: rateLimit.nullish(),
  weight: z.int().min(1).max(1000).nullish(),
});

/** Names a group, or with `null` the jobs that have none. */
export const groupName = key.nullable().transform((name) => name ?? NO_GROUP);

/** Plain SQL can store a group's name with trailing spaces. The database ignores them when it compares, so all else must. */
export const unpadded = (name: string): string => (name.endsWith(' ') ? name.replace(/ +$/, '') : name);
