import { AsyncResource } from 'node:async_hooks';
import { DEFAULT_BACKOFF, retryDelay } from '../model/backoff.ts';
import { SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Middleware, StepMiddleware } from '../model/job.ts';
import { decodeJson } from '../model/json.ts';
import { CANCELLED, finalFailure, HANDED_BACK, type Outcome } from '../model/outcome.ts';
import { checkPayload } from '../model/payload.ts';
import { recordError } from '../model/recorded-error.ts';
import type { StepState } from '../model/step.ts';
import type { Logger } from '../runtime/logger.ts';
import type { StepStore } from '../workflows/step-store.ts';
import { storageFailure } from '../workflows/failures.ts';
import type { Attempt } from './attempt.ts';
import { HandlerJob } from './handler-job.ts';
import { through } from './middleware.ts';
import { success, type Transact } from './job-transaction.ts';

const ABANDON_AFTER = 30 * SECOND;
/** The wait before another server gets a chance at a payload that this one could not read. */
const DEFER_FOR = { least: 2 * SECOND, most: 15 * SECOND };

export interface Executor {
  log: Logger;
  middleware: readonly Middleware[];
  stepMiddleware: readonly StepMiddleware[];
  transact: Transact;
  openSteps(attempt: Attempt): StepStore;
}

/** Runs a claimed job's handler, and ends the attempt with its outcome. It never rejects. */
export async function execute(attempt: Attempt, executor: Executor): Promise<void> {
  // One claim starts many handlers in a row, and a tracer's `enterWith` in one would reach all that follow.
  attempt.end(await new AsyncResource('TickrowJob').runInAsyncScope(runInTime, undefined, attempt, executor));
}

function runInTime(attempt: Attempt, executor: Executor): Promise<Outcome> {
  const { timeout } = attempt.handling.task.settings;
  if (timeout === undefined) return run(attempt, executor);
  return new Promise((resolve) => {
    let cancel = attempt.clock.after(timeout, () => {
      attempt.abort(new TickrowError('TIMEOUT', `The handler ran past its timeout of ${timeout} ms`));
      cancel = attempt.clock.after(ABANDON_AFTER, () => {
        const abandoned = new TickrowError('TIMEOUT', 'It ignored its signal for 30 s, and was abandoned');
        const { transaction } = attempt;
        transaction?.abandon(abandoned);
        const bySteps = attempt.steps?.abandon(attempt.abortReason!);
        // The transaction ends at once, and may then turn out to have committed some of its writes.
        const end = () => resolve(attempt.outcome ?? bySteps ?? failure(attempt, abandoned, executor.log));
        void Promise.resolve(transaction?.result).then(end, end);
      });
    });
    void run(attempt, executor).then((outcome) => {
      cancel();
      // A handler that blocks the event loop can end before its timer has had a turn.
      const unrecorded = outcome.kind === 'succeed' || !attempt.abortReason;
      if (unrecorded && attempt.age > timeout) reportOverrun(attempt, timeout, executor.log);
      resolve(outcome);
    });
  });
}

function reportOverrun(attempt: Attempt, timeout: number, log: Logger): void {
  const duration = Math.round(attempt.age);
  log.warn({ ...attempt.describe(), timeout, duration }, 'A handler ran past its timeout');
  attempt.output.log.warn(`The handler ran for ${duration} ms, past its timeout of ${timeout} ms`);
}

async function run(attempt: Attempt, executor: Executor): Promise<Outcome> {
  const { log, middleware } = executor;
  const { task } = attempt.handling;
  let payload: unknown;
  let readable = false;
  try {
    payload = decodeJson(attempt.job.payload);
    readable = true;
    const checked = checkPayload(task, payload);
    payload = (checked instanceof Promise ? await checked : checked).value;
  } catch (error) {
    // A schema that threw may not throw again.
    const invalid = error instanceof TickrowError && error.code === 'INVALID_PAYLOAD';
    if (!invalid) return failure(attempt, error, log);
    return readable && attempt.job.deferrable ? deferral(attempt, error, log) : finalFailure(error);
  }

  let records: StepState[] | undefined;
  try {
    if (attempt.job.hasSteps) records = attempt.job.steps ?? (await executor.openSteps(attempt).read('all'));
  } catch (error) {
    return storageFailure(attempt, error);
  }

  try {
    const job = new HandlerJob(attempt, payload, executor, records);
    const value = await (middleware.length
      ? through(middleware, job, () => HandlerJob.call(job))
      : HandlerJob.call(job));
    const { transaction } = attempt;
    if (transaction) await transaction.result;
    return attempt.outcome ?? success(attempt, value, log);
  } catch (err) {
    await attempt.transaction?.result.catch(() => {});
    if (attempt.committed) {
      log.warn({ ...attempt.describe(), err }, 'A handler threw after job.transaction had committed. The job is done');
    }
    return attempt.outcome ?? failure(attempt, err, log);
  }
}

/** A payload that its producer validated is probably from another version of the app, as in a rolling deploy. */
function deferral(attempt: Attempt, error: TickrowError, log: Logger): Outcome {
  log.warn({ ...attempt.describe(), err: error }, 'A payload passed its producer’s schema but not this server’s');
  const delay = Math.round(DEFER_FOR.least + Math.random() * (DEFER_FOR.most - DEFER_FOR.least));
  return { ...finalFailure(error), kind: 'defer', delay };
}

/** What a handler's rejection means, given why its signal was aborted, if it was. */
function failure(attempt: Attempt, thrown: unknown, log: Logger): Outcome {
  const { onCrash, maxAttempts, backoff = DEFAULT_BACKOFF } = attempt.handling.task.settings;
  const reason = attempt.abortReason;
  if (reason?.code === 'CANCELLED') return CANCELLED;
  if (reason && reason.code !== 'TIMEOUT' && onCrash === 'retry') return HANDED_BACK;

  const outcome = finalFailure(reason ?? thrown);
  if (reason && thrown !== reason) outcome.error!.cause = recordError(thrown);
  const failures = attempt.job.failures + 1;
  if (failures >= maxAttempts) return outcome;
  const delay = retryDelay(backoff, failures, outcome.value, (err) =>
    log.error({ ...attempt.describe(), err }, 'A task’s backoff function failed, so the default was used'),
  );
  return { ...outcome, kind: 'retry', delay };
}
