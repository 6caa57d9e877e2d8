import { pino } from 'pino';
import { z } from 'zod';
import { LOG_LEVELS, type LogLevel } from '../model/job.ts';
import { recordError } from '../model/recorded-error.ts';
import { withMethods } from '../model/validate.ts';

/** The part of a pino logger that Tickrow uses. */
export type Logger = Record<LogLevel, (fields: object, message: string) => void>;

const ADVICE = 'expected a pino logger, or false';

export const loggerOption = withMethods<Logger>(LOG_LEVELS, ADVICE).or(z.literal(false, ADVICE)).optional();

const WINDOW = 60_000;
const LINES_PER_WINDOW = 5;

const loggerOf = (write: (level: LogLevel, fields: object, message: string) => void) =>
  Object.fromEntries(
    LOG_LEVELS.map((level) => [level, (fields: object, message: string) => write(level, fields, message)]),
  ) as Logger;

/** Writes to the host's logger, or else to pino. */
export function createLogger(host: Logger | false | undefined): Logger {
  let target = host || undefined;
  return loggerOf((level, { err, ...fields }: { err?: unknown }, message) => {
    if (host === false) return;
    try {
      // A driver's error carries its SQL, values included, in properties that pino would print.
      (target ??= pino({ name: 'tickrow' }))[level](
        err === undefined ? fields : { ...fields, error: recordError(err) },
        message,
      );
    } catch {
      // There is nowhere left to report a broken logger.
    }
  });
}

/**
 * As `createLogger`, but it writes one message at most five times a minute for each task, and the next line says how
 * many were left out. So messages are fixed text, and what varies goes in the fields.
 */
export function createLog(host: Logger | false | undefined): Logger {
  const logger = createLogger(host);
  const recent = new Map<string, { since: number; lines: number }>();
  return loggerOf((level, fields: { task?: string }, message) => {
    const key = `${fields.task}\n${message}`;
    const now = performance.now();
    let window = recent.get(key);
    let suppressed = 0;
    if (!window || now - window.since > WINDOW) {
      suppressed = (window?.lines ?? 0) - LINES_PER_WINDOW;
      recent.set(key, (window = { since: now, lines: 0 }));
    }
    if (++window.lines <= LINES_PER_WINDOW) logger[level](suppressed > 0 ? { ...fields, suppressed } : fields, message);
  });
}
