import { z } from 'zod';
import { zoneName } from '../../model/calendar/zone-name.ts';
import { TickrowError } from '../../model/errors.ts';
import { name } from '../../model/name.ts';
import { quote } from '../../model/text.ts';
import { choice, validate, wholeNumber } from '../../model/validate.ts';

// `scheduler.cron` refuses a bare number too, but advises milliseconds, which only a program can pass.
const duration = z.string().refine((text) => !(Number(text) > 0), 'add a unit, as in 30s or 10m');
const count = wholeNumber(1, 1_000_000_000);

// Only the shape. `scheduler.cron` checks the values.
const lineOptions = z
  .strictObject({
    name,
    timezone: zoneName,
    except: z.array(z.string()),
    startAt: z.string(),
    endAt: z.string(),
    spread: duration,
    missed: choice(['once', 'all', 'skip']),
    overlap: choice(['skip', 'wait', 'allow']),
    concurrency: count,
    timeout: duration,
    maxAttempts: count,
    backoff: duration,
    onCrash: choice(['retry', 'fail']),
    runOn: z.strictObject({ hosts: z.string(), tags: z.string(), failoverAfter: duration }).partial(),
    keep: z.strictObject({ done: duration, failed: duration, cancelled: duration, skipped: duration }).partial(),
  })
  .partial();

export type LineOptions = z.output<typeof lineOptions>;

const SETTING = /\s*(?:(runOn|keep)\.)?([a-z][\w.-]*)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']*[^\s"',])),?(?=\s|$)/gy;

/** Reads what follows `# tickrow:`, such as `name=backup timeout=2h runOn.hosts=db1 except="* * * * SUN"`. */
export function readOptions(text: string): LineOptions {
  const given: Record<string, unknown> = {};
  let end = 0;
  for (const [whole, group, key = '', double, single, bare] of text.matchAll(SETTING)) {
    end += whole.length;
    const value = double ?? single ?? bare!;
    if (group && typeof given[group] === 'string') refuse(`${group} is set twice`);
    const target = (group ? (given[group] ??= {}) : given) as Record<string, unknown>;
    if (key === 'except') ((target.except ??= []) as string[]).push(value);
    else if (Object.hasOwn(target, key)) refuse(`${quote(key)} is set twice`);
    else target[key] = value;
  }
  const rest = text.slice(end).trim();
  if (rest) refuse(`expected settings such as name=backup timeout="2 hours", not ${quote(rest)}`);
  return validate(lineOptions, given, 'options');
}

function refuse(problem: string): never {
  throw new TickrowError('INVALID_ARGUMENT', `options: ${problem}`);
}
