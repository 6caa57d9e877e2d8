import type { LogLevel, Progress } from '../model/job.ts';
import { decodeJson } from '../model/json.ts';
import { eventOf, type Notes, type Outcome, type OutcomeEvent } from '../model/outcome.ts';
import type { Attempt } from '../worker/attempt.ts';

/** How one attempt went. */
export interface Run {
  id: string;
  task: string;
  attempt: number;
  /** The name of the event that a server would emit. */
  outcome: OutcomeEvent;
  /** As `jobs.wait` in another process would give it: through JSON. */
  result: unknown;
  /** What was thrown, if it failed or is retrying. */
  error: unknown;
  /** Milliseconds until the next start, if it is retrying or snoozed. */
  delay: number | undefined;
  logs: { level: LogLevel; message: string; fields: unknown }[];
  /** The last that it reported. */
  progress: Progress | undefined;
}

export function reportOf(attempt: Attempt, outcome: Outcome, notes: Notes | undefined): Run {
  return {
    id: String(attempt.id),
    task: attempt.handling.task.name,
    attempt: attempt.attempt,
    outcome: eventOf(outcome),
    result: decodeJson(outcome.result ?? null),
    error: outcome.kind === 'failed' ? outcome.value : undefined,
    delay: outcome.delay,
    logs: (notes?.lines ?? []).map(({ level, message, fields }) => ({ level, message, fields: decodeJson(fields) })),
    progress: decodeJson(notes?.progress ?? null) as Progress | undefined,
  };
}
