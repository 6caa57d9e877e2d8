// Every read here goes by the index (status, task, lane, lane_at), and costs by the number of tasks, not of jobs.
import { PARKED_LANE } from '../../model/lane.ts';
import type { JobStatus } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import type { Session } from '../database/session.ts';
import { join, sql, type Sql } from '../database/sql.ts';

/** The jobs of one task with one status. */
export interface JobGroup {
  status: JobStatus;
  task: string;
}

export interface LaneHead {
  task: string;
  lane: number;
  /** The earliest `run_at` in the lane. */
  at: Date;
}

const SELECTS_PER_STATEMENT = 250;

export const byQueueIndex = (db: Session) => sql`${db.tables.jobs} FORCE INDEX (queue)`;

/** Joins many selects into a few statements. */
export const unionsOf = (selects: readonly Sql[]): Sql[] =>
  batches(selects, SELECTS_PER_STATEMENT).map((part) => sql`(${join(part, ') UNION ALL (')})`);

/** The rows of all these selects, in no promised order. It takes one connection at a time, as enqueueing needs one. */
export async function unionRows<Row>(db: Session, selects: readonly Sql[]): Promise<Row[]> {
  const results: Row[][] = [];
  for (const statement of unionsOf(selects)) results.push(await db.rows<Row>(statement));
  return results.flat();
}

/** The groups that have jobs, by a loose index scan. */
export async function readGroups(db: Session, statuses: readonly JobStatus[]): Promise<JobGroup[]> {
  const groups = await db.rows<JobGroup>(
    sql`SELECT status, task FROM ${byQueueIndex(db)} WHERE status IN (${statuses}) GROUP BY status, task`,
  );
  // A plain INSERT can leave spaces after a name, which the database ignores when it compares.
  return groups.map(({ status, task }) => ({ status, task: task.replace(/ +$/, '') }));
}

/** The lanes of these tasks' pending jobs, by a loose index scan. Held lanes are left out: there may be millions. */
export async function readLaneHeads(db: Session, tasks: readonly string[]): Promise<LaneHead[]> {
  if (tasks.length === 0) return [];
  return db.rows<LaneHead>(sql`
    SELECT RTRIM(task) AS task, lane, MIN(lane_at) AS at FROM ${byQueueIndex(db)}
    WHERE status = 'pending' AND task IN (${tasks}) AND lane <= ${PARKED_LANE}
    GROUP BY status, ${db.tables.jobs}.task, lane`);
}
