// What stands between a job and its start.
import type { JobStatus } from '../../model/status.ts';
import { idOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { sql } from '../database/sql.ts';
import { byQueueIndex } from './queue-index.ts';

export interface Blockers {
  count: number;
  /** The first ten. */
  ids: string[];
}

const blockersOf = (rows: { id: RowId; count: number }[]): Blockers => ({
  count: rows[0]?.count ?? 0,
  ids: rows.map(({ id }) => String(id)),
});

/** The parents that a job waits for, of those with one of these statuses. */
export async function readAwaitedParents(db: Session, id: string, statuses: readonly JobStatus[]): Promise<Blockers> {
  return blockersOf(
    await db.rows(sql`
      SELECT j.id, COUNT(*) OVER () AS count
      FROM ${db.tables.dependencies} d STRAIGHT_JOIN ${db.tables.jobs} j FORCE INDEX (PRIMARY) ON j.id = d.parent_id
      WHERE d.state = 'waiting' AND d.child_id = ${idOf(id)} AND j.status IN (${statuses}) ORDER BY j.id LIMIT 10`),
  );
}

/** The running jobs of a task, or those of them that have this `concurrencyKey`. */
export async function readRunning(db: Session, task: string, key?: string): Promise<Blockers> {
  return blockersOf(
    await db.rows(sql`
      SELECT id, COUNT(*) OVER () AS count FROM ${byQueueIndex(db)}
      WHERE status = 'running' AND task = ${task} AND ${key === undefined ? true : sql`concurrency_key = ${key}`}
      ORDER BY id LIMIT 10`),
  );
}
