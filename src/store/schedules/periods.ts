// The jobs and skipped rows of schedules, each with its row in the keys table.
import { PRIORITY, type OpenJob } from '../../model/overlap.ts';
import type { PeriodPlan } from '../../model/periods.ts';
import type { PeriodRange } from '../../model/ranges.ts';
import { PERIOD_KEY_PREFIX, tryRule } from '../../model/schedule.ts';
import { UNFINISHED } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { idIn, idOf, idsOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { NOW, raw, sql } from '../database/sql.ts';
import { deleteBy } from '../database/statements.ts';
import { insertJobs, type NewJob } from '../jobs/insert.ts';
import { writerOf } from '../jobs/writer.ts';
import { alreadyRunOf, dateOrNull, updateSchedules, type ScheduleRow } from './rows.ts';

const KEYS_PER_STATEMENT = 5000;

/** A period's key. A skipped row's and a triggered job's go on after a space, so keys sort by time. */
export const keyOfPeriod = (ms: number) => new Date(ms).toISOString();
export const periodOfKey = (key: string) => Date.parse(key.split(' ')[0]!);
export const MANUAL_KEY = '% manual%';

const concurrencyKeyOf = (name: string, inTurn: boolean) => (inTurn ? PERIOD_KEY_PREFIX + name : undefined);

/** By default an extra job. `periods` is set, which release 0.1 did only for skipped rows. */
export function periodJob(
  { name, task, payload, validated, rule }: ScheduleRow,
  period: number,
  inTurn: boolean,
): NewJob {
  return {
    task,
    payload,
    validated: validated === 1,
    schedule: name,
    period,
    periods: 1,
    runAt: period,
    priority: PRIORITY.extra,
    concurrencyKey: concurrencyKeyOf(name, inTurn),
    group: tryRule(rule)?.rule.group,
  };
}

export function skippedRow({ name, task }: ScheduleRow, { first, last, count }: PeriodRange, error: string): NewJob {
  const periods = { period: first, lastPeriod: last, periods: count };
  return { task, payload: null, schedule: name, status: 'skipped', error, runAt: first, ...periods };
}

/**
 * Inserts jobs of locked schedules, each with its row in the keys table. That table's primary key is what makes a
 * period's job unique. A skipped row and a manual run have keys of their own, which leave the period free.
 */
export async function insertPeriods(tx: Transaction, jobs: NewJob[], manual = false): Promise<string[]> {
  const ids = await insertJobs(writerOf(tx), jobs);
  const keys = jobs.map((job, index) => {
    const suffix = manual ? ` manual ${ids[index]}` : job.status === 'skipped' ? ` skipped ${ids[index]}` : '';
    return sql`('period', ${job.schedule}, ${keyOfPeriod(job.period!) + suffix}, ${idOf(ids[index]!)})`;
  });
  for (const rows of batches(keys, KEYS_PER_STATEMENT, ({ text }) => text.length)) {
    tx.later(sql`INSERT /* tickrow:period-keys */ INTO ${tx.tables.keys} (kind, scope, name, job_id) VALUES ${rows}`);
  }
  return ids;
}

export function deleteKeys(tx: Transaction, schedule: string, keys: string[]): void {
  for (const names of batches(keys, KEYS_PER_STATEMENT)) {
    tx.later(deleteBy(tx.tables.keys, 'PRIMARY', sql`kind = 'period' AND scope = ${schedule} AND name IN (${names})`));
  }
}

/** Deletes locked skipped rows, and puts nothing on record: their periods are getting another outcome. */
export function deleteSkippedRows(tx: Transaction, schedule: string, rows: { id: string; key: string }[]): void {
  for (const batch of batches(rows, KEYS_PER_STATEMENT)) {
    tx.later(deleteBy(tx.tables.jobs, 'PRIMARY', idIn(idsOf(batch))));
  }
  const keys = rows.map(({ key }) => key);
  deleteKeys(tx, schedule, keys);
}

/** Brings the task, payload and key of locked jobs that are about to be retried up to date. */
export function redefineJobs(tx: Transaction, schedule: ScheduleRow, ids: string[], inTurn: boolean): void {
  const { name, task, payload, validated, rule } = schedule;
  // Its retry keeps its steps, which were run with its own task and payload.
  const resumes = sql`has_steps AND status <> 'done'`;
  tx.later(sql`
    UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY)
    SET task = IF(${resumes}, task, ${task}), payload = IF(${resumes}, payload, ${payload}),
      validated = IF(${resumes}, validated, ${validated}), \`group\` = ${tryRule(rule)?.rule.group},
      concurrency_key = ${concurrencyKeyOf(name, inTurn)}
    WHERE ${idIn(ids)}`);
}

export interface Firing {
  schedule: ScheduleRow;
  plan: PeriodPlan;
  /** One for each period that the plan runs. */
  jobs: NewJob[];
  /** Its unfinished jobs so far. */
  open: OpenJob[];
  /** The job that held up its latest period, if one did. */
  blockedBy?: string;
}

/** Writes the rows of each plan, and advances each schedule's cursor past them. The schedules must be locked. */
export async function writeFirings(tx: Transaction, firings: Firing[]): Promise<void> {
  const rows = firings.map(({ schedule, plan, jobs }) => [
    ...plan.skipped.map((skip) => skippedRow(schedule, skip, skip.reason)),
    ...jobs,
  ]);
  const ids = await insertPeriods(tx, rows.flat());
  let end = 0;
  const cursors = firings.map((firing, index) => {
    end += rows[index]!.length;
    return { ...firing, name: firing.schedule.name, made: ids.slice(end - firing.jobs.length, end) };
  });
  updateSchedules(tx, cursors, ({ schedule, plan, open, made, blockedBy }) => {
    const first = plan.skipped[0]?.first ?? plan.run[0] ?? Infinity;
    const last = Math.max(plan.last ?? -Infinity, schedule.lastPeriod?.getTime() ?? -Infinity);
    const stillAhead = alreadyRunOf(schedule).some((range) => range.last > (plan.last ?? -Infinity));
    const stillBlocked = blockedBy === String(schedule.blockedBy);
    return {
      next_at: dateOrNull(plan.nextAt),
      first_period: first < schedule.since.getTime() ? new Date(first) : raw('first_period'),
      last_period: Number.isFinite(last) ? new Date(last) : null,
      carried_period: plan.last === undefined ? raw('carried_period') : plan.last < last ? new Date(plan.last) : null,
      already_run: stillAhead ? raw('already_run') : null,
      open_jobs: [...idsOf(open), ...(plan.inTurn ? made : [])].join() || null,
      blocked_by: blockedBy === undefined ? null : idOf(blockedBy),
      blocked_periods: stillBlocked ? raw('blocked_periods + 1') : Number(blockedBy !== undefined),
      blocked_since: stillBlocked ? raw('blocked_since') : blockedBy === undefined ? null : NOW,
    };
  });
}

/** The latest rows under this name up to `until`, newest first, perhaps from a schedule that has since been removed. */
export async function readLatestRows(tx: Transaction, name: string, until?: number) {
  const { keys, jobs } = tx.tables;
  const rows = await tx.rows<{ name: string; id: RowId; unfinished: number | null }>(sql`
    SELECT name, job_id AS id, (SELECT status IN (${UNFINISHED}) FROM ${jobs} WHERE ${jobs}.id = job_id) AS unfinished
    FROM ${keys} FORCE INDEX (PRIMARY)
    WHERE kind = 'period' AND scope = ${name} AND ${until === undefined || sql`name < ${keyOfPeriod(until + 1)}`}
    ORDER BY name DESC LIMIT 100`);
  return rows.map((row) => ({ id: String(row.id), period: periodOfKey(row.name), unfinished: row.unfinished === 1 }));
}
