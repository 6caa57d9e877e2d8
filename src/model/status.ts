export const UNFINISHED = ['pending', 'waiting', 'running'] as const;
export const FINISHED = ['done', 'failed', 'cancelled', 'skipped'] as const;
export const STATUSES = [...UNFINISHED, ...FINISHED] as const;

/**
 * A `waiting` job depends on others, or is suspended at one of its steps. A `skipped` row stands for periods that did
 * not run.
 */
export type JobStatus = (typeof STATUSES)[number];
export type FinishedStatus = (typeof FINISHED)[number];

export const isFinished = (status: JobStatus): status is FinishedStatus =>
  (FINISHED as readonly string[]).includes(status);
