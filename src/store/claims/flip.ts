import { TickrowError } from '../../model/errors.ts';
import { errnoOf } from '../database/failure.ts';
import { idOf } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { NOW, sql, type Sql } from '../database/sql.ts';
import { tellChildren } from '../jobs/dependencies.ts';
import type { Claim, Owner } from './fence.ts';

const NO_SUCH_SAVEPOINT = 1305;

/** The first statement of `job.transaction`. The savepoint goes if InnoDB ends the transaction behind its back. */
export const markStart = (session: Session) => session.run(sql`SAVEPOINT tickrow_job`);

interface Flip {
  owner: Owner;
  job: Claim;
  result: string | null;
  /** From `latestRows`, since progress and log lines change the job's row while its handler runs. */
  latest: Sql;
}

/** The last statements of `job.transaction`. Throws unless it is the same transaction, and the claim still holds. */
export async function flipToDone(
  session: Session,
  { owner, job, result, latest }: Flip,
): Promise<{ hasChildren: boolean }> {
  await session.run(sql`RELEASE SAVEPOINT tickrow_job`).catch((error: unknown) => {
    if (errnoOf(error) !== NO_SUCH_SAVEPOINT) throw error;
    const message =
      'job.transaction was ended half-way, by a deadlock that its function caught or by a statement that commits';
    throw new TickrowError('CONFLICT', message);
  });

  const { jobs } = session.tables;
  const mine = sql`id = ${idOf(job.id)} AND server_id = ${idOf(owner.id)} AND claim = ${job.claim} AND status = 'running'`;
  const flip = sql`${latest}UPDATE ${jobs} SET status = 'done', changed_at = ${NOW}, result = ${result}, error = NULL WHERE ${mine}`;
  // Under REPEATABLE READ even an update of no edges locks a gap, so edges are touched only if there are any.
  if ((await session.run(sql`${flip} AND NOT cancel_requested AND NOT children`)).affectedRows) {
    return { hasChildren: false };
  }

  const [row] = await session.rows<{ cancelled: unknown }>(
    sql`${latest}SELECT cancel_requested AS cancelled FROM ${jobs} WHERE ${mine} FOR UPDATE`,
  );
  if (!row) {
    throw new TickrowError('CLAIM_LOST', `This server no longer holds job ${job.id}, so its writes were rolled back`);
  }
  if (Number(row.cancelled)) {
    throw new TickrowError('CANCELLED', `Job ${job.id} was cancelled, so its writes were rolled back`);
  }
  await session.run(flip);
  await session.run(sql`${latest}${tellChildren(session.tables, [job.id], 'succeeded')}`);
  return { hasChildren: true };
}
