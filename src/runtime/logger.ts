import { pino } from 'pino';
import { recordError } from '../model/recorded-error.ts';
import type { LogLevel } from '../model/job.ts';

/** The part of a pino logger that Tickrow uses. */
export type Logger = Record<LogLevel, (fields: object, message: string) => void>;

const WINDOW = 60_000;
const LINES_PER_WINDOW = 5;

/**
 * Logs to the host's logger, or else to pino. One message is written at most five times a minute for each task, and
 * its next line says how many were left out. So messages are fixed text, and what varies goes in the fields.
 */
export function createLog(host: Logger | false | undefined): Logger {
  let logger = host || undefined;
  const recent = new Map<string, { since: number; lines: number }>();

  const at = (level: LogLevel) => (fields: { task?: string; err?: unknown }, message: string) => {
    if (host === false) return;
    const key = `${fields.task}\n${message}`;
    const now = performance.now();
    let window = recent.get(key);
    let suppressed: number | undefined;
    if (!window || now - window.since > WINDOW) {
      if (window && window.lines > LINES_PER_WINDOW) suppressed = window.lines - LINES_PER_WINDOW;
      recent.set(key, (window = { since: now, lines: 0 }));
    }
    if (++window.lines > LINES_PER_WINDOW) return;
    // A driver's error carries its SQL, values included, in properties that pino would print.
    const { err, ...rest } = fields;
    const safe = { ...rest, ...('err' in fields && { error: recordError(err) }), ...(suppressed && { suppressed }) };
    try {
      (logger ??= pino({ name: 'tickrow' }))[level](safe, message);
    } catch {
      // There is nowhere left to report a broken logger.
    }
  };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
