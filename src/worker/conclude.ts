import { DEFAULT_BACKOFF, waitBeforeRetry } from '../model/backoff.ts';
import { encodeResult } from '../model/json.ts';
import { CANCELLED, DONE, finalFailure, HANDED_BACK, type Outcome } from '../model/outcome.ts';
import { recordError } from '../model/recorded-error.ts';
import type { Logger } from '../runtime/logger.ts';
import type { Attempt } from './attempt.ts';

/** The work is done, so a result that cannot be stored is dropped: failing the job would run it again. */
export function success(attempt: Attempt, value: unknown, log: Logger): Outcome {
  if (value === undefined) return DONE;
  try {
    return { ...DONE, result: encodeResult(value), value };
  } catch (err) {
    log.warn({ ...attempt.describe(), err }, 'A job is done, but its result cannot be stored');
    attempt.openJournal().log.warn(`The result was not stored: ${(err as Error).message}`);
    return DONE;
  }
}

/** What a handler's rejection means, given why its signal was aborted, if it was. */
export function failure(attempt: Attempt, thrown: unknown, log: Logger): Outcome {
  const { onCrash, maxAttempts, backoff = DEFAULT_BACKOFF } = attempt.handling.task.settings;
  const reason = attempt.abortedFor;
  if (reason?.code === 'CANCELLED') return CANCELLED;
  if (reason && reason.code !== 'TIMEOUT' && onCrash === 'retry') return HANDED_BACK;

  const outcome = finalFailure(reason ?? thrown);
  if (reason && thrown !== reason) outcome.error!.cause = recordError(thrown);
  const failures = attempt.row.failures + 1;
  if (failures >= maxAttempts) return outcome;
  let delay: number;
  try {
    delay = waitBeforeRetry(backoff, failures, outcome.value);
  } catch (err) {
    log.error({ ...attempt.describe(), err }, 'A task’s backoff function failed, so the default was used');
    delay = waitBeforeRetry(DEFAULT_BACKOFF, failures, outcome.value);
  }
  return { ...outcome, status: 'pending', delay };
}
