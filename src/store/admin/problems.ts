// The reads behind the problems that no count shows. Each has a bound, however many jobs there are.
import { idsOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { sql } from '../database/sql.ts';
import { byQueueIndex, unionRows, type LaneHead } from './queue-index.ts';

const MOST_READ = 10_000;
const RECENT_SUCCESSES = 100;

/** The jobs that have been running since before this time. */
export function readRunningSince(db: Session, before: Date): Promise<{ id: RowId; task: string; since: Date }[]> {
  return db.rows(sql`
    SELECT id, RTRIM(task) AS task, lane_at AS since FROM ${byQueueIndex(db)}
    WHERE status = 'running' AND lane_at < ${before} LIMIT ${MOST_READ}`);
}

/** How long the slowest of each task's latest successes ran, in milliseconds. A task with none is left out. */
export async function readSlowestRuns(db: Session, tasks: string[]): Promise<Map<string, number>> {
  const rows = await unionRows<{ place: number; seconds: number | null }>(
    db,
    tasks.map(
      (task, place) => sql`
        SELECT ${place} AS place, MAX(IF(server_id = 0, NULL, TIMESTAMPDIFF(SECOND, claimed_at, changed_at))) AS seconds
        FROM (SELECT server_id, claimed_at, changed_at FROM ${byQueueIndex(db)}
          WHERE status = 'done' AND task = ${task} AND lane = 0 ORDER BY lane_at DESC LIMIT ${RECENT_SUCCESSES}) latest`,
    ),
  );
  return new Map(rows.flatMap(({ place, seconds }) => (seconds === null ? [] : [[tasks[place]!, seconds * 1000]])));
}

/**
 * Jobs that wait for a failed dependency to be retried, the oldest first. It looks from both sides, at the oldest edges that wait and
 * at the first failed jobs in the index, so only a pair that is deep in two long lists is missed.
 */
export async function readWaitingOnFailed(db: Session): Promise<string[]> {
  const { jobs, dependencies } = db.tables;
  const waitingChild = sql`
    STRAIGHT_JOIN ${jobs} child ON child.id = edge.child_id AND child.status = 'waiting' AND NOT child.suspended
      AND edge.on_failure = 'wait'`;
  const rows = await db.rows<{ id: RowId }>(sql`
    (SELECT child.id
      FROM (SELECT parent_id, child_id, on_failure FROM ${dependencies} FORCE INDEX (child)
        WHERE state = 'waiting' ORDER BY child_id LIMIT ${MOST_READ}) edge
      STRAIGHT_JOIN ${jobs} parent ON parent.id = edge.parent_id AND parent.status = 'failed' ${waitingChild})
    UNION
    (SELECT child.id
      FROM (SELECT id FROM ${byQueueIndex(db)} WHERE status = 'failed' LIMIT ${MOST_READ}) parent
      STRAIGHT_JOIN ${dependencies} edge FORCE INDEX (PRIMARY) ON edge.parent_id = parent.id AND edge.state = 'waiting'
      ${waitingChild} LIMIT ${MOST_READ})
    ORDER BY id`);
  return idsOf(rows);
}

/**
 * The first job of each of these lanes, if no job of its task has started or ended since `since`, nor has it changed.
 * Being reaped is no progress, so it counts as a change only from `reapedSince` on.
 */
export async function readIdleHeads(db: Session, heads: LaneHead[], since: Date, reapedSince: Date): Promise<string[]> {
  const unchanged = sql`changed_at < ${since} OR crashes > 0 AND claimed_at < ${since} AND changed_at < ${reapedSince}`;
  const selects = heads.map(
    ({ task, lane }) => sql`
      SELECT id FROM (SELECT id, crashes, claimed_at, changed_at FROM ${byQueueIndex(db)}
        WHERE status = 'pending' AND task = ${task} AND lane = ${lane} ORDER BY lane_at, id LIMIT 1) head
      WHERE (${unchanged}) AND NOT EXISTS (SELECT 1 FROM ${byQueueIndex(db)}
        WHERE status IN ('running', 'done', 'failed') AND task = ${task} AND lane = 0 AND lane_at >= ${since})`,
  );
  return idsOf(await unionRows<{ id: RowId }>(db, selects));
}
