import { TickrowError } from '../model/errors.ts';
import type { Outcome } from '../model/outcome.ts';
import { flipToDone, markStart } from '../store/claims/flip.ts';
import type { Owner } from '../store/claims/record.ts';
import type { Context } from '../store/context.ts';
import type { HandlerPool } from '../store/handler-pool.ts';
import { knexSession } from '../store/jobs/host.ts';
import type { Transact } from './attempt.ts';
import { success } from './conclude.ts';

const conflict = (message: string) => new TickrowError('CONFLICT', message);

/** `job.transaction`: the handler's writes, then the fenced flip to done, then one commit. */
export function createTransact({ store, log }: Context, pool: HandlerPool, owner: Owner): Transact {
  const commit: Transact = async (attempt, work) => {
    let outcome: Outcome | undefined;
    const value = await pool.transaction(async (trx) => {
      const session = knexSession(trx, store.engine.tables);
      await markStart(session);
      const value = await work(trx);
      if (attempt.verdict) throw conflict('job.snooze or job.fail was called, so job.transaction was rolled back');
      if (attempt.outcome)
        throw new TickrowError('CLAIM_LOST', 'The attempt has ended, so job.transaction was rolled back');
      const done = success(attempt, value, log);
      await flipToDone(session, owner, attempt, done.result ?? null);
      outcome = done;
      return value;
    });
    if (!outcome) throw conflict('The function of job.transaction must not commit by itself');
    attempt.committed = outcome;
    return value;
  };

  return (attempt, work) => {
    if (typeof work !== 'function')
      return Promise.reject(new TickrowError('INVALID_ARGUMENT', 'job.transaction: expected a function'));
    if (attempt.committed || attempt.transacting)
      return Promise.reject(conflict('job.transaction ends the job, so it can succeed only once'));
    const transacting = commit(attempt, work);
    attempt.transacting = transacting;
    const settled = () => (attempt.transacting = undefined);
    transacting.then(settled, settled);
    return transacting;
  };
}
