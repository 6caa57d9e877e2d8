import { z } from 'zod';

/** A `Date`, milliseconds since 1970, or ISO 8601 text with a zone, such as `'2030-01-01T09:00:00Z'`. */
export type Instant = Date | number | string;

export const LAST_INSTANT = Date.UTC(9999, 11, 31, 23, 59, 59, 999);
const ADVICE = "expected a valid Date, or ISO 8601 text with a zone such as '2030-01-01T09:00:00Z'";

// Text without a zone is refused: each server would read it in its own.
const isoText = z
  .string()
  .trim()
  .toUpperCase()
  .max(100, { error: ADVICE, abort: true })
  .overwrite((text) =>
    text
      .replace(/^([\d-]+) +/, '$1T')
      .replace(/ *(Z|UTC|GMT)$/, 'Z')
      .replace(
        /(?<=:[\d.]+) *(?:UTC|GMT)?([+-]\d\d):?(\d\d)?$/,
        (_zone, hours, minutes = '00') => `${hours}:${minutes}`,
      )
      .replace(/(T\d\d:\d\d)(?=[Z+-])/, '$1:00'),
  )
  .pipe(z.iso.datetime({ offset: true, error: ADVICE }));

/** Reads an instant as milliseconds since 1970. */
export const instant = z
  .union([z.date(), z.number(), isoText], ADVICE)
  .transform((value) => new Date(value).getTime())
  .refine((ms) => ms >= 0 && ms <= LAST_INSTANT, 'expected a time between 1970 and 9999');
