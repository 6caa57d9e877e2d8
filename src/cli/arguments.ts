import { isUtf8 } from 'node:buffer';
import { buffer } from 'node:stream/consumers';
import { InvalidArgumentError, type Command } from 'commander';
import { TickrowError } from '../model/errors.ts';
import { parseJson } from '../model/json-text.ts';

/** For an option whose second value would silently replace the first, and so change other jobs than were meant. */
export function once(text: string, previous: string | undefined): string {
  if (previous !== undefined) throw new InvalidArgumentError('Give this option only once.');
  return text;
}

export const each = (text: string, previous: string[] = []) => [...previous, text];

export function integer(text: string): number {
  if (!/^\s*[+-]?\d+\s*$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

/** The API refuses a bare number too, but advises milliseconds, which only a program can pass. */
export function withUnit(text: string): string {
  if (Number(text) > 0) throw new InvalidArgumentError('Add a unit, as in 30s or 10m.');
  return text;
}

async function readStdin(what: string): Promise<string> {
  const bytes = await buffer(process.stdin);
  if (isUtf8(bytes)) return new TextDecoder().decode(bytes);
  throw new TickrowError('INVALID_PAYLOAD', `${what} on stdin is not valid UTF-8. Convert it to UTF-8`);
}

/** JSON text, or `-` for what comes on stdin. */
export async function readPayload(given: string | undefined, what = 'The payload'): Promise<unknown> {
  if (given === undefined) return undefined;
  const json = given === '-' ? await readStdin(what) : given;
  try {
    return parseJson(json, what);
  } catch (error) {
    const { message } = error as TickrowError;
    if (!message.endsWith('JSON')) throw error;
    throw new TickrowError('INVALID_PAYLOAD', `${what} is not JSON. Quote it for the shell, as in '{"id": 7}'`);
  }
}

export const addCalendarOptions = (command: Command) =>
  command
    .option('--timezone <zone>', 'such as Europe/Berlin (default: UTC)')
    .option('--dialect <dialect>', 'unix, spring, quartz or node-cron (default: by the number of fields)')
    .option('--except <times>', 'a date, a range of dates or a cron expression to leave out; repeatable', each);
