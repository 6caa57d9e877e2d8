import type { PeriodPlan } from '../../model/periods.ts';
import { PERIOD_KEY_PREFIX } from '../../model/schedule.ts';
import { UNFINISHED, type JobStatus } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { idOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { raw, sql, type Value } from '../database/sql.ts';
import { byRow, ROWS_PER_CASE } from '../database/statements.ts';
import { insertJobs, type NewJob } from '../jobs/insert.ts';
import { writerOf } from '../jobs/writer.ts';
import type { ScheduleRow } from './rows.ts';

const iso = (ms: number) => new Date(ms).toISOString();

export function periodJob({ name, task, payload }: ScheduleRow, period: number, inTurn: boolean): NewJob {
  return {
    task,
    payload,
    schedule: name,
    period,
    runAt: period,
    concurrencyKey: inTurn ? PERIOD_KEY_PREFIX + name : undefined,
  };
}

/**
 * Inserts jobs of locked schedules, each with its row in the keys table. That table's primary key is what makes a
 * period's job unique. A skipped row and a manual run have keys of their own, which leave the period free.
 */
export async function insertPeriods(tx: Transaction, jobs: NewJob[], manual = false): Promise<string[]> {
  const ids = await insertJobs(writerOf(tx), jobs);
  const keys = jobs.map((job, index) => {
    const suffix = manual ? ` manual ${ids[index]}` : job.status === 'skipped' ? ` skipped ${ids[index]}` : '';
    return sql`('period', ${job.schedule}, ${iso(job.period!) + suffix}, ${idOf(ids[index]!)})`;
  });
  for (const rows of batches(keys, 5000)) {
    tx.later(sql`INSERT INTO ${tx.tables.keys} (kind, scope, name, job_id) VALUES ${rows}`);
  }
  return ids;
}

export interface Firing {
  schedule: ScheduleRow;
  plan: PeriodPlan;
  /** Its unfinished jobs so far. */
  open: string[];
}

/** Writes the rows of each plan, and advances each schedule's cursor past them. The schedules must be locked. */
export async function writeFirings(tx: Transaction, firings: Firing[]): Promise<void> {
  const jobs = firings.map(({ schedule, plan, open }): NewJob[] => [
    ...plan.skipped.map(({ first, last, count, reason }): NewJob => ({
      ...periodJob(schedule, first, false),
      payload: null,
      status: 'skipped',
      error: reason,
      lastPeriod: last,
      periods: count,
    })),
    ...plan.run.map((period, index) => ({
      ...periodJob(schedule, period, plan.inTurn),
      unopposed: index + open.length === 0,
    })),
  ]);
  const ids = await insertPeriods(tx, jobs.flat());

  let end = 0;
  const cursors = firings.map(({ schedule, plan, open }, index) => {
    end += jobs[index]!.length;
    return {
      name: schedule.name,
      plan,
      open: [...open, ...(plan.inTurn ? ids.slice(end - plan.run.length, end) : [])],
    };
  });
  for (const batch of batches(cursors, ROWS_PER_CASE, ({ open }) => open.length * 10)) {
    const each = (valueOf: (cursor: (typeof batch)[number]) => Value) =>
      byRow(batch, 'name', ({ name }) => name, valueOf);
    tx.later(sql`
      UPDATE ${tx.tables.schedules} FORCE INDEX (PRIMARY)
      SET next_at = ${each(({ plan }) => (plan.nextAt === null ? null : new Date(plan.nextAt)))},
        last_period = ${each(({ plan }) => (plan.last === undefined ? raw('last_period') : new Date(plan.last)))},
        open_jobs = ${each(({ open }) => open.join() || null)}
      WHERE name IN (${batch.map(({ name }) => name)})`);
  }
}

/** The latest rows under this name, newest first, perhaps from a schedule that has since been removed. */
export async function latestRecorded(tx: Transaction, name: string) {
  const { keys, jobs } = tx.tables;
  const rows = await tx.rows<{ name: string; id: RowId; unfinished: number | null }>(sql`
    SELECT name, job_id AS id, (SELECT status IN (${UNFINISHED}) FROM ${jobs} WHERE ${jobs}.id = job_id) AS unfinished
    FROM ${keys} FORCE INDEX (PRIMARY) WHERE kind = 'period' AND scope = ${name} ORDER BY name DESC LIMIT 100`);
  return rows.map((row) => ({
    id: String(row.id),
    period: Date.parse(row.name.split(' ')[0]!),
    unfinished: row.unfinished === 1,
  }));
}

/** The job of each of these periods that has one. A key whose job was deleted by hand is dropped. */
export async function readPeriodJobs(tx: Transaction, name: string, periods: number[]) {
  const { keys, jobs } = tx.tables;
  const rows = await tx.rows<{ name: string; id: RowId; status: JobStatus | null }>(sql`
    SELECT name, job_id AS id, status FROM ${keys} LEFT JOIN ${jobs} ON id = job_id
    WHERE kind = 'period' AND scope = ${name} AND name IN (${periods.map(iso)})`);
  const stale = rows.filter((row) => row.status === null).map((row) => row.name);
  if (stale.length) tx.later(sql`DELETE FROM ${keys} WHERE kind = 'period' AND scope = ${name} AND name IN (${stale})`);
  return new Map(
    rows.flatMap(({ name, id, status }) => (status ? [[Date.parse(name), { id: String(id), status }] as const] : [])),
  );
}
