import { LRUCache } from 'lru-cache';
import { createCalendar, type Calendar } from '../model/calendar/calendar.ts';
import { PERIOD_LANE } from '../model/lane.ts';
import { planPeriods, SKIP_REASONS } from '../model/periods.ts';
import type { ScheduleRule } from '../model/schedule.ts';
import type { Context } from '../store/context.ts';
import type { Transaction } from '../store/database/session.ts';
import { readOpenJobs } from '../store/schedules/open-jobs.ts';
import { writeFirings, type Firing } from '../store/schedules/periods.ts';
import type { ScheduleRow } from '../store/schedules/rows.ts';

/** One transaction stops taking further schedules once it has this many jobs, or characters of payload, to insert. */
const MOST_JOBS = 5000;
const MOST_CHARACTERS = 16 << 20;

const rules = new LRUCache<string, { rule: ScheduleRule; calendar: Calendar }>({
  max: 2000,
  memoMethod(text) {
    const rule = JSON.parse(text) as ScheduleRule;
    return { rule, calendar: createCalendar(rule) };
  },
});

export const readRule = (schedule: ScheduleRow) => rules.memo(schedule.rule);

interface FireOptions {
  /** No server declares them, so their periods are only recorded. */
  orphaned?: boolean;
  onUnreadable?: (name: string, error: unknown) => void;
}

/** Accounts for the due periods of locked schedules, and advances their cursors, in the caller's transaction. */
export async function fire(
  tx: Transaction,
  schedules: ScheduleRow[],
  now: number,
  { orphaned, onUnreadable }: FireOptions = {},
) {
  const due = schedules.filter(({ nextAt }) => nextAt !== null && !(nextAt.getTime() > now));
  const unfinished = await readOpenJobs(tx, due);
  const firings: Firing[] = [];
  let [jobs, characters] = [0, 0];
  for (const [index, schedule] of due.entries()) {
    if (jobs >= MOST_JOBS || characters >= MOST_CHARACTERS) break;
    const open = unfinished[index]!;
    try {
      const plan = planPeriods({
        ...readRule(schedule),
        halted: schedule.paused ? 'paused' : orphaned ? 'orphaned' : undefined,
        unfinished: open.length,
        // A cursor that was set back by hand would meet its periods' keys, and fail every schedule's transaction.
        nextAt: Math.max(schedule.nextAt!.getTime(), (schedule.lastPeriod?.getTime() ?? -Infinity) + 1),
        now,
      });
      firings.push({ schedule, plan, open });
      jobs += plan.run.length;
      characters += plan.run.length * (schedule.payload?.length ?? 0);
    } catch (error) {
      onUnreadable?.(schedule.name, error);
    }
  }
  await writeFirings(tx, firings);
  return firings;
}

/** For once the transaction has committed. */
export function announceFirings({ signals, events, log }: Context, firings: Firing[]): void {
  for (const { schedule, plan } of firings) {
    const { name, task } = schedule;
    if (plan.run.length) signals.added(task, PERIOD_LANE, true);
    for (const { first, last, count, reason } of plan.skipped) {
      const skip = { schedule: name, task, first: new Date(first), last: new Date(last), count, reason };
      if (reason !== SKIP_REASONS.paused) log.warn(skip, 'A schedule skipped periods');
      events.emit('skipped', skip);
    }
  }
}
