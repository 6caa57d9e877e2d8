import type { LogLevel } from './job.ts';
import type { RecordedError } from './recorded-error.ts';

/** After this many crashes a job runs alone on its server, so that a further crash is known to be its own doing. */
export const CRASHES_BEFORE_ALONE = 2;

/** How an attempt ended, and the status that this gives its job. */
export interface Outcome {
  /** `unstarted` is a claim that was given back before its handler began. */
  kind: 'done' | 'failed' | 'crashed' | 'snoozed' | 'handed_back' | 'unstarted' | 'cancelled';
  status: 'done' | 'failed' | 'cancelled' | 'pending';
  /** Milliseconds until it is due again. Without one it keeps its place in the queue. */
  delay?: number;
  /** JSON. */
  result?: string | null;
  error?: RecordedError;
  /** What the handler returned or threw, for events. */
  value?: unknown;
}

export const DONE: Outcome = { kind: 'done', status: 'done' };
export const UNSTARTED: Outcome = { kind: 'unstarted', status: 'pending' };
export const HANDED_BACK: Outcome = { kind: 'handed_back', status: 'pending' };
export const CANCELLED: Outcome = {
  kind: 'cancelled',
  status: 'cancelled',
  error: { name: 'TickrowError', code: 'CANCELLED', message: 'It was cancelled while it ran' },
};

export interface LogLine {
  /** Milliseconds after the claim. */
  offset: number;
  level: LogLevel;
  message: string;
  /** JSON. */
  fields: string | null;
}

/** What a handler has reported and is yet to be stored. */
export interface Notes {
  lines: LogLine[];
  /** JSON. */
  progress?: string;
}
