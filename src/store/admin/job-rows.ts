import type { JobStatus } from '../../model/status.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { join, sql, type Sql } from '../database/sql.ts';

/** Times are milliseconds. */
export interface JobConditions {
  status?: readonly JobStatus[];
  task?: string;
  schedule?: string;
  key?: string;
  concurrencyKey?: string;
  error?: string;
  from?: number;
  to?: number;
  /** Leaves out the jobs that were made after this one. */
  lastId?: RowId;
  /** Leaves out the running jobs that have been asked to stop. */
  notCancelling?: boolean;
}

export interface JobRow {
  id: RowId;
  task: string;
  status: JobStatus;
  error: string | null;
  attempt: number;
  priority: number;
  progress: string | null;
  runAt: Date;
  createdAt: Date;
  changedAt: Date;
  startedAt: Date | null;
  server: string | null;
  uniqueKey: string | null;
  concurrencyKey: string | null;
  schedule: string | null;
  period: Date | null;
  lastPeriod: Date | null;
  periods: RowId | null;
  cancelRequested: number;
}

export const SHORT_ERROR = sql`LEFT(j.error, 500)`;
export const STARTED_AT = sql`IF(j.server_id = 0, NULL, j.claimed_at)`;

/** The columns of a `JobRow`, from `jobsWithServers`. */
export const jobColumns = (error: Sql) => sql`
  j.id, j.task, j.status, ${error} AS error, j.attempt, j.priority, j.progress, j.run_at AS runAt,
  j.created_at AS createdAt, j.changed_at AS changedAt, ${STARTED_AT} AS startedAt, s.name AS server,
  j.unique_key AS uniqueKey, j.concurrency_key AS concurrencyKey, j.schedule, j.period, j.last_period AS lastPeriod,
  j.periods, j.cancel_requested AS cancelRequested`;

export const jobsWithServers = ({ tables }: Session) =>
  sql`${tables.jobs} j FORCE INDEX (PRIMARY) LEFT JOIN ${tables.servers} s ON s.id = j.server_id`;

/** Joins the conditions that are there. */
export const allOf = (...conditions: (Sql | false | undefined)[]) =>
  join([sql`TRUE`, ...conditions.filter((condition) => condition !== false && condition !== undefined)], ' AND ');

/** In any letter case. Unlike LIKE, it gives no character a special meaning. */
export const holdsText = (column: Sql, text: string) =>
  sql`LOCATE(LOWER(${text} COLLATE utf8mb4_bin), LOWER(${column})) > 0`;

export const timeCondition = ({ from, to }: JobConditions) =>
  allOf(from !== undefined && sql`lane_at >= ${new Date(from)}`, to !== undefined && sql`lane_at < ${new Date(to)}`);

function meets(filter: JobConditions): Sql {
  const equals = (column: Sql, value?: string) => value !== undefined && sql`${column} = ${value}`;
  return allOf(
    filter.status && sql`j.status IN (${filter.status})`,
    equals(sql`j.task`, filter.task),
    equals(sql`j.schedule`, filter.schedule),
    equals(sql`j.unique_key`, filter.key),
    equals(sql`j.concurrency_key`, filter.concurrencyKey),
    filter.error !== undefined && holdsText(sql`j.error`, filter.error),
    filter.lastId !== undefined && sql`j.id <= ${idOf(filter.lastId)}`,
    filter.notCancelling && sql`NOT (j.status = 'running' AND j.cancel_requested)`,
    timeCondition(filter),
  );
}

/** Those of these jobs that meet the filter now. */
export async function matchingIds(db: Session, ids: readonly RowId[], filter: JobConditions): Promise<Set<string>> {
  if (ids.length === 0) return new Set();
  const rows = await db.rows<{ id: RowId }>(
    sql`SELECT id FROM ${db.tables.jobs} j FORCE INDEX (PRIMARY) WHERE ${idIn(ids)} AND ${meets(filter)}`,
  );
  return new Set(rows.map(({ id }) => String(id)));
}

/** The same, as rows in the order of `ids`. It reads no payload or result. */
export async function readJobRows(db: Session, ids: readonly RowId[], filter: JobConditions): Promise<JobRow[]> {
  if (ids.length === 0) return [];
  const rows = await db.rows<JobRow>(sql`
    SELECT ${jobColumns(SHORT_ERROR)} FROM ${jobsWithServers(db)} WHERE ${idIn(ids, 'j.id')} AND ${meets(filter)}`);
  const byId = new Map(rows.map((row) => [String(row.id), row]));
  return [...new Set(ids.map(String))].flatMap((id) => byId.get(id) ?? []);
}

export interface EndRow {
  id: RowId;
  status: JobStatus;
  error: string | null;
  result: string | null;
}

/** How these jobs stand, with the result or the error of those that have finished. */
export function readEnds(db: Session, ids: readonly RowId[]): Promise<EndRow[]> {
  return db.rows(sql`
    SELECT id, status, IF(status = 'done', result, NULL) AS result,
      IF(status IN ('failed', 'cancelled', 'skipped'), error, NULL) AS error
    FROM ${db.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(ids)}`);
}
