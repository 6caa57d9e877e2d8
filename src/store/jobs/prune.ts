import { FINISHED, type FinishedStatus } from '../../model/status.ts';
import { AT, positionsFrom, type Position } from '../claims/position.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Database } from '../database/session.ts';
import { EMPTY, fromNow, NOW, raw, sql } from '../database/sql.ts';
import { deleteJobs } from './delete.ts';

const BATCH = 1000;

/** For each task, its stored options, and the age in milliseconds of its oldest job of each finished status. */
export function readOldest(db: Database) {
  const { tasks, jobs } = db.tables;
  const ages = FINISHED.map(
    (status) => sql`TIMESTAMPDIFF(MICROSECOND, (
      SELECT lane_at FROM ${jobs} FORCE INDEX (queue) WHERE status = ${status} AND task = t.name
      ORDER BY status, task, lane, lane_at LIMIT 1), ${NOW}) DIV 1000 AS ${raw(status)}`,
  );
  type Row = { name: string; options: string | null } & Record<FinishedStatus, number | null>;
  return db.transaction((tx) => tx.rows<Row>(sql`SELECT name, options, ${ages} FROM ${tasks} AS t`));
}

export interface Expiry {
  task: string;
  status: FinishedStatus;
  olderThan: number;
  periodsOnly: boolean;
  from?: Position;
}

/** Deletes one batch of expired jobs, by the queue index. Gives where it got to, and whether there may be more. */
export function pruneBatch(db: Database, { task, status, olderThan, periodsOnly, from }: Expiry) {
  return db.transaction(async (tx) => {
    const { jobs, dependencies } = tx.tables;
    const rows = await tx.rows<Position & { has_records: number; children: number; expired: number }>(sql`
      SELECT id, lane, ${AT} AS at, has_records, children, ${periodsOnly ? sql`schedule IS NOT NULL` : 1} AS expired
      FROM ${jobs} FORCE INDEX (queue)
      WHERE status = ${status} AND task = ${task} AND lane = 0 AND lane_at <= ${fromNow(-olderThan)}
        ${from ? sql`AND (${positionsFrom(from)})` : EMPTY}
      ORDER BY lane_at, id LIMIT ${BATCH} FOR UPDATE SKIP LOCKED`);
    const parents = rows.filter((row) => row.expired && row.children).map((row) => row.id);
    const needed = parents.length
      ? await tx.rows<{ id: RowId }>(sql`
          SELECT DISTINCT parent_id AS id FROM ${dependencies} FORCE INDEX (PRIMARY) STRAIGHT_JOIN ${jobs} AS child ON child.id = child_id
          WHERE ${idIn(parents, 'parent_id')} AND child.status = 'waiting'`)
      : [];
    const kept = new Set(needed.map((parent) => parent.id));
    await deleteJobs(
      tx,
      rows.filter((row) => row.expired && !kept.has(row.id)),
    );
    return { reached: rows.at(-1), more: rows.length === BATCH };
  });
}
