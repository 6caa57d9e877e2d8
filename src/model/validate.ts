import { z } from 'zod';
import { TickrowError } from './errors.ts';

export interface FieldError {
  /** The keys that lead to the field. It is empty if the fault is in the whole input. */
  path: (string | number)[];
  /** What is wrong with the field, without its name. */
  message: string;
}

const MOST_FAULTS = 5;
const UNKNOWN = 'unknown option';

/** An `INVALID_ARGUMENT` that also has each fault apart, for a form to show beside its field. */
export class InvalidInput extends TickrowError {
  readonly #fields: FieldError[];

  constructor(what: string, fields: FieldError[]) {
    super('INVALID_ARGUMENT', `${what}: ${fields.map(explain).join('; ')}`);
    this.#fields = fields;
  }

  get fields() {
    return this.#fields;
  }
}

/** Checks a caller's input. The error names `what` was being read and each option at fault. */
export function validate<Schema extends z.ZodType>(schema: Schema, input: unknown, what: string): z.output<Schema> {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  throw new InvalidInput(what, parsed.error.issues.slice(0, MOST_FAULTS).flatMap(fieldsOf).slice(0, MOST_FAULTS));
}

function fieldsOf(issue: z.core.$ZodIssue): FieldError[] {
  const path = issue.path as FieldError['path'];
  if (issue.code === 'unrecognized_keys') return issue.keys.map((key) => ({ path: [...path, key], message: UNKNOWN }));
  if (issue.code === 'invalid_union') {
    // Of the forms that the option may take, the one whose type matched has the useful error.
    const nearest = issue.errors.find((form) => form.every((one) => one.code !== 'invalid_type' || one.path.length));
    if (nearest) return nearest.flatMap((one) => fieldsOf({ ...one, path: [...path, ...one.path] }));
  }
  return [{ path, message: issue.message }];
}

function explain({ path, message }: FieldError): string {
  if (message === UNKNOWN) return `${UNKNOWN} ${JSON.stringify(path.join('.'))}`;
  return path.length ? `${path.join('.')}: ${message}` : message;
}

const anyOptions = z.record(z.string(), z.unknown());

/** For a call that looks as if it took options, and would do harm without them. An index from `map` is let through. */
export function refuseOptions(given: unknown, what: string, advice: string): void {
  if (given === undefined || !anyOptions.safeParse(given).success) return;
  throw new TickrowError('INVALID_ARGUMENT', `${what} takes no options. ${advice}`);
}

/** It reports a wrong type, so that a union does not take it for the form that the caller meant. */
export const aFunction = <Fn>() =>
  z.custom<Fn>().check(({ value: input, issues }) => {
    if (typeof input === 'function') return;
    issues.push({ code: 'invalid_type', expected: 'function', input, message: 'expected a function' });
  });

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
