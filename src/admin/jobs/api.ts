import type { Duration } from '../../model/duration.ts';
import type { Page } from '../../model/page.ts';
import type { JobQuery, JobSelection } from './filter.ts';
import type { JobDetails, JobSummary } from './job.ts';

export type JobId = string | number;

export interface WaitOptions {
  /** By default there is none. */
  timeout?: Duration;
  /** Rejects the wait with the signal's reason. The job goes on. */
  signal?: AbortSignal;
}

export type ExplanationCode =
  | 'RUNNING'
  | 'CANCELLING'
  | 'SERVER_SILENT'
  | 'DONE'
  | 'FAILED'
  | 'CANCELLED'
  | 'SKIPPED'
  | 'WAITING_ON_PARENT'
  | 'PARENT_FAILED'
  | 'NOT_DUE'
  | 'PAUSED'
  | 'NO_HANDLER'
  | 'PINNED_SERVER_DOWN'
  | 'CONCURRENCY_LIMIT'
  | 'KEY_LIMIT'
  | 'RATE_LIMIT'
  | 'WAITING_TO_RUN_ALONE'
  | 'SLOTS_BUSY'
  | 'READY';

export interface Explanation {
  code: ExplanationCode;
  /** A sentence for people. */
  message: string;
  /** When the obstacle ends by itself, if that is known. */
  until: Date | null;
  /** Up to ten jobs that it waits for. */
  blockedBy: string[];
}

export interface BulkProgress {
  changed: number;
  /** Jobs that were gone, or whose status did not allow the change. */
  refused: number;
}

export interface BulkResult extends BulkProgress {
  /** The first 100 of those refused. */
  refusals: { id: string; code: 'NOT_FOUND' | 'CONFLICT'; message: string }[];
  /** The signal stopped it early. What was changed stays so. */
  aborted: boolean;
}

export interface BulkOptions {
  /** Called after each batch, with the totals so far. */
  onProgress?: (progress: BulkProgress) => unknown;
  /** Stops it after the batch under way. */
  signal?: AbortSignal;
}

export interface JobChange {
  /** Changes one job. Rejects with `NOT_FOUND`, or with `CONFLICT` if its status does not allow it. */
  (id: JobId): Promise<void>;
  /** Changes these jobs, or those that a filter finds, in small batches. */
  (jobs: readonly JobId[] | JobSelection, options?: BulkOptions): Promise<BulkResult>;
}

export interface JobsApi {
  /** Null if there is no such job. */
  get(id: JobId): Promise<JobDetails | null>;
  /**
   * With no filter, the newest first. With `schedule`, the latest period first. Otherwise running jobs, then pending
   * ones in each task's queue order, then waiting ones, then finished ones with the latest first.
   */
  list(query?: JobQuery): Promise<Page<JobSummary>>;
  /**
   * Resolves to the job's result. Rejects with `JOB_FAILED`, `CANCELLED`, `TIMEOUT` or `NOT_FOUND`. Under
   * `keep: { done: 0 }` a job that succeeds in another process leaves no row, so that is `NOT_FOUND` too.
   */
  wait<Result = unknown>(id: JobId, options?: WaitOptions): Promise<Result>;
  /** Says why the job has not run. Rejects with `NOT_FOUND`. */
  explain(id: JobId): Promise<Explanation>;
  /** Runs jobs again. A filter that names no status takes `failed` jobs only. */
  retry: JobChange;
  /** Cancels unfinished jobs, and asks running ones to stop. */
  cancel: JobChange;
  /** Deletes jobs with their history. A filter that names no status takes finished jobs only. */
  remove: JobChange;
}
