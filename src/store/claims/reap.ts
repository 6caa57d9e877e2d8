import type { Outcome } from '../../model/outcome.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Database, Session, Transaction } from '../database/session.ts';
import { fromNow, sql } from '../database/sql.ts';
import { writeHistory } from '../jobs/history.ts';
import { writeEndings } from './endings.ts';

export interface Stale {
  id: RowId;
  task: string;
  attempt: number;
  crashes: number;
  schedule: string | null;
  period: Date | null;
  claimedAt: Date;
  cancelRequested: number;
  children: number;
  historyRows: number;
}

/** The running jobs of a server, by the queue index. */
export function runningOn(session: Session, serverId: RowId) {
  return session.rows<{ id: RowId; task: string }>(sql`
    SELECT id, task FROM ${session.tables.jobs} FORCE INDEX (queue) WHERE status = 'running' AND server_id = ${idOf(serverId)}`);
}

/** Servers that have ended or are unknown, and yet have had a running job for `ms`. */
export async function absentOwners(db: Database, ms: number): Promise<RowId[]> {
  const { jobs, servers } = db.tables;
  const rows = await db.rows<{ id: RowId }>(sql`
    SELECT DISTINCT server_id AS id FROM ${jobs} FORCE INDEX (queue)
    WHERE status = 'running' AND lane_at < ${fromNow(-ms)} AND server_id NOT IN (SELECT id FROM ${servers} WHERE ended_at IS NULL)`);
  return rows.map((row) => row.id);
}

/** Locks those of these jobs that are still running on that server, passing over rows that are locked already. */
export function lockStale(tx: Transaction, serverId: RowId, ids: RowId[]): Promise<Stale[]> {
  return tx.rows<Stale>(sql`
    SELECT id, task, attempt, crashes, schedule, period, claimed_at AS claimedAt, cancel_requested AS cancelRequested,
      children, history_rows AS historyRows
    FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY)
    WHERE ${idIn(ids)} AND status = 'running' AND server_id = ${idOf(serverId)} FOR UPDATE SKIP LOCKED`);
}

export function writeCrashes(tx: Transaction, server: string | null, jobs: (Stale & { outcome: Outcome })[]): void {
  writeEndings(
    tx,
    jobs.map(({ id, outcome, children }) => ({ id, outcome, hasChildren: children > 0 })),
  );
  writeHistory(
    tx,
    jobs.map((job) => ({ ...job, server })),
  );
}
