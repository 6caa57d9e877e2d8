import { literal, raw, sql, type Sql, type Value } from './sql.ts';

/** An id as the driver gives it: a number, or text once it is too large for one. */
export type RowId = number | string;

function digits(id: RowId): string {
  if (typeof id === 'string' && !/^\d+$/.test(id)) throw new TypeError('An id must be decimal digits');
  return String(id);
}

/** An id as a number in SQL. Quoted, it would be compared as a double. */
export const idOf = (id: RowId): Sql => raw(digits(id));

export function compareIds(a: RowId, b: RowId): number {
  return Number(a) - Number(b) || (a === b ? 0 : Number(BigInt(a) - BigInt(b)));
}

/**
 * Matches these ids. A run of them is one range, which InnoDB reads far faster than a list. A range scan locks the
 * row after its end, so each range stops one short and names its last id apart.
 */
export function idIn(ids: readonly RowId[], column = 'id'): Sql {
  const single: RowId[] = [];
  const safe = new Float64Array(ids.length);
  let count = 0;
  for (const id of ids) {
    const number = Number(id);
    if (Number.isSafeInteger(number)) safe[count++] = number;
    else single.push(digits(id));
  }
  const sorted = safe.subarray(0, count).sort();
  const terms: string[] = [];
  for (let first = 0, last = 0; first < count; first = ++last) {
    while (sorted[last + 1] === sorted[last]! + 1) last++;
    if (last - first >= 3) terms.push(`${column} BETWEEN ${sorted[first]} AND ${sorted[last - 1]}`);
    else for (let index = first; index < last; index++) single.push(sorted[index]!);
    single.push(sorted[last]!);
  }
  terms.push(`${column} IN (${single.length ? single.join() : 'NULL'})`);
  return raw(`(${terms.join(' OR ')})`);
}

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
