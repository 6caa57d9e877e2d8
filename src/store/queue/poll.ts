import { FIRST_HELD_LANE, PARKED_LANE } from '../../model/lane.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Database, Session } from '../database/session.ts';
import { EMPTY, join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { hasMarkedEdges } from '../jobs/dependents.ts';
import { lockingScan, MERGE_SCAN, type LockingScan } from '../jobs/locking-scan.ts';
import { hasUndelivered, nextTimerIn } from '../workflows/wake.ts';
import { isStillBlocked, type BlockedGroups } from './blocked-groups.ts';
import type { Position } from './position.ts';

export interface QueueHead {
  name: string;
  /** Its first job that can start, unless it is paused. */
  head?: Position;
  /** Milliseconds until its first parked job is due. */
  dueIn?: number;
  /** Whether it has jobs that wait for a key. Only with `withHeld`. */
  held?: boolean;
  /** Whether it has due jobs with a group. Only with `withHeld`. */
  grouped?: boolean;
  /** Only the groups that were given as blocked have due jobs. */
  stillBlocked?: boolean;
}

export interface Heads {
  heads: QueueHead[];
  /** Some parent has ended, and its children have yet to be released. */
  markedEdges: boolean;
  /** Milliseconds until the first timer is due. */
  timerIn?: number;
  /** Some notification has yet to wake the jobs that wait for it. */
  undelivered: boolean;
  lastId?: RowId | null;
  lastNotification?: RowId | null;
  /** The database's own time for it, in milliseconds. */
  cost: number;
}

interface Row {
  name: string;
  paused: number;
  head: string | null;
  dueIn: number | null;
  lastLane: number | null;
  lastGroup: string | null;
  stillBlocked: number | null;
  markedEdges: number;
  timerIn: number | null;
  undelivered: number;
  lastNotification: RowId | null;
  lastId: RowId | null;
  micros: number;
}

/** A job that was inserted lately. Its lane is null unless it is pending. */
export interface NewestJob {
  id: RowId;
  task: string;
  lane: number | null;
}

const lastNotification = (db: Session) => sql`(SELECT MAX(id) FROM ${db.tables.notifications})`;

const MICROS_SO_FAR = raw('TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6))');

/** The newest jobs after this id, from the end of the primary key, where claims leave no entries to wade through. */
export async function readNewest(
  db: Session,
  after: RowId,
  count: number,
): Promise<{ jobs: NewestJob[]; lastNotification: RowId | null; cost: number }> {
  const rows = await db.rows<NewestJob & { micros: number }>(sql`
    (SELECT id, task, IF(status = 'pending', lane, NULL) AS lane, NULL AS micros FROM ${db.tables.jobs} FORCE INDEX (PRIMARY)
      WHERE id > ${idOf(after)} ORDER BY id DESC LIMIT ${count})
    UNION ALL SELECT ${lastNotification(db)}, NULL, NULL, ${MICROS_SO_FAR}`);
  const { id, micros } = rows.pop()!;
  return { jobs: rows, lastNotification: id, cost: micros / 1000 };
}

/** Reads the head of each task's queue, in one statement that takes no lock. What it sees is only a hint. */
export async function readHeads(
  db: Session,
  tasks: string[],
  withHeld: boolean,
  blocked: BlockedGroups[] = [],
): Promise<Heads> {
  // MySQL sorts every row of a correlated subquery unless the order names the index from its first column.
  const first = (column: Sql, where: Sql, order = 'status, task, lane, lane_at, id') => sql`(
    SELECT ${column} FROM ${db.tables.jobs} FORCE INDEX (queue) WHERE status = 'pending' AND task = t.name ${where}
    ORDER BY ${raw(order)} LIMIT 1)`;
  const lastGroup = sql`(
    SELECT due_group FROM ${db.tables.jobs} FORCE INDEX (group_line) WHERE task = t.name ORDER BY task DESC, due_group DESC LIMIT 1)`;
  const checks = blocked.map((groups) => sql`WHEN ${groups.task} THEN ${isStillBlocked(db.tables, groups)}`);
  const rows = await db.rows<Row>(sql`
    SELECT /* tickrow:poll */ name, paused, ${first(raw(`CONCAT(lane, ',', lane_at, ',', id)`), EMPTY)} AS head,
      TIMESTAMPDIFF(MICROSECOND, ${NOW}, ${first(raw('lane_at'), sql`AND lane = ${PARKED_LANE}`)}) DIV 1000 AS dueIn,
      ${withHeld ? first(raw('lane'), EMPTY, 'status DESC, task DESC, lane DESC') : null} AS lastLane,
      ${withHeld ? lastGroup : null} AS lastGroup, ${checks.length ? sql`CASE t.name ${join(checks, ' ')} END` : null} AS stillBlocked,
      ${hasMarkedEdges(db.tables)} AS markedEdges, ${nextTimerIn(db.tables)} AS timerIn,
      ${hasUndelivered(db.tables)} AS undelivered, ${lastNotification(db)} AS lastNotification, (SELECT MAX(id) FROM ${db.tables.jobs}) AS lastId,
      ${MICROS_SO_FAR} AS micros
    FROM ${db.tables.tasks} AS t WHERE name IN (${tasks})`);
  const last = rows.at(-1);

  const heads = rows.map(({ name, paused, head, dueIn, lastLane, lastGroup, stillBlocked }): QueueHead => {
    if (paused || head === null) return { name, held: false };
    const [lane, at, id] = head.split(',') as [string, string, string];
    return {
      name,
      head: Number(lane) < PARKED_LANE ? { lane: Number(lane), at, id } : undefined,
      dueIn: dueIn ?? undefined,
      held: lastLane === null ? undefined : lastLane >= FIRST_HELD_LANE,
      grouped: Boolean(lastGroup),
      stillBlocked: stillBlocked === 1,
    };
  });
  return {
    heads,
    markedEdges: last?.markedEdges === 1,
    timerIn: last?.timerIn ?? undefined,
    undelivered: last?.undelivered === 1,
    lastNotification: last?.lastNotification,
    lastId: last?.lastId,
    cost: (last?.micros ?? 0) / 1000,
  };
}

const PROMOTION_BATCH = 1000;

/** Moves parked jobs whose time has come up to their own lanes. Returns how many, for each task. */
export function promote(db: Database, tasks: string[]): Promise<number[]> {
  return db.transaction(async (tx) => {
    const { jobs } = tx.tables;
    const isDue = sql`status = 'pending' AND lane = ${PARKED_LANE} AND lane_at <= ${NOW}`;
    const due = await Promise.all(
      tasks.map((task) => {
        const range = sql`task = ${task} AND ${isDue}`;
        const scan: LockingScan = { index: 'queue', range, order: ['lane_at'], where: isDue, count: PROMOTION_BATCH };
        return tx.rows<{ id: RowId }>(sql`SELECT ${MERGE_SCAN} id ${lockingScan(tx.tables, scan)}`);
      }),
    );
    const ids = due.flat().map((row) => row.id);
    if (ids.length) tx.later(sql`UPDATE ${jobs} FORCE INDEX (PRIMARY) SET changed_at = ${NOW} WHERE ${idIn(ids)}`);
    return due.map((rows) => rows.length);
  });
}
