import { createReadStream, existsSync, realpathSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { zoneName } from '../../model/calendar/zone-name.ts';
import { validate } from '../../model/validate.ts';
import { createScheduler } from '../../scheduler.ts';
import { nameEntries, type NamedEntry } from './names.ts';
import { parseCrontab } from './parse.ts';
import { atLine, refuse, type Diagnostic } from './diagnostics.ts';
import { REBOOT } from './times.ts';

/** An entry with its name and zone settled. */
export type Line = NamedEntry & { timezone: string };

export interface Crontab {
  lines: Line[];
  /** With any, none of the lines may be used. */
  errors: Diagnostic[];
  warnings: Diagnostic[];
}

export interface Format {
  system: boolean;
  /** For lines that name none. */
  timezone: string;
}

const LARGEST_FILE = 1 << 20;

export async function readText(file: string): Promise<string> {
  const bytes = await buffer(file === '-' ? process.stdin : createReadStream(file, { end: LARGEST_FILE })).catch(
    (error: Error) => refuse(`Cannot read ${file}: ${error.message}`),
  );
  if (bytes.length > LARGEST_FILE) refuse(`${file} is over 1 MiB, which is the most for a crontab`);
  return new TextDecoder().decode(bytes);
}

/** Node reads a TZ that it does not know as UTC, or as no zone, so a TZ is checked as it was written. */
export function hostZone(): string {
  const given = process.env.TZ?.replace(/^:/, '') ?? Intl.DateTimeFormat().resolvedOptions().timeZone ?? 'unknown';
  const isFile = given.startsWith('/') && existsSync(given);
  const name = isFile ? realpathSync(given).replace(/^.*\/zoneinfo\/(posix\/)?/, '') : given;
  return validate(zoneName, /^(UTC0)?$/.test(name) ? 'UTC' : name, 'Set --timezone, since this host’s zone is unclear');
}

/** The options of a line's `scheduler.cron`, with cron's behaviour where its comment is silent. */
export function cronOptionsOf({ timezone, options }: Line) {
  return {
    timezone,
    // Otherwise a numeric weekday beside a question mark would be ambiguous.
    dialect: 'unix',
    missed: 'skip',
    onCrash: (options.maxAttempts ?? 1) > 1 ? 'retry' : 'fail',
    // `overlap` covers only the schedule's own jobs. This also covers those that are enqueued or inserted by hand.
    concurrency: options.overlap === 'allow' ? undefined : 1,
    ...options,
  } as const;
}

/** Finds everything that is wrong with a crontab's text. It needs no database, and knows nothing of this host. */
export function readCrontab(text: string, { system, timezone }: Format): Crontab {
  const { entries, errors, warnings } = parseCrontab(text, system);
  const lines = nameEntries(entries).map((entry) => ({ ...entry, timezone: entry.timezone ?? timezone }));
  // A scheduler validates each declaration at once, and connects to nothing until it is used.
  const trial = createScheduler({ database: 'mysql://localhost/unused', logger: false });
  const taken = new Map<string, number>();
  for (const line of lines) {
    atLine(line.line, errors, () => {
      if (taken.has(line.name)) refuse(`line ${taken.get(line.name)} is named ${line.name} too`);
      taken.set(line.name, line.line);
      if (line.cron !== REBOOT) trial.cron(line.name, line.cron, () => {}, cronOptionsOf(line));
      else if (Object.keys(line.options).length) refuse('@reboot takes no option but name, since it makes no job');
    });
  }
  return { lines, errors, warnings };
}
