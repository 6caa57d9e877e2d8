import { hostname } from 'node:os';
import { z } from 'zod';

const LONGEST_NAME = 128;
const LONGEST_KEY = 255;

/** Text that every store compares exactly. MySQL ignores trailing spaces and cannot hold half a surrogate pair. */
export const exactText = (longest: number) =>
  z
    .string()
    .min(1, 'must not be empty')
    .max(longest, `must be at most ${longest} characters`)
    .refine((text) => text === text.trim(), 'must not start or end with a space')
    .refine((text) => !/[\p{Cc}\p{Cs}]/u.test(text), 'must not contain control characters or half a surrogate pair');

/** The name of a task, schedule, server, tag or lock. */
export const name = exactText(LONGEST_NAME);

/** What operators see a process as. */
export const serverName = name.default(() => `${hostname().slice(0, LONGEST_NAME - 12)}:${process.pid}`);

/** A `uniqueKey`, `concurrencyKey` or `group`. Callers often have a numeric id, so one is taken as its digits. */
export const key = z.union([exactText(LONGEST_KEY), z.int().transform(String)], 'expected text or a whole number');

const ID_ADVICE = "expected a job id, such as '42'";

/** A job id, as a decimal string. */
export const jobId = z
  .union([z.string().trim(), z.int().transform(String)], ID_ADVICE)
  .pipe(z.string().regex(/^[1-9]\d{0,18}$/, ID_ADVICE));
