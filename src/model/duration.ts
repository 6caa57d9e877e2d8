import parseDuration from 'parse-duration';
import { z } from 'zod';

/** Milliseconds, or text such as `'30s'`, `'5 minutes'` and `'1h 30m'`. */
export type Duration = number | string;

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const LONGEST_DURATION = 36_525 * DAY;

// The parser passes over whatever it does not know, so '1h 5 mintues' would be an hour. Only whole matches reach it.
const UNIT = '(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|wks?|weeks?|y|yrs?|years?)';
const READABLE = new RegExp(`^(\\d+|((\\d+|\\d*\\.\\d+) ?${UNIT},? ?)+)$`, 'i');
// Many tools read a lone capital M as months. Beside hours, or after ISO 8601's T, it can only be minutes.
const PERHAPS_MONTHS = /^[^hHtT]*\d\s*M\b/;
const ADVICE = "expected milliseconds, or text such as '30s' or '5 minutes', from 0 to 100 years";

function readText(text: string): number | null {
  const plain = text
    .replace(/\s+/g, ' ')
    .replace(/ and /gi, ' ')
    .replace(/^p(\d+d)?(t(?=\d.*[hms]$)|$)/i, '$1');
  return READABLE.test(plain) && !PERHAPS_MONTHS.test(text) ? parseDuration(plain) : null;
}

/** Reads a duration as whole milliseconds. */
export const duration = z
  .union([z.number(), z.string().trim().max(100, ADVICE)], ADVICE)
  .transform((value, context) => {
    const ms = typeof value === 'number' ? value : readText(value);
    if (ms !== null && ms >= 0 && ms <= LONGEST_DURATION) return Math.round(ms);
    context.addIssue({ code: 'custom', message: `${JSON.stringify(value)} is not a duration: ${ADVICE}` });
    return z.NEVER;
  });

export const positiveDuration = duration.refine((ms) => ms > 0, 'expected a duration above 0');
