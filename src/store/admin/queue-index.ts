// Every read here goes by the index (status, task, lane, lane_at), and costs by the number of tasks, not of jobs.
import { FIRST_HELD_LANE, heldLaneOf, PARKED_LANE } from '../../model/lane.ts';
import type { JobStatus } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { groupBy } from '../../runtime/groups.ts';
import type { Session } from '../database/session.ts';
import { join, sql, type Sql } from '../database/sql.ts';
import { UNPADDED_KEY } from '../queue/claimed-job.ts';

/** The jobs of one task with one status, which lie together in the index. */
export interface Segment {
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
const MOST_HELD_LANES = 2000;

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

/** The segments that have jobs, by a loose index scan. */
export async function readSegments(db: Session, statuses: readonly JobStatus[]): Promise<Segment[]> {
  const segments = await db.rows<Segment>(
    sql`SELECT status, task FROM ${byQueueIndex(db)} WHERE status IN (${statuses}) GROUP BY status, task`,
  );
  // A plain INSERT can leave spaces after a name, which the database ignores when it compares.
  return segments.map(({ status, task }) => ({ status, task: task.replace(/ +$/, '') }));
}

/** The first job of each of these lanes that has pending jobs of these tasks, by a loose index scan. */
const selectHeads = (db: Session, tasks: readonly string[], lanes: Sql) => sql`
  SELECT RTRIM(task) AS task, lane, MIN(lane_at) AS at FROM ${byQueueIndex(db)}
  WHERE status = 'pending' AND task IN (${tasks}) AND ${lanes} GROUP BY status, ${db.tables.jobs}.task, lane`;

/** The lanes of these tasks' pending jobs, but for the held ones. */
export async function readLaneHeads(db: Session, tasks: readonly string[]): Promise<LaneHead[]> {
  return tasks.length === 0 ? [] : db.rows(selectHeads(db, tasks, sql`lane <= ${PARKED_LANE}`));
}

/**
 * The lanes of jobs that wait for their `concurrencyKey`. There may be millions, so beyond the first it reads only those
 * whose key has a running job. Any other held job stands behind one that is due itself, in a lane that is not held.
 */
export async function readHeldHeads(db: Session, tasks: readonly string[]): Promise<LaneHead[]> {
  if (tasks.length === 0) return [];
  const heads = await db.rows<LaneHead>(
    sql`${selectHeads(db, tasks, sql`lane >= ${FIRST_HELD_LANE}`)} LIMIT ${MOST_HELD_LANES}`,
  );
  if (heads.length < MOST_HELD_LANES) return heads;
  const running = await db.rows<{ task: string; name: string }>(sql`
    SELECT task, ${UNPADDED_KEY} AS name FROM ${byQueueIndex(db)}
    WHERE status = 'running' AND task IN (${tasks}) AND concurrency_key IS NOT NULL
    ORDER BY lane_at LIMIT ${MOST_HELD_LANES}`);
  const selects = [...groupBy(running, ({ task }) => task)].map(([task, keys]) =>
    selectHeads(db, [task], sql`lane IN (${keys.map(({ name }) => heldLaneOf(name))})`),
  );
  return [...heads, ...(await unionRows<LaneHead>(db, selects))];
}
