import { FINISHED, UNFINISHED, type FinishedStatus } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { isRefusal } from '../database/failure.ts';
import { AT, positionsFrom, type Position } from '../queue/position.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Database, Transaction } from '../database/session.ts';
import { EMPTY, fromNow, NOW, raw, sql } from '../database/sql.ts';
import { recordPeriods } from '../schedules/record.ts';
import { deleteJobs, lockUniqueKeys, recordsOf, type Deletion } from './delete.ts';
import { lockingScan, MERGE_SCAN } from './locking-scan.ts';

const BATCH = 1000;
const RECORDS_PER_BATCH = 10_000;

/** For each task, its stored options, and the age in milliseconds of its oldest job of each finished status. */
export function readOldest(db: Database) {
  const { tasks, jobs } = db.tables;
  const ages = FINISHED.map(
    (status) => sql`TIMESTAMPDIFF(MICROSECOND, (
      SELECT lane_at FROM ${jobs} FORCE INDEX (queue) WHERE status = ${status} AND task = t.name
      ORDER BY status, task, lane, lane_at LIMIT 1), ${NOW}) DIV 1000 AS ${raw(status)}`,
  );
  type Task = { name: string; options: string | null } & Record<FinishedStatus, number | null>;
  return db.transaction((tx) => tx.rows<Task>(sql`SELECT name, options, ${ages} FROM ${tasks} AS t`));
}

export interface Expiry {
  task: string;
  status: FinishedStatus;
  olderThan: number;
  periodsOnly: boolean;
  /** Jobs that have a concurrencyKey stay, unless they are periods. */
  sparesKeyed?: boolean;
  from?: Position;
}

interface Pruned {
  /** Where the next batch is to start. */
  reached?: Position;
  more: boolean;
  /** Why the database would not delete the one job that this passed over. */
  refused?: unknown;
}

type Row = Position & Deletion & { status: FinishedStatus; children: number; isPeriod: number; hasKey: number };

const mayGo = ({ periodsOnly, sparesKeyed }: Expiry, row: Row) =>
  row.isPeriod || !(periodsOnly || (sparesKeyed && row.hasKey));

/** Deletes one batch of expired jobs, by the queue index. A batch that is refused is halved until one job is to blame. */
export async function pruneBatch(db: Database, expiry: Expiry, count = BATCH): Promise<Pruned> {
  let rows: Row[] = [];
  try {
    let keyed: RowId[] = [];
    const pruned = await db.transaction(async (tx) => {
      const locked = await lockExpired(tx, expiry, count);
      [rows = []] = batches(locked, count, recordsOf, RECORDS_PER_BATCH);
      const expired = rows.filter((row) => mayGo(expiry, row));
      keyed = await deleteUnneeded(tx, expired, []);
      return { reached: after(rows.at(-1)), more: locked.length === count || rows.length < locked.length };
    });
    if (keyed.length) await db.transaction((tx) => deleteWithKeys(tx, expiry, keyed));
    return pruned;
  } catch (error) {
    if (rows.length === 0 || !isRefusal(error)) throw error;
    return rows.length > 1
      ? pruneBatch(db, expiry, rows.length >> 1)
      : { reached: after(rows[0]), more: true, refused: error };
  }
}

const after = (row: Position | undefined) => row && { lane: row.lane, at: row.at, id: String(BigInt(row.id) + 1n) };

const COLUMNS = sql`id, status, lane, ${AT} AS at, has_records, history_rows, has_steps, children, schedule IS NOT NULL AS isPeriod,
  concurrency_key IS NOT NULL AS hasKey`;

const isExpired = ({ task, status, olderThan }: Expiry) =>
  sql`status = ${status} AND task = ${task} AND lane = 0 AND lane_at <= ${fromNow(-olderThan)}`;

function lockExpired(tx: Transaction, expiry: Expiry, count: number) {
  const where = isExpired(expiry);
  const range = sql`${where} ${expiry.from ? sql`AND (${positionsFrom(expiry.from)})` : EMPTY}`;
  const from = lockingScan(tx.tables, { index: 'queue', range, order: ['lane_at'], where, count });
  return tx.rows<Row>(sql`SELECT ${MERGE_SCAN} ${COLUMNS} ${from}`);
}

/** Lock order: keys, jobs. */
async function deleteWithKeys(tx: Transaction, expiry: Expiry, ids: RowId[]): Promise<void> {
  const keyed = await lockUniqueKeys(tx, ids);
  const rows = await tx.rows<Row>(sql`
    SELECT ${COLUMNS} FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY)
    WHERE ${idIn(keyed)} AND ${isExpired(expiry)} FOR UPDATE SKIP LOCKED`);
  await deleteUnneeded(tx, rows, keyed);
}

/**
 * A job stays until those that depend on it have finished. One that succeeded, or that a step ran, stays while a retry
 * could read it. Other failures do not, or a chain of them could go only from its end, which debouncing keeps extending.
 * Returns those that stay only because their uniqueKey is not locked.
 */
async function deleteUnneeded(tx: Transaction, rows: Row[], keyed: string[]): Promise<RowId[]> {
  const { jobs, dependencies } = tx.tables;
  const parents = rows.filter((row) => row.children).map((row) => row.id);
  const succeeded = rows[0]?.status === 'done';
  const needed = parents.length
    ? await tx.rows<{ id: RowId }>(sql`
        SELECT DISTINCT parent_id AS id FROM ${dependencies} FORCE INDEX (PRIMARY) STRAIGHT_JOIN ${jobs} AS child ON child.id = child_id
        WHERE ${idIn(parents, 'parent_id')} AND (child.status IN (${UNFINISHED}) OR (step > 0 OR ${succeeded}) AND child.status <> 'done')`)
    : [];
  const kept = new Set(needed.map((parent) => parent.id));
  const doomed = rows.filter((row) => !kept.has(row.id));
  await recordPeriods(
    tx,
    doomed.flatMap((row) => (row.isPeriod ? row.id : [])),
  );
  return [...(await deleteJobs(tx, doomed, keyed))];
}
