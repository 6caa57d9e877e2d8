import { TickrowError } from '../model/errors.ts';
import type { Outcome } from '../model/outcome.ts';
import { aFunction, validate } from '../model/validate.ts';
import type { Owner } from '../store/claims/fence.ts';
import { flipToDone, markStart } from '../store/claims/flip.ts';
import type { Context } from '../store/context.ts';
import type { HandlerPool } from '../store/handler-pool.ts';
import { knexSession } from '../store/jobs/host.ts';
import { latestRows } from '../store/jobs/latest.ts';
import type { Attempt, Transact } from './attempt.ts';
import { success } from './conclude.ts';

const aWork = aFunction();
const conflict = (message: string) => new TickrowError('CONFLICT', message);

/** Throws if the attempt may no longer end as done. */
export function checkMayCommit(attempt: Attempt): void {
  if (attempt.verdict) throw conflict('job.snooze or job.fail was called, so job.transaction cannot commit');
  if (attempt.outcome) throw new TickrowError('CLAIM_LOST', 'The attempt has ended, so job.transaction cannot commit');
}

/** Lets `commit` succeed at most once an attempt, and lets the attempt wait for it. */
export function oncePerAttempt(commit: Transact): Transact {
  const checkAndCommit: Transact = async (attempt, work) => {
    validate(aWork, work, 'job.transaction');
    checkMayCommit(attempt);
    return commit(attempt, work);
  };
  return (attempt, work) => {
    if (attempt.committed || attempt.transacting) {
      return Promise.reject(conflict('job.transaction ends the job, so it can succeed only once'));
    }
    const transacting = checkAndCommit(attempt, work);
    attempt.transacting = transacting;
    const settled = () => (attempt.transacting = undefined);
    transacting.then(settled, settled);
    return transacting;
  };
}

/** `job.transaction`: the handler's writes, then the fenced flip to done, then one commit. */
export function createTransact({ store, log, signals }: Context, pool: HandlerPool, owner: Owner): Transact {
  return oncePerAttempt(async (attempt, work) => {
    const abandoned = new Promise<never>((_, reject) => (attempt.onAbandoned = reject));
    abandoned.catch(() => {});
    const latest = await latestRows(store.engine);
    let outcome: Outcome | undefined;
    let hasChildren = false;
    const value = await pool.transaction(async (trx) => {
      checkMayCommit(attempt);
      const session = knexSession(trx, store.engine.tables);
      await markStart(session);
      const value = await work(trx);
      checkMayCommit(attempt);
      outcome = success(attempt, value, log);
      ({ hasChildren } = await flipToDone(session, { owner, job: attempt, result: outcome.result ?? null, latest }));
      return value;
    }, abandoned);
    attempt.committed = outcome;
    if (hasChildren) signals.changed();
    return value;
  });
}
