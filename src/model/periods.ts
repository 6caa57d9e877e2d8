import type { Calendar } from './calendar/calendar.ts';
import { LONGEST_DURATION, MINUTE } from './duration.ts';
import type { ScheduleRule } from './schedule.ts';

const MISSED_AFTER = MINUTE;
const MOST_CAUGHT_UP = 1000;

export const SKIP_REASONS = {
  missed: 'Missed: no server fired it in time',
  paused: 'The schedule was paused',
  orphaned: 'Orphaned: no live server declared the schedule',
  overlap: 'Overlap: an earlier job of the schedule was unfinished',
};

export interface Skip {
  first: number;
  last: number;
  count: number;
  reason: string;
}

/** What becomes of each period that is due. Times are milliseconds since 1970. */
export interface PeriodPlan {
  /** Oldest first. */
  run: number[];
  /** Whether they must not run beside each other, or beside the schedule's other jobs. */
  inTurn: boolean;
  skipped: Skip[];
  /** The latest period that was due, if any was. */
  last?: number;
  nextAt: number | null;
}

interface Situation {
  calendar: Calendar;
  rule: Pick<ScheduleRule, 'missed' | 'overlap'>;
  /** Why none of them may run, if so. */
  halted?: 'paused' | 'orphaned';
  /** How many of the schedule's jobs are unfinished. */
  unfinished: number;
  nextAt: number;
  now: number;
}

/** Accounts for every period from `nextAt` to `now`: each is either run or skipped. */
export function planPeriods({ calendar, rule, halted, unfinished, nextAt, now }: Situation): PeriodPlan {
  const from = Math.max(nextAt, now - LONGEST_DURATION);
  const { count, latest } = calendar.between(from, now, rule.missed === 'all' ? MOST_CAUGHT_UP + 1 : 2);
  const last = latest.at(-1);
  const following = calendar.next(Math.max(now, nextAt - 1));
  const plan: PeriodPlan = { run: [], inTurn: rule.overlap !== 'allow', skipped: [], last, nextAt: following };
  if (last === undefined) return plan;

  const onTime = now - last <= MISSED_AFTER;
  const wanted = halted ? 0 : { once: 1, skip: Number(onTime), all: Math.min(count, MOST_CAUGHT_UP) }[rule.missed];
  if (wanted < count) {
    const reason = SKIP_REASONS[halted ?? 'missed'];
    const first = count === 1 ? last : calendar.next(from - 1)!;
    plan.skipped.push({ first, last: latest.at(-1 - wanted)!, count: count - wanted, reason });
  }
  if (wanted === 0) return plan;

  // Whoever asks for every missed period would not have them dropped for the sake of one that was cut short.
  const catchingUp = rule.missed === 'all' && (count > 1 || !onTime);
  if (!catchingUp && unfinished >= { skip: 1, wait: 2, allow: Infinity }[rule.overlap]) {
    plan.skipped.push({ first: last, last, count: 1, reason: SKIP_REASONS.overlap });
    return plan;
  }
  return { ...plan, run: latest.slice(-wanted), inTurn: plan.inTurn || catchingUp };
}
