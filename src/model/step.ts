import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Knex } from 'knex';
import type { Backoff } from './backoff.ts';
import type { Duration } from './duration.ts';
import type { JobOptions } from './enqueue-options.ts';
import type { JobStatus } from './status.ts';
import type { Task } from './task.ts';

export const MOST_STEPS = 10_000;
export const MOST_STEP_BYTES = 16 * 1024 * 1024;
export const MOST_CHILDREN = 100_000;

/** The `job` method that made a step. */
export type StepKind = 'step' | 'transactionStep' | 'sleep' | 'waitFor' | 'run' | 'runMany';
export type StepStatus = 'retrying' | 'waiting' | 'done' | 'failed';

/** A row of the steps table. */
export interface StepRecord {
  name: string;
  kind: StepKind;
  status: StepStatus;
  /** From 1, in the order that the handler reached them. */
  number: number;
  /** From 1, in the order that they ended. */
  settled: number | null;
  /** The `settled` of the last step that the handler had seen end when this one began. */
  beganAfter: number;
  /** 1 if it failed, and the handler then began another step. */
  followed: number;
  generation: number;
  tries: number;
  /** JSON. */
  value: string | null;
  /** A `RecordedError` as JSON. */
  error: string | null;
  notification: string | null;
}

/** A time by the database's clock: in so many milliseconds, or at so many since 1970. */
export type WakeTime = { after: number } | { at: number };

export interface StepWrite extends StepRecord {
  /** Milliseconds since it began, for a step that has no row yet. */
  age: number;
  wake?: WakeTime;
}

/** How a step ends: with an `error`, or else with its `value`. */
export type StepResult = Pick<StepRecord, 'value' | 'error'>;

/** A record as it is read back, with what has become of its wait. */
export interface StepState extends StepRecord {
  /** Milliseconds until its sleep ends, its wait times out or its retry is due. */
  dueIn?: number;
  /** Its wait is over. `at` orders the waits that are found over at the same time. */
  ready?: StepResult & { at: number };
}

export const TIMED_OUT = '{"timedOut":true}';
export const notifiedWith = (data: string | null) => `{"timedOut":false${data === null ? '' : `,"data":${data}`}}`;

/** How `job.run` ends, given its finished child. A child that is done has an `error` if its result could not be stored. */
export function childResult({ id, status, result, error }: RelatedJob<string | null>): StepResult {
  if (status === 'done' && error === null) return { value: result ?? null, error: null };
  const what =
    status === 'cancelled' ? 'was cancelled or removed' : `${status === 'done' ? 'is done' : 'failed'}: ${error}`;
  const code = status === 'cancelled' ? 'CANCELLED' : 'JOB_FAILED';
  return { value: null, error: JSON.stringify({ name: 'TickrowError', code, message: `Child job ${id} ${what}` }) };
}

// eslint-disable-next-line @typescript-eslint/no-unsafe-function-type
type Dropped = undefined | void | symbol | Function;

/** A value after a trip through JSON. */
export type Json<T> = unknown extends T
  ? T
  : T extends { toJSON(): infer Plain }
    ? Json<Plain>
    : T extends string | number | boolean | null
      ? T
      : T extends bigint
        ? string
        : T extends Dropped
          ? undefined
          : T extends ReadonlyMap<unknown, unknown> | ReadonlySet<unknown>
            ? Record<string, never>
            : T extends readonly unknown[]
              ? { -readonly [Index in keyof T]: JsonItem<T[Index]> }
              : { -readonly [Key in keyof T as [T[Key]] extends [Dropped] ? never : Key]: Json<T[Key]> };

type JsonItem<T> = T extends Dropped ? null : Json<T>;

/** What a step's function is given. */
export interface StepContext {
  /** An idempotency key: the same for every try of this step, and different for any other step, job or installation. */
  readonly key: string;
  /** Which try of this step it is, from 1. */
  readonly attempt: number;
  /** The job's signal. */
  readonly signal: AbortSignal;
}

export interface StepOptions {
  /** How many tries may fail before the handler gets `STEP_FAILED`. The default is the task's. */
  maxAttempts?: number;
  /** The default is the task's. */
  backoff?: Backoff;
  /** Return false for an error that another try would not cure. */
  retryIf?: (error: unknown) => boolean;
}

export interface WaitForOptions<Data> {
  /** How long to wait, or `'forever'`. */
  timeout: Duration;
  /** The name given to `scheduler.notify`. The default is the step's. */
  notification?: string;
  /** Types and checks the data. Data that does not fit fails the job. */
  schema?: StandardSchemaV1<unknown, Data>;
}

export type WaitResult<Data = unknown> = { timedOut: false; data: Data } | { timedOut: true };

export type ChildOptions = Omit<JobOptions, 'uniqueKey' | 'onDuplicate' | 'maxDelay'>;

export interface ChildrenOptions<Payload = unknown> extends ChildOptions {
  /** Returns options for one child, over those for all. */
  each?: (payload: Payload, index: number) => ChildOptions | undefined;
}

/** A child or a dependency. One that has been removed is `cancelled`. */
export interface RelatedJob<Result = unknown> {
  id: string;
  status: JobStatus;
  /** Undefined unless it is done. */
  result: Result | undefined;
  error: string | null;
}

export interface Children<Result = unknown> {
  done: number;
  failed: number;
  cancelled: number;
  /** Pages through the children, in the order of their payloads. */
  jobs(): AsyncIterable<RelatedJob<Result>>;
}

/**
 * What makes a handler a workflow. It runs from the top after each crash, retry or suspension, and a step that is on
 * record returns its stored value. A name may be used once in a run.
 */
export interface Steps {
  /** Runs `work` at least once, and resolves once its value has committed. */
  step<T>(name: string, work: (step: StepContext) => T, options?: StepOptions): Promise<Json<Awaited<T>>>;
  /** As `step`, but the writes through `trx` commit with its record, exactly once. */
  transactionStep<T>(
    name: string,
    work: (trx: Knex.Transaction, step: StepContext) => T,
    options?: StepOptions,
  ): Promise<Json<Awaited<T>>>;
  /** Suspends the job until then. A duration counts from the first time that it is reached. */
  sleep(name: string, until: Duration | Date): Promise<void>;
  /** Suspends the job until the notification has come, before or after this call, or the timeout has passed. */
  waitFor<Data = unknown>(name: string, options: WaitForOptions<Data>): Promise<WaitResult<Data>>;
  /** Enqueues a child exactly once, and suspends until it ends. Throws `JOB_FAILED` or `CANCELLED` unless it is done. */
  run<Input = unknown, Result = unknown>(
    name: string,
    task: Task<Input, unknown, Result> | string,
    payload?: NoInfer<Input>,
    options?: ChildOptions,
  ): Promise<Json<Result>>;
  /** As `run`, for up to 100,000 children. It resolves once all have ended, in whatever way. */
  runMany<Input = unknown, Result = unknown>(
    name: string,
    task: Task<Input, unknown, Result> | string,
    payloads: readonly NoInfer<Input>[],
    options?: ChildrenOptions<NoInfer<Input>>,
  ): Promise<Children<Json<Result>>>;
  /** Pages through the jobs that this one was enqueued to depend on. */
  dependencies<Result = unknown>(): AsyncIterable<RelatedJob<Result>>;
}

/** A try of `job.step` or `job.transactionStep`, as a hook of `scheduler.useStep` sees it. */
export interface StepTry extends StepContext {
  readonly name: string;
  readonly jobId: string;
  readonly task: string;
}
