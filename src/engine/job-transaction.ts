import type { Knex } from 'knex';
import { TickrowError } from '../model/errors.ts';
import { encodeResult } from '../model/json.ts';
import { DONE, finalFailure, withoutResult, type Outcome } from '../model/outcome.ts';
import { aFunction, refuseOptions, validate } from '../model/validate.ts';
import type { Logger } from '../runtime/logger.ts';
import type { Context } from '../store/context.ts';
import { encodedBytes } from '../store/database/sql.ts';
import { isFinal, type HandlerPool } from '../store/handler-pool.ts';
import { knexSession } from '../store/jobs/host.ts';
import { latestRows } from '../store/jobs/latest.ts';
import { succeedInside, type Server } from '../store/queue/complete.ts';
import type { Attempt } from './attempt.ts';

type Work<T> = (trx: Knex.Transaction) => PromiseLike<T> | T;

/** Runs `work` and commits it with the attempt's success. It gives up when `abandoned` rejects. */
export type Transact = <T>(attempt: Attempt, work: Work<T>, abandoned: Promise<never>) => Promise<T>;

const aWork = aFunction();
const conflict = (message: string) => new TickrowError('CONFLICT', message);

/** Room for the rest of the statement that stores a result. */
export const STATEMENT_OVERHEAD = 4096;

/** The outcome for a handler's value. */
export function success(attempt: Attempt, value: unknown, log: Logger): Outcome {
  if (value === undefined) return DONE;
  try {
    return { ...DONE, result: encodeResult(value), value };
  } catch (error) {
    return dropResult(attempt, value, error as Error, log);
  }
}

/** Drops a result that the database's `max_allowed_packet` has no room for. */
export function withinPacket(attempt: Attempt, outcome: Outcome, maxBytes: number, log: Logger): Outcome {
  if (!outcome.result || encodedBytes(outcome.result) + STATEMENT_OVERHEAD <= maxBytes) return outcome;
  return dropResult(attempt, outcome.value, new Error('it is over the database’s max_allowed_packet'), log);
}

function dropResult(attempt: Attempt, value: unknown, err: Error, log: Logger): Outcome {
  const outcome = withoutResult(value, err.message);
  log.warn({ ...attempt.describe(), err }, 'A job is done, but its result cannot be stored');
  attempt.output.log.warn(outcome.error!.message);
  return outcome;
}

/** Throws if the attempt may no longer end as done. */
export function checkMayCommit({ state }: Attempt): void {
  if (state.is === 'decided') throw conflict('job.snooze or job.fail was called, so job.transaction cannot commit');
  if (state.is === 'ended') {
    throw new TickrowError('CLAIM_LOST', 'The attempt has ended, so job.transaction cannot commit');
  }
}

/** `job.transaction`. It can succeed once an attempt, and the attempt waits for it. */
export function runTransaction<T>(attempt: Attempt, transact: Transact, work: Work<T>, options: unknown): Promise<T> {
  const refusal = attempt.steps?.refuseTransaction();
  if (refusal) return refusal;
  if (attempt.committed || attempt.transaction) {
    return Promise.reject(conflict('job.transaction ends the job, so it can succeed only once'));
  }
  let abandon!: (reason: TickrowError) => void;
  const abandoned = new Promise<never>((_, reject) => (abandon = reject));
  abandoned.catch(() => {});
  const result = (async () => {
    validate(aWork, work, 'job.transaction');
    refuseOptions(options, 'job.transaction', 'It uses the database’s default isolation level');
    checkMayCommit(attempt);
    return transact(attempt, work, abandoned);
  })();
  attempt.transaction = { result, abandon };
  const close = () => {
    attempt.transaction = undefined;
    attempt.steps?.workflow.yield();
  };
  result.then(close, close);
  return result;
}

/** The handler's writes, then the fenced flip to done, then one commit. */
export function createTransact({ store, log, signals }: Context, pool: HandlerPool, server: Server): Transact {
  return async (attempt, work, abandoned) => {
    const [latest, tables] = await Promise.all([
      latestRows(store.engine),
      store.ready(),
      attempt.steps?.workflow.unstored,
    ]);
    try {
      const { value, outcome, consequences } = await pool.transaction(
        async (trx) => {
          checkMayCommit(attempt);
          const value = await work(trx);
          checkMayCommit(attempt);
          const outcome = withinPacket(attempt, success(attempt, value, log), store.engine.maxStatementBytes, log);
          const consequences = await succeedInside(knexSession(trx, tables), latest, server, attempt.job, outcome);
          return { value, outcome, consequences };
        },
        abandoned,
        attempt.signal,
      );
      attempt.commit(outcome);
      if (consequences) signals.changed();
      return value;
    } catch (error) {
      if (isFinal(error)) attempt.decide(finalFailure(error));
      throw error;
    }
  };
}
