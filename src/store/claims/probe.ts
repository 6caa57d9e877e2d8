import { FIRST_HELD_LANE, PARKED_LANE } from '../../model/lane.ts';
import { idOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { EMPTY, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { hasNews } from '../jobs/settle.ts';
import type { Position } from './position.ts';

export interface TaskSighting {
  name: string;
  /** Its first job that can start, unless it is paused. */
  head?: Position;
  /** Milliseconds until its first parked job is due. */
  dueIn?: number;
  /** Whether it has jobs that wait for a key. Only told when asked for. */
  held?: boolean;
}

export interface Probed {
  sightings: TaskSighting[];
  /** Some parent has ended, and its children have yet to hear. */
  news: boolean;
  lastId?: RowId | null;
  /** The database's own time for it, in milliseconds. */
  cost: number;
}

interface Row {
  name: string;
  paused: number;
  head: string | null;
  dueIn: number | null;
  lastLane: number | null;
  news: number;
  lastId: RowId | null;
  micros: number;
}

/** A job that was inserted lately. Its lane is null unless it is pending. */
export interface Newcomer {
  id: RowId;
  task: string;
  lane: number | null;
}

const MICROS_SO_FAR = raw('TIMESTAMPDIFF(MICROSECOND, NOW(6), SYSDATE(6))');

/** The newest jobs after this id, from the end of the primary key, where claims leave no entries to wade through. */
export async function glance(
  db: Session,
  after: RowId,
  count: number,
): Promise<{ newcomers: Newcomer[]; cost: number }> {
  const rows = await db.rows<Newcomer & { micros: number }>(sql`
    (SELECT id, task, IF(status = 'pending', lane, NULL) AS lane, NULL AS micros FROM ${db.tables.jobs} FORCE INDEX (PRIMARY)
      WHERE id > ${idOf(after)} ORDER BY id DESC LIMIT ${count})
    UNION ALL SELECT NULL, NULL, NULL, ${MICROS_SO_FAR}`);
  const { micros } = rows.pop()!;
  return { newcomers: rows, cost: micros / 1000 };
}

/** Looks at the head of each task's queue, in one statement that takes no lock. What it sees is only a hint. */
export async function probe(db: Session, tasks: string[], withHeld: boolean): Promise<Probed> {
  // MySQL sorts every row of a correlated subquery unless the order names the index from its first column.
  const first = (column: Sql, where: Sql, order = 'status, task, lane, lane_at, id') => sql`(
    SELECT ${column} FROM ${db.tables.jobs} FORCE INDEX (queue) WHERE status = 'pending' AND task = t.name ${where}
    ORDER BY ${raw(order)} LIMIT 1)`;
  const rows = await db.rows<Row>(sql`
    SELECT name, paused, ${first(raw(`CONCAT(lane, ',', lane_at, ',', id)`), EMPTY)} AS head,
      TIMESTAMPDIFF(MICROSECOND, ${NOW}, ${first(raw('lane_at'), sql`AND lane = ${PARKED_LANE}`)}) DIV 1000 AS dueIn,
      ${withHeld ? first(raw('lane'), EMPTY, 'status DESC, task DESC, lane DESC') : null} AS lastLane,
      ${hasNews(db.tables)} AS news, (SELECT MAX(id) FROM ${db.tables.jobs}) AS lastId,
      ${MICROS_SO_FAR} AS micros
    FROM ${db.tables.tasks} AS t WHERE name IN (${tasks})`);
  const last = rows.at(-1);

  const sightings = rows.map(({ name, paused, head, dueIn, lastLane }): TaskSighting => {
    if (paused || head === null) return { name, held: false };
    const [lane, at, id] = head.split(',') as [string, string, string];
    return {
      name,
      head: Number(lane) < PARKED_LANE ? { lane: Number(lane), at, id } : undefined,
      dueIn: dueIn ?? undefined,
      held: lastLane === null ? undefined : lastLane >= FIRST_HELD_LANE,
    };
  });
  return { sightings, news: last?.news === 1, lastId: last?.lastId, cost: (last?.micros ?? 0) / 1000 };
}
