import { FINISHED, type JobStatus } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { join, sql, type Sql } from '../database/sql.ts';
import { byQueueIndex } from './queue-index.ts';

const IDS_PER_READ = 5000;

/** Times are milliseconds. */
export interface JobConditions {
  status?: readonly JobStatus[];
  task?: string;
  schedule?: string;
  key?: string;
  concurrencyKey?: string;
  group?: string;
  suspended?: boolean;
  dependencyOf?: string;
  childOf?: string;
  /** A step of the job `childOf`. */
  step?: string;
  error?: string;
  from?: number;
  to?: number;
  /** Leaves out the jobs that were made after this one. */
  lastId?: RowId;
  /** Leaves out the running jobs that have been asked to stop. */
  notCancelling?: boolean;
  /** Leaves out the waiting jobs, but for those with a step in its backoff. */
  waitingOnlyInBackoff?: boolean;
  /** Other jobs depend on it, or one of its steps has had to wait. */
  linked?: true;
  /** It has a step of this name. */
  hasStep?: string;
  /** Its `changedAt` is not after this. */
  unchangedSince?: number;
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
  group: string | null;
  schedule: string | null;
  timezone: string | null;
  period: Date | null;
  lastPeriod: Date | null;
  periods: RowId | null;
  cancelRequested: number;
  suspended: number;
}

export const SHORT_ERROR = sql`LEFT(j.error, 500)`;
export const STARTED_AT = sql`IF(j.server_id = 0, NULL, j.claimed_at)`;

/** The columns of a `JobRow`, from `jobsWithServers`. */
export const jobColumns = (error: Sql) => sql`
  j.id, j.task, j.status, ${error} AS error, j.attempt, j.priority, j.progress, j.run_at AS runAt,
  j.created_at AS createdAt, j.changed_at AS changedAt, ${STARTED_AT} AS startedAt, s.name AS server,
  j.unique_key AS uniqueKey, j.concurrency_key AS concurrencyKey, j.schedule, j.period, j.last_period AS lastPeriod,
  j.periods, j.cancel_requested AS cancelRequested, j.suspended, j.group,
  IF(JSON_VALID(z.rule), JSON_UNQUOTE(JSON_EXTRACT(z.rule, '$.timezone')), NULL) AS timezone`;

export const jobsWithServers = ({ tables }: Session) =>
  sql`${tables.jobs} j FORCE INDEX (PRIMARY) LEFT JOIN ${tables.servers} s ON s.id = j.server_id
    LEFT JOIN ${tables.schedules} z ON z.name = j.schedule`;

/** Joins the conditions that are there. */
export const allOf = (...conditions: (Sql | false | undefined)[]) =>
  join([sql`TRUE`, ...conditions.filter((condition) => condition !== false && condition !== undefined)], ' AND ');

/** In any letter case. Unlike LIKE, it gives no character a special meaning. */
export const holdsText = (column: Sql, text: string) =>
  sql`LOCATE(LOWER(${text} COLLATE utf8mb4_bin), LOWER(${column})) > 0`;

export const timeCondition = ({ from, to }: JobConditions) =>
  allOf(from !== undefined && sql`lane_at >= ${new Date(from)}`, to !== undefined && sql`lane_at < ${new Date(to)}`);

function meets({ tables }: Session, filter: JobConditions): Sql {
  const { suspended, dependencyOf, childOf, step } = filter;
  // A scalar subquery, which the optimizer cannot turn into a scan of all the other job's edges.
  const stepUnder = (id: string) =>
    sql`(SELECT step FROM ${tables.dependencies} FORCE INDEX (PRIMARY) WHERE parent_id = j.id AND child_id = ${idOf(id)})`;
  const ofStep = (id: string) =>
    step === undefined
      ? sql`> 0`
      : sql`= (SELECT number FROM ${tables.steps} WHERE job_id = ${idOf(id)} AND name = ${step})`;
  const anyStep = (where: Sql) => sql`(SELECT 1 FROM ${tables.steps} s WHERE job_id = j.id AND ${where} LIMIT 1)`;
  const equals = (column: Sql, value?: string) => value !== undefined && sql`${column} = ${value}`;
  return allOf(
    filter.status && sql`j.status IN (${filter.status})`,
    equals(sql`j.task`, filter.task),
    equals(sql`j.schedule`, filter.schedule),
    equals(sql`j.unique_key`, filter.key),
    equals(sql`j.concurrency_key`, filter.concurrencyKey),
    equals(sql`j.group`, filter.group),
    suspended !== undefined && sql`(j.status = 'waiting' AND j.suspended) = ${suspended}`,
    dependencyOf !== undefined && sql`${stepUnder(dependencyOf)} = 0`,
    childOf !== undefined && sql`${stepUnder(childOf)} ${ofStep(childOf)}`,
    filter.error !== undefined && holdsText(sql`j.error`, filter.error),
    filter.lastId !== undefined && sql`j.id <= ${idOf(filter.lastId)}`,
    filter.notCancelling && sql`NOT (j.status = 'running' AND j.cancel_requested)`,
    filter.waitingOnlyInBackoff &&
      sql`(j.status <> 'waiting' OR j.suspended AND ${anyStep(sql`s.status = 'retrying'`)})`,
    filter.linked && sql`(j.children OR j.has_waits)`,
    filter.hasStep !== undefined && anyStep(sql`s.name = ${filter.hasStep}`),
    filter.unchangedSince !== undefined && sql`j.changed_at <= ${new Date(filter.unchangedSince)}`,
    timeCondition(filter),
  );
}

/** Those of these jobs that meet the filter now, each with its status. */
export async function matchingJobs(db: Session, ids: readonly RowId[], filter: JobConditions) {
  const statuses = new Map<string, JobStatus>();
  for (const part of batches(ids, IDS_PER_READ)) {
    const rows = await db.rows<{ id: RowId; status: JobStatus }>(
      sql`SELECT id, status FROM ${db.tables.jobs} j FORCE INDEX (PRIMARY) WHERE ${idIn(part)} AND ${meets(db, filter)}`,
    );
    for (const { id, status } of rows) statuses.set(String(id), status);
  }
  return statuses;
}

/** The same, as rows in the order of `ids`. It reads no payload or result. */
export async function readJobRows(db: Session, ids: readonly RowId[], filter: JobConditions): Promise<JobRow[]> {
  if (ids.length === 0) return [];
  const rows = await db.rows<JobRow>(sql`
    SELECT ${jobColumns(SHORT_ERROR)} FROM ${jobsWithServers(db)} WHERE ${idIn(ids, 'j.id')} AND ${meets(db, filter)}`);
  const byId = new Map(rows.map((row) => [String(row.id), row]));
  return [...new Set(ids.map(String))].flatMap((id) => byId.get(id) ?? []);
}

/** Counts up to `most` jobs of one status by the filter's task and times, which the index holds, and `notCancelling`. */
export async function countByIndex(db: Session, status: JobStatus, filter: JobConditions, most: number) {
  const where = allOf(
    sql`status = ${status}`,
    filter.task !== undefined && sql`task = ${filter.task}`,
    status === 'running' && filter.notCancelling && sql`NOT cancel_requested`,
    timeCondition(filter),
  );
  const [row] = await db.rows<{ count: number }>(sql`
    SELECT COUNT(*) AS count FROM (
      SELECT 1 FROM ${byQueueIndex(db)} WHERE ${where} LIMIT ${most}) t`);
  return row!.count;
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
      IF(status IN (${FINISHED}), error, NULL) AS error
    FROM ${db.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(ids)}`);
}
