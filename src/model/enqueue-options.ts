import { z } from 'zod';
import { delay, duration, type Duration } from './duration.ts';
import { TickrowError } from './errors.ts';
import { instant, type Instant } from './instant.ts';
import { encodePayload } from './json.ts';
import { HIGHEST_PRIORITY } from './lane.ts';
import { jobId, key } from './name.ts';
import { choice } from './validate.ts';

const MOST_PARENTS = 100_000;
const LARGEST_META = 8 * 1024;

export type Meta = Record<string, unknown>;

export type OnDependencyFailure = 'wait' | 'run' | 'fail';

export interface JobOptions {
  /** Runs this long from now, by the database's clock. A negative delay means now. */
  delay?: Duration;
  /** Runs at this time. */
  runAt?: Instant;
  /** From -1000 to 1000. Higher runs first, within the task. */
  priority?: number;
  /** While an unfinished job of the task has this key, enqueueing changes nothing and returns that job's id. */
  uniqueKey?: string | number;
  /**
   * With `'replace'`, the job that has the `uniqueKey` gets this payload and time instead. If it has been claimed, one
   * job follows it, which later calls replace. The default is `'keep'`.
   */
  onDuplicate?: 'keep' | 'replace';
  /** With `'replace'`: the longest that replacing can delay a job, counted from its first enqueue. */
  maxDelay?: Duration;
  /** At most `concurrencyPerKey` jobs of the task with this key run at once, oldest first. */
  concurrencyKey?: string | number;
  /** Whose job it is, such as a tenant's id. A task's groups take turns, and `perGroup` limits each. */
  group?: string | number;
  /** Runs when all these jobs are done. By default it is cancelled if one of them is cancelled or removed. */
  dependsOn?: string | readonly string[];
  /** If one of them fails: keep waiting for its retry (the default), run once all have ended in any way, or fail too. */
  onDependencyFailure?: OnDependencyFailure;
  /** Up to 8 KiB of JSON that is stored beside the payload, such as a trace id. Handlers and middleware see `job.meta`. */
  meta?: Meta;
}

export const jobOptions = z
  .strictObject({
    delay: delay.optional(),
    runAt: instant.optional(),
    priority: z.int().min(-HIGHEST_PRIORITY).max(HIGHEST_PRIORITY).optional(),
    uniqueKey: key.optional(),
    onDuplicate: choice(['keep', 'replace']).optional(),
    maxDelay: duration.optional(),
    concurrencyKey: key.optional(),
    group: key.optional(),
    onDependencyFailure: choice(['wait', 'run', 'fail']).optional(),
    dependsOn: z
      .preprocess(
        (ids) => (Array.isArray(ids) ? (ids as unknown[]) : [ids]),
        z.array(z.unknown()).max(MOST_PARENTS).pipe(z.array(jobId)),
      )
      .transform((ids) => (ids.length ? [...new Set(ids)] : undefined))
      .optional(),
    meta: z.record(z.string(), z.unknown(), 'expected a plain object').optional(),
  })
  .refine(({ delay, runAt }) => delay === undefined || runAt === undefined, 'give delay or runAt, not both');

export type JobSettings = Omit<z.output<typeof jobOptions>, 'meta'>;

/** Why a job cannot have all of these options together, if it cannot. */
export function conflictIn(settings: JobSettings | undefined, ordered: boolean): string | undefined {
  if (ordered) {
    if (settings?.concurrencyKey === undefined) return 'it is ordered, so each job needs a concurrencyKey';
    if (settings.priority) return 'it is ordered, so its jobs take no priority';
    if (settings.onDuplicate === 'replace') return "it is ordered, so its jobs cannot use onDuplicate: 'replace'";
  }
  if (!settings) return undefined;
  if (settings.onDuplicate !== 'replace') {
    return settings.maxDelay === undefined ? undefined : "maxDelay needs onDuplicate: 'replace'";
  }
  if (settings.uniqueKey === undefined) return "onDuplicate: 'replace' needs a uniqueKey";
  if (settings.dependsOn) return "onDuplicate: 'replace' cannot change what a job depends on, so leave out dependsOn";
  return undefined;
}

/** A job's `meta` as JSON, or nothing if it is empty. */
export function encodeMeta(meta: Meta): string | undefined {
  const json = encodePayload(meta, 'meta')!;
  if (Buffer.byteLength(json) > LARGEST_META) {
    throw new TickrowError('TOO_LARGE', 'meta is over 8 KiB as JSON: put larger data in the payload');
  }
  return json === '{}' ? undefined : json;
}

export const manyPayloads = z.custom<unknown[]>(Array.isArray, 'expected an array of payloads');
