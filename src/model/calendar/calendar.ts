import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { LONGEST_DURATION, positiveDuration } from '../duration.ts';
import { TickrowError } from '../errors.ts';
import { LAST_INSTANT } from '../instant.ts';
import { validate } from '../validate.ts';
import type { Dialect } from './day-fields.ts';
import type { Exception } from './exception.ts';
import { createExclusions } from './exclusions.ts';
import { readExpression } from './expression.ts';
import { calendarOptions } from './options.ts';
import { clockTicks, intervalTicks } from './ticks.ts';
import { Walk, type Plan } from './walk.ts';
import { zoneNamed } from './zone.ts';

export type { Dialect, Exception };
export { calendarOptions, type CalendarOptions } from './options.ts';

/** When a schedule is due: `cron` or `every`, with what `calendarOptions` gave. Times are milliseconds. */
export interface CalendarRule {
  cron?: string;
  every?: number;
  timezone: string;
  dialect?: Dialect;
  except?: Exception[];
  startAt?: number;
  endAt?: number;
}

/** The periods of one rule, as milliseconds since 1970. */
export interface Calendar {
  /** The first period strictly after `after`, or null if the 100 years from then (or from `startAt`) hold none. */
  next(after: number): number | null;
  /** The periods in [from, to], at most 100 years: how many there are, and the latest `keep`, oldest first. */
  between(from: number, to: number, keep: number): { count: number; latest: number[] };
}

const ruleSchema = z.object({ cron: z.string().optional(), every: positiveDuration.optional(), ...calendarOptions });

// Schedules that differ only in their bounds share an entry. The key's length stands in for the entry's size.
const plans = new LRUCache<string, Plan, CalendarRule>({
  max: 10_000,
  maxSize: 2_000_000,
  sizeCalculation: (_plan, key) => key.length,
  memoMethod: (_key, _stale, { context }) => createPlan(context),
});

/** Reads a rule. Throws `INVALID_CRON` or `INVALID_ARGUMENT`, naming the field or the cause. */
export function createCalendar(rule: CalendarRule): Calendar {
  const { cron, every, timezone, dialect, except, startAt = 0, endAt = LAST_INSTANT } = rule;
  if (!(startAt <= endAt)) throw new TickrowError('INVALID_ARGUMENT', 'endAt: must not be before startAt');
  const phase = every && startAt % every;
  const plan = plans.memo(JSON.stringify({ cron, every, phase, timezone, dialect, except }), { context: rule });

  return {
    next(after) {
      const from = Math.max(Math.floor(after) + 1, startAt);
      const walk = new Walk(plan, from, Math.min(from + LONGEST_DURATION, endAt));
      for (const day of walk.days()) {
        const [run] = walk.runsOn(day);
        if (run) return run.origin + plan.ticks.timeOf(run.first);
      }
      return null;
    },
    between: (from, to, keep) =>
      between(plan, Math.max(Math.ceil(from), startAt), Math.min(Math.floor(to), endAt), keep),
  };
}

function createPlan(rule: CalendarRule): Plan {
  const { cron, every, timezone, dialect, except = [], startAt = 0 } = validate(ruleSchema, rule, 'schedule');
  if ((cron === undefined) === (every === undefined)) {
    throw new TickrowError('INVALID_ARGUMENT', 'a schedule needs either cron or every, and not both');
  }
  const expression = cron === undefined ? undefined : readExpression(cron, dialect);
  return {
    expression,
    ticks: expression ? clockTicks(expression) : intervalTicks(every!, startAt),
    exclusions: createExclusions(except, dialect),
    zone: zoneNamed(timezone),
  };
}

function between(plan: Plan, from: number, to: number, keep: number) {
  if (to - from > LONGEST_DURATION) {
    throw new TickrowError('INVALID_ARGUMENT', 'a range of periods must span at most 100 years');
  }
  const walk = new Walk(plan, from, to);
  const days = [...walk.days()];
  const latest: number[] = [];
  let count = 0;
  for (const day of days.reverse()) {
    for (const { origin, first, end } of walk.runsOn(day).reverse()) {
      count += end - first;
      for (let tick = end - 1; tick >= first && latest.length < keep; tick--)
        latest.push(origin + plan.ticks.timeOf(tick));
    }
  }
  return { count, latest: latest.reverse() };
}
