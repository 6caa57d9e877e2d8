import { AsyncResource } from 'node:async_hooks';
import { SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Middleware } from '../model/job.ts';
import { decodeJson } from '../model/json.ts';
import { finalFailure, type Outcome } from '../model/outcome.ts';
import { checkPayload } from '../model/payload.ts';
import type { Logger } from '../runtime/logger.ts';
import { after } from '../runtime/wait.ts';
import type { Attempt, Transact } from './attempt.ts';
import { failure, success } from './conclude.ts';
import { HandlerJob } from './handler-job.ts';
import { through } from './middleware.ts';

const ABANDON_AFTER = 30 * SECOND;

export interface Executor {
  log: Logger;
  middleware: readonly Middleware[];
  transact: Transact;
}

/** Runs a claimed job's handler, and gives the outcome. It never rejects. */
export function execute(attempt: Attempt, executor: Executor): Promise<Outcome> {
  // One claim starts many handlers in a row, and a tracer's `enterWith` in one would reach all that follow.
  return new AsyncResource('TickrowJob').runInAsyncScope(runInTime, undefined, attempt, executor);
}

function runInTime(attempt: Attempt, executor: Executor): Promise<Outcome> {
  const { timeout } = attempt.handling.task.settings;
  if (timeout === undefined) return run(attempt, executor);
  return new Promise((resolve) => {
    let cancel = after(timeout, () => {
      attempt.abort(new TickrowError('TIMEOUT', `The handler ran past its timeout of ${timeout} ms`));
      cancel = after(ABANDON_AFTER, () => {
        const abandoned = new TickrowError('TIMEOUT', 'It ignored its signal for 30 s, and was abandoned');
        attempt.onAbandoned?.(abandoned);
        resolve(attempt.committed ?? attempt.verdict ?? failure(attempt, abandoned, executor.log));
      });
    });
    void run(attempt, executor).then((outcome) => {
      cancel();
      resolve(outcome);
    });
  });
}

async function run(attempt: Attempt, { log, middleware, transact }: Executor): Promise<Outcome> {
  const { task, handler } = attempt.handling;
  let payload: unknown;
  try {
    const checked = checkPayload(task, decodeJson(attempt.row.payload));
    payload = (checked instanceof Promise ? await checked : checked).value;
  } catch (error) {
    // A payload that does not fit will not fit next time either. A schema that threw may not throw again.
    return error instanceof TickrowError && error.code === 'INVALID_PAYLOAD'
      ? finalFailure(error)
      : failure(attempt, error, log);
  }

  try {
    const job = new HandlerJob(attempt, transact);
    const value = await (middleware.length
      ? through(middleware, job, () => handler(payload, job))
      : handler(payload, job));
    if (attempt.transacting) await attempt.transacting;
    return attempt.committed ?? attempt.verdict ?? success(attempt, value, log);
  } catch (err) {
    await attempt.transacting?.catch(() => {});
    if (!attempt.committed) return attempt.verdict ?? failure(attempt, err, log);
    log.warn({ ...attempt.describe(), err }, 'A handler threw after job.transaction had committed. The job is done');
    return attempt.committed;
  }
}
