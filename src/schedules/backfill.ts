import type { Calendar } from '../model/calendar/calendar.ts';
import { TickrowError } from '../model/errors.ts';
import { calendarOf, isUnsuccessful, joinOutcomes, type PeriodOutcome } from '../model/period-record.ts';
import { instantRange, subtract, type Range } from '../model/ranges.ts';
import { readRule } from '../model/schedule.ts';
import { isFinished } from '../model/status.ts';
import { counted } from '../model/text.ts';
import { batches } from '../runtime/batches.ts';
import { readNow } from '../store/clock.ts';
import { idsOf } from '../store/database/ids.ts';
import type { Transaction } from '../store/database/session.ts';
import { lockJobs } from '../store/jobs/change.ts';
import { retry } from '../store/jobs/retry.ts';
import { listOpenJobs, putLiveFirst, readOpenJobs } from '../store/schedules/open-jobs.ts';
import { deleteKeys, insertPeriods, periodJob, redefineJobs } from '../store/schedules/periods.ts';
import { lockPast, writeAccounted, writeRecords, type JobOutcome, type Past } from '../store/schedules/record.ts';
import { lockSchedule, type ScheduleRow } from '../store/schedules/rows.ts';
import { planRewinds } from '../store/workflows/rewind.ts';
import { calendarsOf, withdrawOutcomes } from './past.ts';

const MOST_PERIODS = 10_000;
const MOST_BYTES = 64 << 20;
const JOBS_PER_RETRY = 1000;

export interface BackfillOptions {
  /** Returns what it would run, and changes nothing. */
  dryRun?: boolean;
  /** Also runs the periods that have succeeded. */
  rerun?: boolean;
}

export interface Backfilled {
  /** How many past periods the range holds: those that run, and those that are left out. */
  periods: number;
  /** The periods that run, or in a dry run would, oldest first. */
  runs: Date[];
  /** The job of each, made or retried. None in a dry run. */
  ids: string[];
  /**
   * How many periods do not run, by reason. `unfinished` ones have a job that is waiting or running. `refused` ones
   * have a workflow that cannot simply resume: `jobs.retry` says why.
   */
  leftOut: { succeeded: number; unfinished: number; refused: number };
}

interface Plan {
  /** Oldest first. */
  runs: number[];
  /** Those of them that have succeeded before. */
  reruns: number[];
  jobs: Map<number, JobOutcome>;
  /** The parts of the range that no definition has accounted for. */
  earlier: Range[];
  /** The skipped rows and records that have periods in the range. */
  owing: Set<PeriodOutcome>;
}

/** Runs the past periods of a locked schedule that are on record as unsuccessful, or lie before all accounted time. */
export async function backfill(
  tx: Transaction,
  schedule: ScheduleRow,
  { from, to, dryRun, rerun = false }: { from: number; to: number } & BackfillOptions,
): Promise<Backfilled> {
  const { calendar } = readRule(schedule.rule);
  // Periods from the cursor on are the tick's.
  const range = { first: from, last: Math.min(to, await readNow(tx), (schedule.nextAt?.getTime() ?? Infinity) - 1) };
  if (range.last < from) return { periods: 0, runs: [], ids: [], leftOut: { succeeded: 0, unfinished: 0, refused: 0 } };

  const past = await lockPast(tx, schedule.name, range);
  const calendars = calendarsOf(calendar, past);
  const plan = planBackfill(past, range, { calendars, since: schedule.since.getTime(), rerun });
  const refused = await findRefused(tx, plan);
  const runs = plan.runs.filter((period) => !refused.has(period));
  if (runs.length > MOST_PERIODS) refuse(runs.length);
  if (runs.length * Buffer.byteLength(schedule.payload ?? '') > MOST_BYTES) refuse(runs.length);

  const ids = dryRun ? [] : await applyBackfill(tx, schedule, past, { ...plan, runs }, { range, calendars });
  const unfinished = past.jobs.filter(({ status }) => !isFinished(status)).length;
  const periods = Math.max(calendar.between(range.first, range.last, 0).count, plan.runs.length + unfinished);
  const leftOut = { succeeded: periods - plan.runs.length - unfinished, unfinished, refused: refused.size };
  return { periods, runs: runs.map((period) => new Date(period)), ids, leftOut };
}

function refuse(count: number): never {
  throw new TickrowError(
    'TOO_LARGE',
    `backfill: the range has at least ${counted(count, 'period')} to run. One call takes at most 10,000, and 64 MiB of payloads`,
  );
}

