import type { LogLevel } from './job.ts';
import { recordError, type RecordedError } from './recorded-error.ts';

/** After this many crashes a job runs alone on its server, so that a further crash is known to be its own doing. */
export const CRASHES_BEFORE_ALONE = 2;

export const isSuspect = (job: { crashes: number }) => job.crashes >= CRASHES_BEFORE_ALONE;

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

export const finalFailure = (thrown: unknown): Outcome => ({
  kind: 'failed',
  status: 'failed',
  error: recordError(thrown),
  value: thrown,
});

export type OutcomeEvent = 'done' | 'failed' | 'retrying' | 'snoozed' | 'cancelled' | 'handedBack';

/** The name under which users hear of it. */
export function eventOf({ kind, status }: Outcome): OutcomeEvent {
  if (kind === 'done' || kind === 'snoozed' || kind === 'cancelled') return kind;
  if (kind === 'handed_back') return 'handedBack';
  return status === 'pending' ? 'retrying' : 'failed';
}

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
