import type { StandardSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';
import { backoff, type Backoff } from './backoff.ts';
import { positiveDuration, type Duration } from './duration.ts';
import { TickrowError } from './errors.ts';
import { count, perGroup, rateLimit, type PerGroup } from './group.ts';
import { keep, type Keep } from './keep.ts';
import { name as taskName } from './name.ts';
import { runOn, type RunOn } from './run-on.ts';
import { choice, validate } from './validate.ts';

export interface TaskOptions {
  /** How many attempts may fail before the job does. The default is 10, and 1 for `scheduler.cron`. */
  maxAttempts?: number;
  /** The wait before a retry. The default is exponential from 5 s, with jitter. */
  backoff?: Backoff;
  /** Aborts `job.signal` after this long. A handler that ignores the signal is abandoned 30 s later. */
  timeout?: Duration;
  /** If its server dies, `'retry'` (the default) runs the job again, and `'fail'` never starts it twice. */
  onCrash?: 'retry' | 'fail';
  /** How many of its jobs may run at once in the whole cluster. */
  concurrency?: number;
  /** How many of its jobs with one `concurrencyKey` may run at once. The default is 1. */
  concurrencyPerKey?: number;
  /** At most `max` starts in any span of `per`, in the whole cluster. */
  rateLimit?: { max: number; per: Duration };
  /** Limits for each `group` of its jobs. `scheduler.groups.set` overrides them for one. */
  perGroup?: PerGroup;
  /**
   * Jobs of one `concurrencyKey` finish one by one, in the order of their ids. One that fails for good blocks its key until
   * it is retried, cancelled or removed, unless `onFailure` is `'continue'`.
   */
  ordered?: boolean | { onFailure?: 'block' | 'continue' };
  runOn?: RunOn;
  /** Overrides the scheduler's `keep`. */
  keep?: Keep;
  /** A task that gets a job in the commit that fails one of this task's for good. It overrides the scheduler's. */
  onFailure?: Task<Failure, unknown> | string;
}

/** The payload of an `onFailure` job. */
export interface Failure {
  id: string;
  task: string;
  error: string | null;
  schedule: string | null;
  /** ISO 8601. */
  period: string | null;
}

/** A definition or a name, read as the name. */
export const taskReference = z.preprocess(
  (task) => (typeof task === 'object' && task !== null && 'name' in task ? task.name : task),
  z.string('expected what defineTask returned, or the name of a task').pipe(taskName),
);

const ordered = z.union([
  z.boolean().transform((on) => (on ? { onFailure: 'block' as const } : undefined)),
  z.strictObject({ onFailure: choice(['block', 'continue']).default('block') }),
]);

export const taskOptions = {
  schema: z
    .custom<StandardSchemaV1>(
      (value) => typeof (value as StandardSchemaV1 | null)?.['~standard']?.validate === 'function',
      'expected a Standard Schema, such as one from Zod, Valibot or ArkType',
    )
    .optional(),
  maxAttempts: count.optional(),
  backoff: backoff.optional(),
  timeout: positiveDuration.optional(),
  onCrash: choice(['retry', 'fail']).default('retry'),
  concurrency: count.optional(),
  concurrencyPerKey: count.default(1),
  rateLimit: rateLimit.optional(),
  perGroup: perGroup.optional(),
  ordered: ordered.optional(),
  runOn: runOn.optional(),
  keep: keep.optional(),
  onFailure: taskReference.optional(),
};
const allOptions = z.strictObject(taskOptions);

/** A task's options, checked, with durations in milliseconds. */
export type TaskSettings = z.output<typeof allOptions> & { maxAttempts: number };

/** What the tasks table holds of them. */
export type StoredTaskSettings = Omit<TaskSettings, 'schema' | 'backoff'>;

/** A named kind of work. Producers pass an `Input`, the handler gets an `Output`, and it returns a `Result`. */
export interface Task<Input = unknown, Output = Input, Result = unknown> {
  readonly name: string;
  readonly settings: TaskSettings;
  /** Only carries the types. */
  readonly types?: { input: Input; output: Output; result: Result };
  /** The same task, with a type for what its handler returns: for the handler, `job.run` and `jobs.wait`. */
  returns<Returned>(): Task<Input, Output, Returned>;
}

function returns<Returned>(this: Task) {
  return this as Task<unknown, unknown, Returned>;
}

export function taskOf(name: string, options: z.output<typeof allOptions>, defaultAttempts: number): Task {
  const once = options.onCrash === 'fail';
  if (once && (options.maxAttempts ?? 1) > 1) {
    throw new TickrowError(
      'INVALID_ARGUMENT',
      `task ${name}: onCrash: 'fail' allows one attempt, so leave out maxAttempts`,
    );
  }
  if (options.ordered && options.concurrencyPerKey > 1) {
    const problem = 'ordered runs the jobs of a key one by one, so leave out concurrencyPerKey';
    throw new TickrowError('INVALID_ARGUMENT', `task ${name}: ${problem}`);
  }
  return Object.freeze({
    returns,
    name,
    settings: { ...options, maxAttempts: options.maxAttempts ?? (once ? 1 : defaultAttempts) },
  });
}

/** Describes a task. The definition types the payload for producers and handlers alike, and holds the options. */
export function defineTask<Schema extends StandardSchemaV1>(
  name: string,
  options: TaskOptions & { schema: Schema },
): Task<StandardSchemaV1.InferInput<Schema>, StandardSchemaV1.InferOutput<Schema>>;
export function defineTask<Payload = unknown>(name: string, options?: TaskOptions): Task<Payload>;
export function defineTask(name: string, options: TaskOptions = {}): Task {
  validate(taskName, name, 'task name');
  return taskOf(name, validate(allOptions, options, `task ${name}`), 10);
}

export const OPTIONS_GO_ON_TASK = 'Pass defineTask(name, options) in place of the name';

/** Takes a definition, or the name of a task. `known` finds the definition that this process has for a name. */
export function resolveTask(task: unknown, known?: (name: string) => Task | undefined): Task {
  if (typeof task === 'string') return known?.(task) ?? defineTask(task);
  if ((task as Task | null)?.settings) return task as Task;
  throw new TickrowError('INVALID_ARGUMENT', 'task: expected what defineTask returned, or the name of a task');
}
