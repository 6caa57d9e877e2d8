import { z } from 'zod';
import { quote } from '../text.ts';
import { lastDayOf, type WallDate } from './date.ts';
import { LONGEST_EXPRESSION, tidyExpression } from './expression.ts';

/**
 * A time when a schedule does not run: a date (`'2027-12-24'`), a yearly date (`'12-25'`), an inclusive range of either
 * (`'2027-08-01..2027-08-14'`, `'12-24..01-02'`), or a cron expression (`'* 0-5 * * *'`).
 */
export type Exception = string;

/** Dates as the numbers yyyymmdd, or mmdd if `yearly`. Both ends are inside. */
export interface DateRange {
  from: number;
  to: number;
  yearly: boolean;
}

const MOST_EXCEPTIONS = 1000;
const ADVICE =
  "expected a date such as '2027-12-24', a yearly date such as '12-25' (month first), a range such as '12-24..01-02', or a cron expression";
const LEAP_YEAR = 2000;

export const isExpression = (exception: Exception): boolean => /^@| /.test(exception);

/** Reads a date or a range, as `exceptions` spells them. */
export function readDateRange(exception: Exception): DateRange {
  const [from = 0, to = from] = exception.split('..').map((date) => Number(date.replaceAll('-', '')));
  return { from, to, yearly: from < 10_000 };
}

export function inDateRange({ from, to, yearly }: DateRange, { year, month, day }: WallDate): boolean {
  const date = (yearly ? 0 : year * 10_000) + month * 100 + day;
  return from <= to ? date >= from && date <= to : date >= from || date <= to;
}

function tidyDate(text: string): string | undefined {
  const [, year, month = '', day = ''] = /^(?:([1-9]\d{3})-)?(\d\d?)-(\d\d?)$/.exec(text) ?? [];
  const [m, d] = [Number(month), Number(day)];
  if (m < 1 || m > 12 || d < 1 || d > lastDayOf(Number(year ?? LEAP_YEAR), m)) return undefined;
  return `${year ? `${year}-` : ''}${month.padStart(2, '0')}-${day.padStart(2, '0')}`;
}

// An expression is only tidied here. It is checked with the rest of the rule, whose dialect it may need.
const exception = z
  .string(ADVICE)
  .max(LONGEST_EXPRESSION, `must be at most ${LONGEST_EXPRESSION} characters`)
  .transform((text, context) => {
    const refuse = (problem: string) => {
      context.addIssue({ code: 'custom', message: `${quote(text)}: ${problem}` });
      return z.NEVER;
    };
    const tidy = tidyExpression(text);
    if (tidy.startsWith('@') || tidy.split(' ').length > 3) return tidy;

    const ends = tidy.split(/ ?\.\. ?| to | - /).map(tidyDate);
    const [from, to] = [ends[0], ends.at(-1)];
    if (!from || !to || ends.length > 2) return refuse(ADVICE);
    if (from.length !== to.length) return refuse('give a year at both ends of the range, or at neither');
    if (from > to && !readDateRange(from).yearly) return refuse('the range ends before it starts');
    return from === to ? from : `${from}..${to}`;
  });

/** Reads one exception or a list, into one spelling and one order. An empty list is none. */
export const exceptions = z
  .preprocess(
    (value) => (typeof value === 'string' ? [value] : value),
    z
      .array(z.unknown(), `expected a list: for each entry, ${ADVICE}`)
      .max(MOST_EXCEPTIONS, `must have at most ${MOST_EXCEPTIONS} entries`),
  )
  .pipe(z.array(exception))
  .transform((list) => (list.length ? [...new Set(list)].sort() : undefined));
