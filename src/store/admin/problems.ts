// The reads behind the problems that no count shows. Each has a bound, however many jobs there are.
import { NO_GROUP } from '../../model/group.ts';
import type { JobStatus } from '../../model/status.ts';
import { idsOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { join, sql } from '../database/sql.ts';
import { byQueueIndex, readLaneHeads, unionRows, type LaneHead } from './queue-index.ts';

const MOST_READ = 10_000;
const RECENT_SUCCESSES = 100;
const MOST_SAMPLED = 500;
const FEW = 3;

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

/** Those of these tasks that show no sign of a handler's run in the window. A fresh claim is none: it may yet be released. */
export async function readIdleTasks(
  db: Session,
  tasks: string[],
  { since, justNow }: StallWindow,
): Promise<Set<string>> {
  const selects = tasks.map((task, place) => {
    const changed = sql`${byQueueIndex(db)} WHERE task = ${task} AND lane = 0 AND lane_at >= ${since}`;
    // A job can also fail, or wait, with no run: for its dependencies.
    const ranInto = (status: JobStatus) => sql`EXISTS (SELECT 1 FROM (
      SELECT server_id FROM ${changed} AND status = ${status} ORDER BY lane_at DESC LIMIT ${MOST_SAMPLED}) latest WHERE server_id <> 0)`;
    return sql`SELECT ${place} AS place FROM DUAL
      WHERE NOT (EXISTS (SELECT 1 FROM ${changed} AND status = 'running' AND lane_at < ${justNow})
        OR EXISTS (SELECT 1 FROM ${changed} AND status = 'done') OR ${ranInto('failed')} OR ${ranInto('waiting')})`;
  });
  return new Set((await unionRows<{ place: number }>(db, selects)).map(({ place }) => tasks[place]!));
}

export interface StallWindow {
  since: Date;
  /** A job that has come back to the queue after this is still given time to start. */
  justNow: Date;
}

const WAITER = sql`id, \`group\`, created_at, changed_at, started, period`;

/**
 * Whether the pending job `j` has been waiting since `since`. Much writes `changed_at` with no handler starting, such as
 * a released claim, a promotion or a debounce. So a later change counts only if it ended an attempt, or retried a period.
 */
const hasWaited = (db: Session, { since, justNow }: StallWindow) => sql`(
  j.changed_at < ${since} OR j.created_at < ${since}
    AND NOT (j.period IS NOT NULL AND NOT j.started AND j.changed_at >= ${justNow})
    AND NOT EXISTS (SELECT 1 FROM ${db.tables.history} FORCE INDEX (job)
      WHERE job_id = j.id AND kind <> 'log' AND (started_at >= ${since} OR recorded_at >= ${justNow})))`;

const overdueIn = (db: Session, { task, lane }: LaneHead, { since }: StallWindow) =>
  sql`${byQueueIndex(db)} WHERE status = 'pending' AND task = ${task} AND lane = ${lane} AND lane_at < ${since}`;

/** The first job of this lane, if it has been waiting throughout the window. */
export async function readWaitingHead(db: Session, head: LaneHead, window: StallWindow): Promise<string | undefined> {
  const rows = await db.rows<{ id: RowId }>(sql`
    SELECT id FROM (SELECT ${WAITER} FROM ${overdueIn(db, head, window)} ORDER BY lane_at, id LIMIT 1) j
    WHERE ${hasWaited(db, window)}`);
  return idsOf(rows)[0];
}

/**
 * A few jobs of a task that have been waiting throughout the window, and are the least likely to be held back: of the
 * smallest groups that are not paused, and not set aside for their key. It samples the ends of the first lanes.
 */
export async function sampleWaiting(db: Session, task: string, window: StallWindow): Promise<string[]> {
  const lanes = (await readLaneHeads(db, [task])).filter(({ at }) => at < window.since).slice(0, FEW);
  if (lanes.length === 0) return [];
  const ends = lanes.map(
    (lane) => sql`(SELECT ${WAITER} FROM ${overdueIn(db, lane, window)} ORDER BY lane_at DESC LIMIT ${MOST_SAMPLED})`,
  );
  const rows = await db.rows<{ id: RowId }>(sql`
    SELECT MIN(id) AS id FROM (${join(ends, ' UNION ALL ')}) j
    LEFT JOIN ${db.tables.groups} g ON g.task = ${task} AND g.name = COALESCE(j.\`group\`, ${NO_GROUP})
    WHERE g.paused IS NOT TRUE AND ${hasWaited(db, window)} GROUP BY j.\`group\` ORDER BY COUNT(*) LIMIT ${FEW}`);
  return idsOf(rows);
}