function planBackfill(
  { jobs: rows, records, accounted }: Past,
  range: Range,
  { calendars, since, rerun }: { calendars: Calendar[]; since: number; rerun: boolean },
): Plan {
  const jobs = new Map(rows.filter(({ status }) => status !== 'skipped').map((job) => [job.first, job]));
  function periodsOf(calendar: Calendar, { first, last }: Range): number[] {
    const most = MOST_PERIODS + jobs.size;
    const { count, latest } = calendar.between(Math.max(first, range.first), Math.min(last, range.last), most);
    return count > most ? refuse(count - jobs.size) : latest;
  }
  const periodsOfOutcome = (outcome: PeriodOutcome) =>
    outcome.count === 1 ? [outcome.first] : periodsOf(calendarOf(outcome, calendars), outcome);

  const earlier = subtract([range], [...accounted, { first: since, last: Infinity }]);
  const owed = new Set(earlier.flatMap((part) => periodsOf(calendars[0]!, part)));
  const owing = new Set<PeriodOutcome>();
  for (const outcome of [...rows, ...records].filter(isUnsuccessful)) {
    const periods = periodsOfOutcome(outcome);
    if (periods.length) owing.add(outcome);
    for (const period of periods) owed.add(period);
    if (owed.size > MOST_PERIODS + rows.length) refuse(owed.size - rows.length);
  }

  const successes = [...rows, ...records].filter(({ status }) => status === 'done');
  const succeeded = subtract([...owed].map(instantRange), subtract([range], successes));
  for (const { first, last } of succeeded) for (let period = first; period <= last; period++) owed.delete(period);

  const isFree = (period: number) => isFinished(jobs.get(period)?.status ?? 'skipped');
  const reruns = rerun ? periodsOf(calendars[0]!, range).filter((period) => !owed.has(period) && isFree(period)) : [];
  const runs = [...[...owed].filter(isFree), ...reruns].sort((a, b) => a - b);
  return { runs, reruns, jobs, earlier, owing };
}

/** The periods whose workflow a retry would refuse. Starting one over could repeat what it did not undo. */
async function findRefused(tx: Transaction, { runs, jobs }: Plan): Promise<Set<number>> {
  const periodOf = new Map(runs.flatMap((period) => (jobs.has(period) ? [[jobs.get(period)!.id, period]] : [])));
  const refused = new Set<number>();
  for (const ids of batches([...periodOf.keys()], JOBS_PER_RETRY)) {
    const { accepted } = await lockJobs(tx, ids, () => undefined);
    const unsuccessful = accepted.filter((job) => job.status !== 'done');
    for (const [{ id }, plan] of await planRewinds(tx, unsuccessful)) {
      if (typeof plan === 'string') refused.add(periodOf.get(String(id))!);
    }
  }
  return refused;
}

/** Returns the job of each period that runs. */
async function applyBackfill(
  tx: Transaction,
  schedule: ScheduleRow,
  past: Past,
  { runs, reruns, jobs, earlier, owing }: Plan,
  { range, calendars }: { range: Range; calendars: Calendar[] },
): Promise<string[]> {
  const { name } = schedule;
  const calendar = calendars[0]!;
  for (const part of earlier) {
    if (calendar.between(part.first, part.last, 0).count) writeAccounted(tx, name, part, schedule.rule);
  }
  const skipped = past.jobs.filter((row) => row.status === 'skipped' && owing.has(row));
  const records = past.records.filter((record) => owing.has(record));
  await withdrawOutcomes(tx, schedule, { skipped, records }, range, calendars);
  // Should a rerun be cancelled or fail, its period has still succeeded once. A retried job knows that by its history.
  const successes = reruns
    .filter((period) => !jobs.has(period))
    .map((period): PeriodOutcome => ({ ...instantRange(period), count: 1, status: 'done', error: null }));
  const known = past.records.filter(({ status }) => status === 'done');
  const unknown = successes.filter(({ first }) => !known.some((done) => done.first <= first && first <= done.last));
  writeRecords(tx, name, joinOutcomes(unknown, calendar));
  if (runs.length === 0) return [];

  const inTurn = readRule(schedule.rule).rule.overlap !== 'allow';
  const missing = runs.filter((period) => !jobs.has(period));
  deleteKeys(tx, name, past.staleKeys);
  const newJobs = missing.map((period) => periodJob(schedule, period, inTurn));
  const made = await insertPeriods(tx, newJobs);
  if (made.length) listOpenJobs(tx, name, made);
  for (const batch of batches(idsOf(runs.flatMap((period) => jobs.get(period) ?? [])), JOBS_PER_RETRY)) {
    redefineJobs(tx, schedule, batch, inTurn);
    const [refusal] = (await retry(tx, batch)).refused;
    if (refusal) {
      const remedy = 'Try again, or first retry or remove that job';
      throw new TickrowError(
        'CONFLICT',
        `backfill: a job in the range cannot be retried. ${refusal.message}. ${remedy}`,
      );
    }
  }
  if (inTurn) putLiveFirst(tx, (await readOpenJobs(tx, [(await lockSchedule(tx, name))!]))[0]!);

  let next = 0;
  return runs.map((period) => jobs.get(period)?.id ?? made[next++]!);
}
