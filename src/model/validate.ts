import { z } from 'zod';
import { TickrowError } from './errors.ts';

/** Checks a caller's input. The error names `what` was being read and each option at fault. */
export function validate<Schema extends z.ZodType>(schema: Schema, input: unknown, what: string): z.output<Schema> {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  throw new TickrowError('INVALID_ARGUMENT', `${what}: ${parsed.error.issues.slice(0, 5).map(explain).join('; ')}`);
}

function explain(issue: z.core.$ZodIssue): string {
  if (issue.code === 'unrecognized_keys') {
    return `unknown option ${issue.keys.map((key) => JSON.stringify([...issue.path, key].join('.'))).join(', ')}`;
  }
  if (issue.code === 'invalid_union') {
    // Of the forms that the option may take, the one whose type matched holds the useful complaint.
    const nearest = issue.errors.find((form) => form.every((one) => one.code !== 'invalid_type' || one.path.length));
    if (nearest) return nearest.map((one) => explain({ ...one, path: [...issue.path, ...one.path] })).join('; ');
  }
  return issue.path.length ? `${issue.path.join('.')}: ${issue.message}` : issue.message;
}

export const aFunction = <Fn>() => z.custom<Fn>((value) => typeof value === 'function', 'expected a function');

/** One of these words, in any letter case and with spaces around it. */
export function choice<const Word extends string>(words: readonly Word[]) {
  const advice = `expected one of ${words.map((word) => `'${word}'`).join(', ')}`;
  return z.string(advice).trim().toLowerCase().pipe(z.enum(words, advice));
}

/** A whole number, which may come as the text of a query string or an argument. */
export const wholeNumber = (least: number, most: number) =>
  z.preprocess(
    (value) => (typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value),
    z.int().min(least).max(most),
  );

/** An object with these methods. It is passed on as it is, so that it keeps its `this`. */
export const withMethods = <T>(methods: readonly string[], advice: string) =>
  z.custom<T>(
    (value) => methods.every((method) => typeof (Object(value) as Record<string, unknown>)[method] === 'function'),
    advice,
  );
