import { FAILING } from '../../../migrations/003/schedules.ts';
import { DAY, MINUTE, SECOND } from '../../model/duration.ts';
import { UNFINISHED, type JobStatus } from '../../model/status.ts';
import type { RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { EMPTY, fromNow, join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { keyOfPeriod } from '../schedules/periods.ts';
import { allOf, holdsText, SHORT_ERROR, STARTED_AT } from './job-rows.ts';
import { latestPeriodKeys } from './job-walks.ts';
import { unionRows } from './queue-index.ts';

export type ScheduleState = 'paused' | 'orphaned' | 'overdue' | 'failing' | 'blocked' | 'ahead' | 'ended';

/** A smaller step back of the database's clock is waited out. */
export const AHEAD_AFTER = 5 * SECOND;
/** One slow run costs a period or two, which is what `overlap` is for. */
const BLOCKED_AFTER = { periods: 3, ms: MINUTE };

export interface ScheduleRow extends Record<ScheduleState, number> {
  name: string;
  task: string;
  source: 'code' | 'api';
  rule: string;
  payload?: string | null;
  version: string;
  offset: number;
  alreadyRun: string | null;
  blockedBy: RowId | null;
  nextRunAt: Date | null;
  lastPeriod: Date | null;
  lastSuccessAt: Date | null;
  createdAt: Date;
  changedAt: Date;
  now: Date;
}

export interface ScheduleConditions {
  /** Picks one schedule, and reads its payload too. */
  name?: string;
  /** Only the names that follow this one. */
  after?: string;
  search?: string;
  task?: string;
  source?: string;
  state?: ScheduleState;
  limit: number;
}

export interface PeriodRow {
  schedule: string;
  /** Its place in the order: its name in the keys table, or `nameOfRecord`. */
  name: string;
  /** Null for a row of the periods table. */
  id: RowId | null;
  /** Null if the job was deleted by hand. */
  status: JobStatus | null;
  period: Date;
  lastPeriod: Date | null;
  periods: RowId | null;
  attempt: number;
  error: string | null;
  startedAt: Date | null;
  changedAt: Date | null;
}

/** `declared` names the schedules in the code of the live servers. */
function statesOf({ tables }: Session, declared: readonly string[]): Record<ScheduleState, Sql> {
  const betweenRuns = sql`intermittent AND (paused OR due_at IS NULL OR due_at > ${fromNow(-DAY)})`;
  const orphaned = sql`(source = 'code' AND NOT (${betweenRuns})
    ${declared.length > 0 ? sql`AND name NOT IN (${declared})` : EMPTY})`;
  return {
    paused: sql`(paused <> 0)`,
    orphaned,
    overdue: sql`((due_at < ${fromNow(-MINUTE)}) IS TRUE AND NOT paused AND NOT ${orphaned})`,
    failing: raw(FAILING),
    blocked: sql`(blocked_by IS NOT NULL AND NOT paused
      AND (blocked_periods >= ${BLOCKED_AFTER.periods} OR blocked_since < ${fromNow(-BLOCKED_AFTER.ms)})
      AND EXISTS (SELECT 1 FROM ${tables.jobs} j WHERE j.id = blocked_by AND j.status IN (${UNFINISHED})))`,
    ahead: sql`(GREATEST(changed_at, COALESCE(last_period, changed_at)) > ${fromNow(AHEAD_AFTER)})`,
    ended: sql`(next_at IS NULL)`,
  };
}

const asColumns = (states: Record<ScheduleState, Sql>, wrap = (state: Sql) => state) =>
  join(
    Object.entries(states).map(([name, state]) => sql`${wrap(state)} AS ${raw(name)}`),
    ', ',
  );

/** In the order of their names. */
export function readSchedules(db: Session, declared: readonly string[], filter: ScheduleConditions) {
  const { name, after, search, task, source, state, limit } = filter;
  const states = statesOf(db, declared);
  const conditions = allOf(
    name !== undefined && sql`name = ${name}`,
    after !== undefined && sql`name > ${after}`,
    !!search && holdsText(sql`name`, search),
    task !== undefined && sql`task = ${task}`,
    source !== undefined && sql`source = ${source}`,
    state && states[state],
  );
  return db.rows<ScheduleRow>(sql`
    SELECT name, task, source, rule, ${name === undefined ? EMPTY : sql`payload,`} ${asColumns(states)},
      digest AS version, offset_ms AS \`offset\`, already_run AS alreadyRun, blocked_by AS blockedBy,
      next_at AS nextRunAt, last_period AS lastPeriod, last_success_at AS lastSuccessAt, created_at AS createdAt,
      changed_at AS changedAt, ${NOW} AS now
    FROM ${db.tables.schedules} FORCE INDEX (PRIMARY) WHERE ${conditions} ORDER BY name LIMIT ${limit}`);
}

/** It reads every schedule once. */
export async function countSchedules(db: Session, declared: readonly string[]) {
  const [counts] = await db.rows<Record<ScheduleState | 'total', number>>(sql`
    SELECT COUNT(*) AS total, ${asColumns(statesOf(db, declared), (state) => sql`COUNT(IF(${state}, 1, NULL))`)}
    FROM ${db.tables.schedules}`);
  return counts!;
}

/** The schedules that will fire soonest, by the index (source, due_at). */
export async function readNextRuns(db: Session, declared: readonly string[], count: number) {
  const { orphaned } = statesOf(db, declared);
  const rows = await unionRows<{ schedule: string; task: string; at: Date; timezone: string }>(
    db,
    ['code', 'api'].map(
      (source) => sql`
        SELECT name AS schedule, task, due_at AS at,
          COALESCE(IF(JSON_VALID(rule), JSON_UNQUOTE(JSON_EXTRACT(rule, '$.timezone')), NULL), 'UTC') AS timezone
        FROM ${db.tables.schedules} FORCE INDEX (due_at)
        WHERE source = ${source} AND due_at IS NOT NULL AND NOT paused AND NOT ${orphaned}
        ORDER BY due_at LIMIT ${count}`,
    ),
  );
  return rows.sort((a, b) => a.at.getTime() - b.at.getTime()).slice(0, count);
}

/** The stored schedules that will fire again for a task other than these. It reads every stored schedule once. */
export async function readUnhandled(db: Session, handled: readonly string[], limit: number) {
  const unhandled = sql`${db.tables.schedules} WHERE source = 'api' AND next_at IS NOT NULL AND NOT paused
    ${handled.length ? sql`AND task NOT IN (${handled})` : EMPTY}`;
  const rows = await db.rows<{ name: string; count: number }>(sql`
    SELECT name, COUNT(*) OVER () AS count FROM ${unhandled} ORDER BY name LIMIT ${limit}`);
  return { names: rows.map(({ name }) => name), count: Number(rows[0]?.count ?? 0) };
}

export function readLastSuccesses(db: Session): Promise<{ name: string; lastSuccessAt: Date | null }[]> {
  return db.rows(sql`SELECT name, last_success_at AS lastSuccessAt FROM ${db.tables.schedules} ORDER BY name`);
}

/** Sorts just below every key of the same period, so that a page can end between a job and a record of its period. */
const nameOfRecord = (period: Date) => keyOfPeriod(period.getTime()).replace('Z', '');

function recordsBefore(name: string): Sql {
  const [time, ofJob] = name.split('Z');
  return sql`period ${raw(ofJob === undefined ? '<' : '<=')} ${new Date(Date.parse(`${time}Z`) || 0)}`;
}

interface PeriodBounds {
  /** The name of a row. */
  before?: string;
  from?: Date;
}

/** For each of these schedules, the latest `count` periods that have a job, and as many from the periods table. */
export async function readPeriods(
  db: Session,
  schedules: readonly string[],
  count: number,
  { before, from }: PeriodBounds = {},
) {
  if (count === 0) return [];
  const withJobs = await unionRows<PeriodRow>(
    db,
    schedules.map(
      (schedule) => sql`
        SELECT k.scope AS schedule, k.name, k.job_id AS id, j.status, j.period, j.last_period AS lastPeriod, j.periods,
          j.attempt, ${SHORT_ERROR} AS error, ${STARTED_AT} AS startedAt, j.changed_at AS changedAt
        FROM (SELECT scope, name, job_id ${latestPeriodKeys(db, schedule, before, count, from && nameOfRecord(from))}) k
        LEFT JOIN ${db.tables.jobs} j ON j.id = k.job_id`,
    ),
  );
  const inBounds = allOf(before !== undefined && recordsBefore(before), from && sql`period >= ${from}`);
  const records = await unionRows<Omit<PeriodRow, 'name'>>(
    db,
    schedules.map(
      (schedule) => sql`
        SELECT schedule, NULL AS id, status, period, last_period AS lastPeriod, periods, 0 AS attempt, error,
          NULL AS startedAt, NULL AS changedAt
        FROM ${db.tables.periods} FORCE INDEX (PRIMARY)
        WHERE schedule = ${schedule} AND status <> 'accounted' AND ${inBounds} ORDER BY period DESC LIMIT ${count}`,
    ),
  );
  const named = records.map((row) => ({ ...row, name: nameOfRecord(row.period) }));
  return [...withJobs, ...named].sort((a, b) => (a.name < b.name ? 1 : a.name > b.name ? -1 : 0));
}
