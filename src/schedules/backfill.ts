import { TickrowError } from '../model/errors.ts';
import { batches } from '../runtime/batches.ts';
import { readNow } from '../store/clock.ts';
import { idsOf } from '../store/database/ids.ts';
import type { Transaction } from '../store/database/session.ts';
import { retry } from '../store/jobs/retry.ts';
import { addOpenJobs } from '../store/schedules/open-jobs.ts';
import { insertPeriods, periodJob, readPeriodJobs } from '../store/schedules/periods.ts';
import type { ScheduleRow } from '../store/schedules/rows.ts';
import { readRule } from './fire.ts';

const MOST_PERIODS = 10_000;
const MOST_CHARACTERS = 64 << 20;

export interface Backfilled {
  /** How many periods the range holds. */
  periods: number;
  /** The jobs that were made or retried, oldest period first. The other periods are done or under way. */
  ids: string[];
}

/** Runs the past periods of a locked schedule that have no successful run on record. */
export async function backfill(tx: Transaction, schedule: ScheduleRow, from: number, to: number): Promise<Backfilled> {
  const { rule, calendar } = readRule(schedule);
  // Periods from the cursor on are the tick's.
  const until = Math.min(to, await readNow(tx), (schedule.nextAt?.getTime() ?? Infinity) - 1);
  const { count, latest: periods } = calendar.between(from, until, MOST_PERIODS);
  if (count > MOST_PERIODS || count * (schedule.payload?.length ?? 0) > MOST_CHARACTERS) {
    throw new TickrowError(
      'TOO_LARGE',
      `backfill: the range holds ${count} periods. One call takes at most 10,000, and 64 MiB of payloads`,
    );
  }

  const known = await readPeriodJobs(tx, schedule.name, periods);
  const missing = periods.filter((period) => !known.has(period));
  const made = await insertPeriods(
    tx,
    missing.map((period) => periodJob(schedule, period, rule.overlap !== 'allow')),
  );
  if (made.length) addOpenJobs(tx, schedule.name, made);

  const unsuccessful = [...known.values()].filter(({ status }) => status === 'failed' || status === 'cancelled');
  const retried = new Set<string>();
  for (const batch of batches(idsOf(unsuccessful), 1000)) {
    const { changed } = await retry(tx, batch);
    for (const id of changed) retried.add(id);
  }
  let next = 0;
  const ids = periods.flatMap((period) => {
    const id = known.get(period)?.id;
    return id === undefined ? made[next++]! : retried.has(id) ? id : [];
  });
  return { periods: count, ids };
}
