import type { JobStatus } from '../../model/status.ts';
import type { RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { EMPTY, join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { allOf, holdsText, SHORT_ERROR, STARTED_AT } from './job-rows.ts';
import { latestPeriodKeys } from './job-walks.ts';
import { unionRows } from './queue-index.ts';

export type ScheduleState = 'paused' | 'orphaned' | 'overdue' | 'failing' | 'ended';

export interface ScheduleRow extends Record<ScheduleState, number> {
  name: string;
  task: string;
  source: 'code' | 'api';
  rule: string;
  payload?: string | null;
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
  /** Its row in the keys table. */
  name: string;
  id: RowId;
  /** Null if the job has gone. */
  status: JobStatus | null;
  period: Date;
  lastPeriod: Date | null;
  periods: RowId | null;
  attempt: number;
  error: string | null;
  startedAt: Date | null;
  changedAt: Date;
}

/** `declared` names the schedules in the code of the live servers. */
function statesOf(declared: readonly string[]): Record<ScheduleState, Sql> {
  const orphaned = sql`(source = 'code' ${declared.length > 0 ? sql`AND name NOT IN (${declared})` : EMPTY})`;
  return {
    paused: sql`(paused <> 0)`,
    orphaned,
    overdue: sql`((next_at < ${NOW} - INTERVAL 1 MINUTE) IS TRUE AND NOT paused AND NOT ${orphaned})`,
    failing: sql`(last_failure_at IS NOT NULL AND (last_success_at >= last_failure_at) IS NOT TRUE)`,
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
  const states = statesOf(declared);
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
      next_at AS nextRunAt, last_period AS lastPeriod, last_success_at AS lastSuccessAt, created_at AS createdAt,
      changed_at AS changedAt, ${NOW} AS now
    FROM ${db.tables.schedules} FORCE INDEX (PRIMARY) WHERE ${conditions} ORDER BY name LIMIT ${limit}`);
}

/** It reads every schedule once. */
export async function countSchedules(db: Session, declared: readonly string[]) {
  const [counts] = await db.rows<Record<ScheduleState | 'total', number>>(sql`
    SELECT COUNT(*) AS total, ${asColumns(statesOf(declared), (state) => sql`COUNT(IF(${state}, 1, NULL))`)}
    FROM ${db.tables.schedules}`);
  return counts!;
}

/** The schedules that will fire soonest, by the index (source, next_at). */
export async function readNextRuns(db: Session, declared: readonly string[], count: number) {
  const { orphaned } = statesOf(declared);
  const rows = await unionRows<{ schedule: string; task: string; at: Date }>(
    db,
    ['code', 'api'].map(
      (source) => sql`
        SELECT name AS schedule, task, next_at AS at FROM ${db.tables.schedules} FORCE INDEX (due)
        WHERE source = ${source} AND next_at IS NOT NULL AND NOT paused AND NOT ${orphaned}
        ORDER BY next_at LIMIT ${count}`,
    ),
  );
  return rows.sort((a, b) => a.at.getTime() - b.at.getTime()).slice(0, count);
}

export function readLastSuccesses(db: Session): Promise<{ name: string; lastSuccessAt: Date | null }[]> {
  return db.rows(sql`SELECT name, last_success_at AS lastSuccessAt FROM ${db.tables.schedules} ORDER BY name`);
}

/** The latest `count` periods of each of these schedules, the latest first. */
export async function readPeriods(db: Session, schedules: readonly string[], count: number, before?: string) {
  if (count === 0) return [];
  const rows = await unionRows<PeriodRow>(
    db,
    schedules.map(
      (schedule) => sql`
        SELECT k.scope AS schedule, k.name, k.job_id AS id, j.status, j.period, j.last_period AS lastPeriod, j.periods,
          j.attempt, ${SHORT_ERROR} AS error, ${STARTED_AT} AS startedAt, j.changed_at AS changedAt
        FROM (SELECT scope, name, job_id ${latestPeriodKeys(db, schedule, before, count)}) k
        LEFT JOIN ${db.tables.jobs} j ON j.id = k.job_id`,
    ),
  );
  return rows.sort((a, b) => (a.name < b.name ? 1 : -1));
}
