import { raw, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';

// FOR UPDATE on a secondary index also meets uncommitted jobs, even one that lies just past the end of its range. InnoDB
// then records a lock on that entry for the transaction that enqueued the job. Under REPEATABLE READ a page split extends
// the lock to the gap before it, and other jobs' inserts, claims and outcomes wait until that transaction ends.
// So the index is read without locks, which shows only committed jobs, and each is then locked by its primary key.

export interface LockingScan {
  index: 'queue' | 'group_line';
  /** On the index's columns. */
  range: Sql;
  /** The index's columns that `range` does not fix. The id follows them. */
  order: string[];
  /** On the locked row, which may have left the range since the statement began. */
  where: Sql;
  count: number;
}

/** Must follow the SELECT of a `lockingScan`. Otherwise MySQL reads the whole range first if a variable is assigned. */
export const MERGE_SCAN = raw('/*+ MERGE(scan) */');

/** The rest of a SELECT, from FROM on, that locks the first jobs of a range and passes over those that are locked. */
export function lockingScan({ jobs }: Tables, { index, range, order, where, count }: LockingScan): Sql {
  const sortKey = [...order, 'id'];
  const columns = sortKey.map((column) => raw(`${column} AS scan_${column}`));
  return sql`
    FROM (SELECT ${columns} FROM ${jobs} FORCE INDEX (${raw(index)}) WHERE ${range}) AS scan
    STRAIGHT_JOIN ${jobs} FORCE INDEX (PRIMARY) ON id = scan_id WHERE ${where}
    ORDER BY ${sortKey.map((column) => raw(`scan_${column}`))} LIMIT ${count} FOR UPDATE SKIP LOCKED`;
}
