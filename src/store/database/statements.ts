import { idOf, type RowId } from './ids.ts';
import { literal, raw, sql, type Sql, type Value } from './sql.ts';

/**
 * A DELETE that keeps to an index. On a small table both databases would rather scan, whatever FORCE INDEX says, and
 * then wait for every row that an open transaction has inserted. Each comment is read by only one of them.
 */
export const deleteBy = (table: Sql, index: string, where: Sql): Sql =>
  sql`/*M! SET STATEMENT sql_safe_updates = 1 FOR */ DELETE /*+ INDEX(${table} ${raw(index)}) */ FROM ${table} WHERE ${where}`;

/** MySQL tries the branches of a CASE in turn for every row, so one statement takes no more rows than this. */
export const ROWS_PER_CASE = 100;

/** An expression that gives each row its own value. `keyOf` is what `column` holds for it. */
export function byRow<Row>(
  rows: readonly Row[],
  column: string,
  keyOf: (row: Row) => Value,
  valueOf: (row: Row) => Value,
) {
  const values = rows.map((row) => literal(valueOf(row)));
  if (values.every((value) => value === values[0])) return raw(values[0]!);
  return raw(
    `CASE ${column} ${rows.map((row, index) => `WHEN ${literal(keyOf(row))} THEN ${values[index]}`).join(' ')} END`,
  );
}

export const byId = <Row extends { id: RowId }>(rows: readonly Row[], valueOf: (row: Row) => Value): Sql =>
  byRow(rows, 'id', (row) => idOf(row.id), valueOf);
