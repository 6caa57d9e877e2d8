import { CHECKSUM } from '../../../migrations/003/schedules.ts';
import { tryJson } from '../../model/json.ts';
import { union, type Range } from '../../model/ranges.ts';
import type { ScheduleDefinition } from '../../model/schedule.ts';
import { batches } from '../../runtime/batches.ts';
import type { RowId } from '../database/ids.ts';
import type { Database, Transaction } from '../database/session.ts';
import { EMPTY, literal, NOW, raw, sql, type Sql, type Value } from '../database/sql.ts';
import { byRow, ROWS_PER_CASE } from '../database/statements.ts';
import { mentionTask } from '../tasks.ts';

/** A locked schedule. */
export interface ScheduleRow {
  name: string;
  task: string;
  source: 'code' | 'api';
  /** JSON. */
  rule: string;
  payload: string | null;
  digest: string;
  validated: number;
  paused: number;
  /** When `paused` was last changed by SQL, in milliseconds. */
  switchedAt: number | null;
  offset: number;
  nextAt: Date | null;
  lastPeriod: Date | null;
  carriedPeriod: Date | null;
  /** JSON: see `alreadyRunOf`. */
  alreadyRun: string | null;
  /** Ids with commas between. */
  openJobs: string | null;
  blockedBy: RowId | null;
  /** Where the time that it has accounted for begins. */
  since: Date;
  changedAt: Date;
}

/** The schedules that a server may fire: every stored one, and those in its own code. */
export interface Reach {
  declared: string[];
  /** Those that it has just failed to fire. */
  except: string[];
  /** Narrows it to these. */
  only?: string[];
}

/** A due schedule over this size is read apart from the rest, and a transaction takes only so much of those. */
const SMALL_ROW = 8 << 10;
const MOST_BYTES = 16 << 20;

// An UPDATE that does not set edited_at makes MySQL set it. So a pause and a resume by SQL leave a trace with no server
// up, and with no trigger, which many accounts may not create. The checksum tells them from any other edit.
const SWITCHED_AT = sql`IF(checksum = ${raw(CHECKSUM)}, edited_at, NULL)`;

const SIZE = sql`(LENGTH(rule) + COALESCE(LENGTH(payload), 0) + COALESCE(LENGTH(open_jobs), 0))`;

const columns = (large = (column: Sql) => column) => sql`
  name, task, source, ${large(sql`rule`)} AS rule, ${large(sql`payload`)} AS payload, digest, validated, paused,
  UNIX_TIMESTAMP(${SWITCHED_AT}) * 1e3 AS switchedAt, offset_ms AS \`offset\`, next_at AS nextAt,
  last_period AS lastPeriod, carried_period AS carriedPeriod, already_run AS alreadyRun,
  ${large(sql`open_jobs`)} AS openJobs, blocked_by AS blockedBy,
  LEAST(created_at, COALESCE(first_period, created_at)) AS since, changed_at AS changedAt`;

/** Time to come whose periods ran while the database's clock was ahead. */
export const alreadyRunOf = (row: { alreadyRun: string | null }): Range[] => tryJson<Range[]>(row.alreadyRun) ?? [];

export const dateOrNull = (ms: number | null | undefined) => (ms === null || ms === undefined ? null : new Date(ms));

/**
 * The one way to change schedules. `valuesOf` returns the same columns for each. They are assigned in that order, and
 * a value may be SQL that reads the row.
 */
export function updateSchedules<Item extends { name: string }>(
  tx: Transaction,
  items: readonly Item[],
  valuesOf: (item: Item) => Record<string, Value>,
): void {
  const rows = items.map((item) => {
    const values = Object.entries(valuesOf(item)).map(([column, value]) => ({ column, value: raw(literal(value)) }));
    const size = values.reduce((sum, { value }) => sum + value.text.length + literal(item.name).length, 0);
    return { name: item.name, values, size };
  });
  for (const batch of batches(rows, ROWS_PER_CASE, ({ size }) => size)) {
    const assignments = batch[0]!.values.map(({ column }, index) => {
      const value = byRow(
        batch,
        'name',
        ({ name }) => name,
        ({ values }) => values[index]!.value,
      );
      return sql`${raw(column)} = ${value}`;
    });
    tx.later(sql`
      UPDATE ${tx.tables.schedules} FORCE INDEX (PRIMARY)
      SET edited_at = ${SWITCHED_AT}, ${assignments}, checksum = ${raw(CHECKSUM)}
      WHERE name IN (${batch.map(({ name }) => name)})`);
  }
}

export const updateSchedule = (tx: Transaction, name: string, values: Record<string, Value>): void =>
  updateSchedules(tx, [{ name }], () => values);

function withinReach(table: Sql, { declared, except, only }: Reach): Sql[] {
  const wanted = sql`${except.length ? sql`AND name NOT IN (${except})` : EMPTY} ${only ? sql`AND name IN (${only})` : EMPTY}`;
  const stored = sql`${table} FORCE INDEX (due_at) WHERE source = 'api' ${wanted}`;
  return declared.length
    ? [sql`${table} FORCE INDEX (PRIMARY) WHERE name IN (${declared}) AND source = 'code' ${wanted}`, stored]
    : [stored];
}

