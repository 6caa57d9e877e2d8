import { z } from 'zod';
import { duration, positiveDuration, type Duration } from '../model/duration.ts';
import type { LockStore } from '../model/lock-store.ts';
import { withMethods } from '../model/validate.ts';

export interface LockOptions {
  /** How long the lock lasts if it is neither released nor renewed, as when its holder dies. */
  atMostFor: Duration;
  /** How long it stays held from its acquisition, even if the work ends sooner or throws. Default 0. */
  atLeastFor?: Duration;
  /** Renews it for as long as the work runs. Default `false`. */
  keepAlive?: boolean;
}

export const lockOptions = z
  .strictObject(
    { atMostFor: positiveDuration, atLeastFor: duration.default(0), keepAlive: z.boolean().default(false) },
    "expected options, such as { atMostFor: '10m' }",
  )
  .refine(({ atLeastFor, atMostFor }) => !(atLeastFor > atMostFor), 'atLeastFor must not be longer than atMostFor');

export type LockTerms = z.output<typeof lockOptions>;

export const lockStore = withMethods<LockStore>(
  ['acquire', 'extend', 'release', 'forceRelease', 'list'],
  'expected a lock store, such as redisLockStore(client)',
);

/** These options, or `true` for their defaults. `false` is read as absent. */
export const orSwitch = <Options extends z.ZodObject>(options: Options) =>
  z
    .union([z.boolean(), options], 'expected true, false or options')
    .transform((value) => (value === true ? options.parse({}) : value || undefined))
    .optional();
