import type { ScheduleDefinition } from '../../model/schedule.ts';
import type { Database, Transaction } from '../database/session.ts';
import { EMPTY, NOW, sql, type Sql } from '../database/sql.ts';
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
  paused: number;
  nextAt: Date | null;
  lastPeriod: Date | null;
  /** Ids with commas between. */
  openJobs: string | null;
}

/** The schedules that a server may fire: every stored one, and those in its own code. */
export interface Reach {
  declared: string[];
  /** Those whose rule it cannot read. */
  except: string[];
}

const COLUMNS = sql`
  name, task, source, rule, payload, digest, paused, next_at AS nextAt, last_period AS lastPeriod, open_jobs AS openJobs`;

function withinReach(table: Sql, { declared, except }: Reach): Sql[] {
  const readable = except.length ? sql`AND name NOT IN (${except})` : EMPTY;
  const stored = sql`${table} FORCE INDEX (due) WHERE source = 'api' ${readable}`;
  return declared.length
    ? [sql`${table} FORCE INDEX (PRIMARY) WHERE name IN (${declared}) AND source = 'code' ${readable}`, stored]
    : [stored];
}

/** Milliseconds until the next period, by the database's clock. */
export async function timeToNextPeriod(db: Database, reach: Reach): Promise<number> {
  const waits = withinReach(db.tables.schedules, reach).map(
    (from, index) => sql`(
      SELECT TIMESTAMPDIFF(MICROSECOND, UTC_TIMESTAMP(6), next_at) FROM ${from} AND next_at IS NOT NULL
      ORDER BY next_at LIMIT 1) AS ${`wait${index}`}`,
  );
  const [row] = await db.rows<Record<string, number | string | null>>(sql`SELECT ${waits}`);
  return Math.min(...Object.values(row!).map((micros) => Number(micros ?? Infinity))) / 1000;
}

/** Locks due schedules, passing over those that another server is firing. */
export async function lockDue(tx: Transaction, reach: Reach, limit: number): Promise<ScheduleRow[]> {
  const selects = withinReach(tx.tables.schedules, reach).map((from) =>
    tx.rows<ScheduleRow>(
      sql`SELECT ${COLUMNS} FROM ${from} AND next_at <= ${NOW} ORDER BY next_at LIMIT ${limit} FOR UPDATE SKIP LOCKED`,
    ),
  );
  return (await Promise.all(selects)).flat();
}

export async function lockSchedule(tx: Transaction, name: string): Promise<ScheduleRow | undefined> {
  return (
    await tx.rows<ScheduleRow>(sql`SELECT ${COLUMNS} FROM ${tx.tables.schedules} WHERE name = ${name} FOR UPDATE`)
  )[0];
}

/** Locks the row, making it if need be. A new one has an empty digest until `writeDefinition`. */
export async function lockOrCreate(tx: Transaction, name: string): Promise<ScheduleRow> {
  tx.later(sql`
    INSERT INTO ${tx.tables.schedules} (name, task, source, rule, digest) VALUES (${name}, '', 'api', '', '')
    ON DUPLICATE KEY UPDATE name = name`);
  return (await lockSchedule(tx, name))!;
}

export function readDigests(tx: Transaction, names: string[]) {
  return tx.rows<Pick<ScheduleRow, 'name' | 'source' | 'digest'>>(sql`
    SELECT name, source, digest FROM ${tx.tables.schedules} WHERE name IN (${names})`);
}

export function writeDefinition(
  tx: Transaction,
  definition: ScheduleDefinition,
  source: ScheduleRow['source'],
  nextAt: number | null,
): void {
  const { name, task, rule, payload, digest } = definition;
  tx.later(sql`
    UPDATE ${tx.tables.schedules}
    SET task = ${task}, source = ${source}, rule = ${JSON.stringify(rule)}, payload = ${payload}, digest = ${digest},
      next_at = ${nextAt === null ? null : new Date(nextAt)}, changed_at = ${NOW}
    WHERE name = ${name}`);
  if (source === 'api') tx.later(mentionTask(tx.tables, task));
}

export function setPaused(tx: Transaction, name: string, paused: boolean): void {
  tx.later(sql`UPDATE ${tx.tables.schedules} SET paused = ${paused} WHERE name = ${name}`);
}

export function deleteSchedule(tx: Transaction, name: string): void {
  tx.later(sql`DELETE FROM ${tx.tables.schedules} WHERE name = ${name}`);
}