/** The database's time, and the milliseconds until a schedule is next due. */
export async function readNextDue(db: Database, reach: Reach): Promise<{ now: number; wait: number }> {
  const waits = withinReach(db.tables.schedules, reach).map(
    (from, index) => sql`(
      SELECT TIMESTAMPDIFF(MICROSECOND, UTC_TIMESTAMP(6), due_at) FROM ${from} AND due_at IS NOT NULL
      ORDER BY due_at LIMIT 1) AS ${`wait${index}`}`,
  );
  const [row] = await db.rows<{ now: Date }>(sql`SELECT /* tickrow:next-due */ ${NOW} AS now, ${waits}`);
  const { now, ...micros } = row!;
  const wait = Math.min(...Object.values(micros).map((each) => Number(each ?? Infinity))) / 1000;
  return { now: now.getTime(), wait };
}

/** Locks due schedules, passing over those that another server is firing. */
export async function lockDue(tx: Transaction, reach: Reach, limit: number): Promise<ScheduleRow[]> {
  const ifSmall = (column: Sql) => sql`IF(${SIZE} <= ${SMALL_ROW}, ${column}, NULL)`;
  const selects = withinReach(tx.tables.schedules, reach).map((from) =>
    tx.rows<ScheduleRow & { size: number }>(sql`
      SELECT /* tickrow:lock-due */ ${columns(ifSmall)}, ${SIZE} AS size FROM ${from} AND due_at <= ${NOW}
      ORDER BY due_at LIMIT ${limit} FOR UPDATE SKIP LOCKED`),
  );
  const rows = (await Promise.all(selects)).flat();
  const large = rows.filter(({ size }) => size > SMALL_ROW);
  const [taken = []] = batches(large, limit, ({ size }) => size, MOST_BYTES);
  const whole = await Promise.all(taken.map(async ({ name }) => (await lockSchedule(tx, name))!));
  return [...rows.filter(({ size }) => size <= SMALL_ROW), ...whole];
}

export async function lockSchedule(tx: Transaction, name: string): Promise<ScheduleRow | undefined> {
  const [row] = await tx.rows<ScheduleRow>(sql`
    SELECT ${columns()} FROM ${tx.tables.schedules} WHERE name = ${name} FOR UPDATE`);
  return row;
}

/** Locks the row, making it if need be. A new one has an empty rule until `writeDefinition`. */
export async function lockOrCreate(tx: Transaction, name: string): Promise<ScheduleRow> {
  tx.later(sql`
    INSERT INTO ${tx.tables.schedules} (name, task, source, rule, digest) VALUES (${name}, '', 'api', '', '')
    ON DUPLICATE KEY UPDATE name = name`);
  return (await lockSchedule(tx, name))!;
}

/** Locks those of these schedules that no other transaction has, by primary key, and names them. It never waits. */
export async function lockIfFree(tx: Transaction, names: string[]): Promise<string[]> {
  if (names.length === 0) return [];
  const rows = await tx.rows<{ name: string }>(sql`
    SELECT name FROM ${tx.tables.schedules} FORCE INDEX (PRIMARY) WHERE name IN (${names}) FOR UPDATE SKIP LOCKED`);
  return rows.map(({ name }) => name);
}

export function readDigests(tx: Transaction, names: string[]) {
  return tx.rows<Pick<ScheduleRow, 'name' | 'source' | 'digest'>>(sql`
    SELECT name, source, digest FROM ${tx.tables.schedules} WHERE name IN (${names})`);
}

/** Where a new definition takes over. */
export interface Cursor {
  nextAt: number | null;
  carried?: number;
  alreadyRun: Range[];
}

const cursorColumns = ({ nextAt, carried, alreadyRun }: Cursor) => ({
  next_at: dateOrNull(nextAt),
  carried_period: dateOrNull(carried),
  already_run: alreadyRun.length ? JSON.stringify(union(alreadyRun)) : null,
  blocked_by: null,
});

export function writeDefinition(
  tx: Transaction,
  { name, task, rule, payload, digest, offset, validated = false }: ScheduleDefinition,
  source: ScheduleRow['source'],
  cursor: Cursor,
): void {
  updateSchedule(tx, name, {
    task,
    source,
    rule: JSON.stringify(rule),
    payload,
    digest,
    validated,
    offset_ms: offset,
    changed_at: NOW,
    ...cursorColumns(cursor),
  });
  if (source === 'api') tx.later(mentionTask(tx.tables, task));
}

/** Brings back to `now` each time in a schedule's row that lies after it. `latest` is its latest period by then. */
export function rewindSchedule(tx: Transaction, name: string, now: number, cursor: Cursor, latest?: number): void {
  const at = new Date(now);
  const upToNow = ['created_at', 'changed_at', 'outcome_period', 'outcome_at', 'last_success_at', 'last_failure_at'];
  updateSchedule(tx, name, {
    ...cursorColumns(cursor),
    last_period: sql`IF(last_period > ${at}, ${dateOrNull(latest)}, last_period)`,
    ...Object.fromEntries(upToNow.map((column) => [column, sql`LEAST(${raw(column)}, ${at})`])),
    edited_at: null,
  });
}

export function deleteSchedule(tx: Transaction, name: string): void {
  tx.later(sql`DELETE FROM ${tx.tables.schedules} WHERE name = ${name}`);
}
