import { createHash } from 'node:crypto';
import type { z } from 'zod';
import { calendarOptions, createCalendar, type CalendarOptions, type CalendarRule } from './calendar/calendar.ts';
import { choice } from './validate.ts';

export interface ScheduleOptions extends CalendarOptions {
  /**
   * For periods that are over 60 s late or overtaken by another: `'once'` (the default) runs the latest, `'all'` runs
   * up to 1,000 in turn, and `'skip'` runs none. The rest are recorded as skipped.
   */
  missed?: 'once' | 'all' | 'skip';
  /** While an earlier job is unfinished: `'skip'` the period (the default), let one `'wait'`, or `'allow'` both. */
  overlap?: 'skip' | 'wait' | 'allow';
}

/** With the schedule's name, the `concurrency_key` of jobs that must not overlap. They run one at a time. */
export const PERIOD_KEY_PREFIX = 'schedule:';

export const scheduleOptions = {
  ...calendarOptions,
  missed: choice(['once', 'all', 'skip']).default('once'),
  overlap: choice(['skip', 'wait', 'allow']).default('skip'),
};

/** What the `rule` column holds. Times and durations are milliseconds. */
export type ScheduleRule = CalendarRule & Required<Pick<ScheduleOptions, 'missed' | 'overlap'>>;

export interface ScheduleDefinition {
  name: string;
  task: string;
  rule: ScheduleRule;
  /** JSON. */
  payload: string | null;
  /** The same for the same definition, on every server. */
  digest: string;
}

type Given = z.output<z.ZodObject<typeof scheduleOptions>> & Pick<CalendarRule, 'cron' | 'every'>;

/** Throws if the rule cannot be read, or if its expression never comes due. */
export function defineSchedule(name: string, task: string, payload: string | null, given: Given): ScheduleDefinition {
  const { every, timezone, dialect, except, startAt, endAt, missed, overlap } = given;
  const cron = given.cron?.trim().replace(/\s+/g, ' ');
  const rule = { cron, every, timezone, dialect, except, startAt, endAt, missed, overlap };
  createCalendar(rule);
  const digest = createHash('sha256')
    .update(JSON.stringify([task, rule, payload]))
    .digest('hex');
  return { name, task, rule, payload, digest: digest.slice(0, 32) };
}
