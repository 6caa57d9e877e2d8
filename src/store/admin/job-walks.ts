// The orders in which jobs can be listed. Each reads a stretch of one index, and none touches the rows themselves.
import { FIRST_HELD_LANE, PARKED_LANE } from '../../model/lane.ts';
import { STATUSES, type JobStatus } from '../../model/status.ts';
import { compareIds, idOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { EMPTY, sql, type Sql } from '../database/sql.ts';
import { EDGE_STATES } from '../jobs/dependencies.ts';
import { allOf, timeCondition, type JobConditions } from './job-rows.ts';
import { byQueueIndex, readSegments, readLaneHeads, unionRows, type Segment } from './queue-index.ts';

/** A job's place in a walk. Each walk fills in what it sorts by. */
export interface Place {
  id: RowId;
  /** The task, or the name of a period's key. */
  text?: string;
  lane?: number;
  /** In milliseconds. */
  at?: number;
}

/** Returns the next `count` jobs. Fewer mean that the walk is over. */
export type Walk = (after: Place | undefined, count: number) => Promise<Place[]>;

const idBelow = (column: Sql, after?: Place) => (after ? sql`${column} < ${idOf(after.id)}` : sql`TRUE`);

export function newestFirst(db: Session): Walk {
  return (after, count) =>
    db.rows(sql`
      SELECT id FROM ${db.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idBelow(sql`id`, after)}
      ORDER BY id DESC LIMIT ${count}`);
}

/** The end of a select from the keys table: a schedule's periods, the latest first. */
export function latestPeriodKeys(
  db: Session,
  schedule: string,
  before: string | undefined,
  count: number,
  from = '',
): Sql {
  return sql`FROM ${db.tables.keys} FORCE INDEX (PRIMARY)
    WHERE kind = 'period' AND scope = ${schedule} AND name >= ${from} ${before === undefined ? EMPTY : sql`AND name < ${before}`}
    ORDER BY name DESC LIMIT ${count}`;
}

export function latestPeriodFirst(db: Session, schedule: string): Walk {
  return (after, count) =>
    db.rows(sql`SELECT job_id AS id, name AS text ${latestPeriodKeys(db, schedule, after?.text, count)}`);
}

export async function holdersOfKey(db: Session, key: string, task?: string): Promise<Walk> {
  const tasks =
    task === undefined ? [...new Set((await readSegments(db, STATUSES)).map((segment) => segment.task))] : [task];
  return (after, count) =>
    db.rows(sql`
      SELECT job_id AS id FROM ${db.tables.keys} FORCE INDEX (PRIMARY)
      WHERE kind = 'unique' AND scope IN (${tasks}) AND name = ${key} AND ${idBelow(sql`job_id`, after)}
      ORDER BY job_id DESC LIMIT ${count}`);
}

/** The dependencies of a job and the children of its steps, the newest first. */
export function awaitedBy(db: Session, id: string): Walk {
  return async (after, count) => {
    // The index is ordered by id within each state.
    const selects = EDGE_STATES.map(
      (state) => sql`
        SELECT parent_id AS id FROM ${db.tables.dependencies} FORCE INDEX (child)
        WHERE state = ${state} AND child_id = ${idOf(id)} AND ${idBelow(sql`parent_id`, after)}
        ORDER BY parent_id DESC LIMIT ${count}`,
    );
    return (await unionRows<Place>(db, selects)).sort((a, b) => compareIds(b.id, a.id)).slice(0, count);
  };
}

const segmentsOf = async (db: Session, statuses: readonly JobStatus[], task?: string) =>
  task === undefined ? readSegments(db, statuses) : statuses.map((status) => ({ status, task }));

// In the walks below, ORDER BY leaves out the columns that WHERE fixes. With them, MariaDB sorts the whole segment.

const inSegment = (db: Session, { status, task }: Segment) =>
  sql`id, lane, lane_at AS at FROM ${byQueueIndex(db)} WHERE status = ${status} AND task = ${task}`;

/** For any statuses but pending. */
export async function latestChangeFirst(db: Session, statuses: readonly JobStatus[], filter: JobConditions) {
  const segments = await segmentsOf(db, statuses, filter.task);
  const select = (segment: Segment, after?: Place) => {
    const at = after && new Date(after.at ?? 0);
    const before = after ? sql`AND (lane_at < ${at} OR lane_at = ${at} AND id < ${idOf(after.id)})` : EMPTY;
    return sql`${inSegment(db, segment)} AND lane = 0 AND ${timeCondition(filter)} ${before} ORDER BY lane_at DESC, id DESC`;
  };
  const compare = (a: Place, b: Place) => b.at! - a.at! || compareIds(b.id, a.id);
  return ((after, count) => merge(db, { segments, select, compare }, after, count)) satisfies Walk;
}

/** Pending jobs, task by task, in the order in which they would start. With a group, only those that `dueInGroup` lacks. */
export async function queueOrder(db: Session, filter: JobConditions): Promise<Walk> {
  const segments = await segmentsOf(db, ['pending'], filter.task);
  // Time is the index's last column, so a span of it can be sought only in lanes that are named.
  const timed = filter.from !== undefined || filter.to !== undefined;
  const heads = await readLaneHeads(db, timed ? segments.map(({ task }) => task) : []);
  const inTime = ({ task }: Segment) => {
    const lanes = heads.filter((head) => head.task === task).map(({ lane }) => lane);
    return sql`(lane IN (${lanes}) OR lane >= ${FIRST_HELD_LANE}) AND ${timeCondition(filter)}`;
  };
  const where = (segment: Segment) =>
    allOf(timed && inTime(segment), filter.group !== undefined && sql`lane >= ${PARKED_LANE}`);
  const select = (segment: Segment) => sql`${inSegment(db, segment)} AND ${where(segment)}`;
  return laneByLane(db, segments, select, [sql`lane`, sql`lane_at`]);
}

/** A group's jobs that can start, in the same order. It reads group_line, so no other group's backlog is in the way. */
export async function dueInGroup(db: Session, group: string, task?: string): Promise<Walk> {
  const select = (segment: Segment) => sql`
    id, due_lane AS lane, due_at AS at FROM ${db.tables.jobs} FORCE INDEX (group_line)
    WHERE task = ${segment.task} AND due_group = ${group}`;
  return laneByLane(db, await segmentsOf(db, ['pending'], task), select, [sql`due_lane`, sql`due_at`]);
}

/** Walks each task's jobs by the index columns that hold their lane and their time. */
function laneByLane(db: Session, all: Segment[], from: (segment: Segment) => Sql, [lane, at]: [Sql, Sql]): Walk {
  const beyond = (after: Place, time = new Date(after.at ?? 0)) =>
    sql`AND (${lane} > ${after.lane} OR ${lane} = ${after.lane} AND (${at} > ${time} OR ${at} = ${time} AND id > ${idOf(after.id)}))`;
  const select = (segment: Segment, after?: Place) =>
    sql`${from(segment)} ${after?.text === segment.task ? beyond(after) : EMPTY} ORDER BY ${lane}, ${at}, id`;
  const compare = (a: Place, b: Place) =>
    a.text === b.text ? a.lane! - b.lane! || a.at! - b.at! || compareIds(a.id, b.id) : a.text! < b.text! ? -1 : 1;
  return (after, count) => {
    const segments = all.filter(({ task }) => task >= (after?.text ?? ''));
    return merge(db, { segments, select, compare }, after, count);
  };
}

interface Sorted {
  segments: Segment[];
  /** What stands between SELECT and LIMIT. Its columns are `id`, `lane` and `at`. */
  select: (segment: Segment, after?: Place) => Sql;
  compare: (a: Place, b: Place) => number;
}

/** Reads a little of every segment, then ever more of those that still reach into the first `count`. */
async function merge(db: Session, { segments, select, compare }: Sorted, start: Place | undefined, count: number) {
  let best: Place[] = [];
  let open = segments.map((segment) => ({ segment, after: start }));
  for (let take = Math.ceil(count / segments.length); open.length > 0; take = Math.min(take * 4, count)) {
    const rows = await unionRows<{ source: number; id: RowId; lane: number; at: Date }>(
      db,
      open.map(
        ({ segment, after }, source) => sql`SELECT ${source} AS source, ${select(segment, after)} LIMIT ${take}`,
      ),
    );
    const found = open.map((): Place[] => []);
    for (const { source, id, lane, at } of rows) {
      found[source]!.push({ id, text: open[source]!.segment.task, lane, at: at.getTime() });
    }
    best = [...best, ...found.flat()].sort(compare).slice(0, count);
    const worst = best[count - 1];
    open = open.flatMap(({ segment }, source) => {
      const after = found[source]!.sort(compare)[take - 1];
      return after && (!worst || compare(after, worst) < 0) ? [{ segment, after }] : [];
    });
  }
  return best;
}
