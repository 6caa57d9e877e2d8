import type { Logger } from '../src/index.ts';

/** Prints one line of the demo's story. */
export function say(who: string, what: string): void {
  console.log(`${timeOf(new Date())}  ${who.padEnd(8)}  ${what}`);
}

export const timeOf = (date: Date) => date.toISOString().slice(11, 19);

/** Prints only errors that are not a job's. Some jobs fail on purpose, and the dashboard shows those. */
export function logger(who: string): Logger {
  const quiet = () => {};
  const error = (fields: object, message: string) =>
    'task' in fields || say(who, `${message} ${JSON.stringify(fields)}`);
  return { debug: quiet, info: quiet, warn: quiet, error };
}
