import { DAY } from '../duration.ts';
import { TickrowError } from '../errors.ts';
import { quote } from '../text.ts';
import { dateOf, type WallDate } from './date.ts';
import {
  isMonthDay,
  isWeekday,
  readMonthDays,
  readWeekdays,
  type Dialect,
  type MonthDays,
  type Weekdays,
} from './day-fields.ts';
import { FIELDS, readField } from './field.ts';

/** A cron expression, read into the values that each field matches. */
export interface Expression {
  seconds: number[];
  minutes: number[];
  hours: number[];
  monthDays: MonthDays;
  months: number[];
  weekdays: Weekdays;
  /** Absent when every year matches. */
  years?: number[];
  /** One of the two day fields is enough, as in crontab. */
  eitherDay: boolean;
  /** It names times of day, rather than a rhythm. The two meet daylight saving differently. */
  fixedTime: boolean;
}

export const LONGEST_EXPRESSION = 1000;

const NICKNAMES = new Map([
  ['@yearly', '0 0 1 1 *'],
  ['@annually', '0 0 1 1 *'],
  ['@monthly', '0 0 1 * *'],
  ['@weekly', '0 0 * * 0'],
  ['@daily', '0 0 * * *'],
  ['@midnight', '0 0 * * *'],
  ['@hourly', '0 * * * *'],
]);
const FIELD_COUNTS: Record<Dialect, number[]> = { unix: [5, 6], spring: [6], quartz: [6, 7] };
// Between them, these years start on every weekday, as leap years and as common years.
const EVERY_KIND_OF_YEAR = Array.from({ length: 28 }, (_, index) => 2000 + index);

/** One spelling for expressions that differ only in letter case, spacing and the kind of dash. */
export const tidyExpression = (text: string): string =>
  text
    .trim()
    .toLowerCase()
    .replace(/\s+/g, ' ')
    .replace(/ ?, ?(?=\w)/g, ',')
    .replace(/\p{Pd}/gu, '-');

/** Reads an expression. Throws `INVALID_CRON`, naming the field or the cause, for one that is wrong or never fires. */
export function readExpression(text: string, dialect?: Dialect): Expression {
  try {
    if (text.length > LONGEST_EXPRESSION) fail(`it must be at most ${LONGEST_EXPRESSION} characters`);
    const tidy = tidyExpression(text);
    const expression = tidy.startsWith('@') ? readFields(expand(tidy), 'unix') : readFields(tidy, dialect);
    if (!everFires(expression)) fail('it never fires: no date has that day of month, month, day of week and year');
    return expression;
  } catch (error) {
    if (error instanceof TickrowError) fail(`cron expression ${quote(text)}: ${error.message}`);
    throw error;
  }
}

export function matchesDate(expression: Expression, date: WallDate): boolean {
  const { months, years, monthDays, weekdays, eitherDay } = expression;
  if (!months.includes(date.month) || (years && !years.includes(date.year))) return false;
  return eitherDay
    ? isWeekday(weekdays, date) || isMonthDay(monthDays, date)
    : isWeekday(weekdays, date) && isMonthDay(monthDays, date);
}

function fail(problem: string): never {
  throw new TickrowError('INVALID_CRON', problem);
}

const expand = (nickname: string) =>
  NICKNAMES.get(nickname) ??
  fail(`expected one of ${[...NICKNAMES.keys()].join(', ')}. For an interval, use the every option`);

function readFields(text: string, named: Dialect | undefined): Expression {
  const fields = text ? text.split(' ') : [];
  const count = fields.length;
  if (count < 5 || count > 7) {
    fail(
      `expected 5 fields (minute, hour, day of month, month, day of week), 6 (second first) or 7 (year last), not ${count}`,
    );
  }
  const dialect = named ?? (count === 5 ? 'unix' : count === 6 ? 'spring' : 'quartz');
  if (!FIELD_COUNTS[dialect].includes(count)) {
    fail(`the ${dialect} dialect has ${FIELD_COUNTS[dialect].join(' or ')} fields, not ${count}`);
  }
  const [second = '', minute = '', hour = '', day = '', month = '', weekday = '', year = '*'] =
    count === 5 ? ['0', ...fields] : fields;

  if (!named && count < 7 && day === '?' && /(?<!#)\d/.test(weekday)) {
    const choice =
      count === 5
        ? "set dialect: 'unix' (1 is Monday)"
        : "set dialect: 'spring' (1 is Monday) or 'quartz' (1 is Sunday)";
    fail(`day of week: Spring and Quartz number the days differently. Write names such as MON, or ${choice}`);
  }
  const read = {
    seconds: readField(second, FIELDS.second),
    minutes: readField(minute, FIELDS.minute),
    hours: readField(hour, FIELDS.hour),
    monthDays: readMonthDays(day === '?' ? '*' : day),
    months: readField(month, FIELDS.month),
    weekdays: readWeekdays(weekday === '?' ? '*' : weekday, dialect),
    years: year === '*' ? undefined : readField(year, FIELDS.year),
  };
  if (dialect === 'quartz' && read.monthDays.plain.length < 31 && read.weekdays.plain.length < 7) {
    fail('Quartz takes a day of month or a day of week, not both. Write ? for one of them');
  }
  return {
    ...read,
    // Vixie cron looks only at the first character, so `*/2` in one day field narrows the other.
    eitherDay: dialect === 'unix' && !/^[*?]/.test(day) && !/^[*?]/.test(weekday),
    fixedTime: !isWildcard(minute) && !isWildcard(hour) && read.minutes.length < 60 && read.hours.length < 24,
  };
}

// `0/15` is how Quartz users write `*/15`.
const isWildcard = (field: string) => /^(\*|\d*\/)/.test(field);

function everFires(expression: Expression): boolean {
  for (const year of expression.years ?? EVERY_KIND_OF_YEAR) {
    for (const month of expression.months) {
      const end = Date.UTC(year, month, 1) / DAY;
      for (let day = Date.UTC(year, month - 1, 1) / DAY; day < end; day++) {
        if (matchesDate(expression, dateOf(day))) return true;
      }
    }
  }
  return false;
}
