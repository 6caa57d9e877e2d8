import { inspect } from 'node:util';

/** An error as an attempt keeps it. */
export interface RecordedError {
  name: string;
  message: string;
  code?: string;
  stack?: string;
  cause?: RecordedError;
}

const LONGEST_MESSAGE = 4000;
const LONGEST_STACK = 12_000;
const MOST_CAUSES = 5;

/** At most `longest` characters that any database and terminal can take as text. */
export function cut(text: string, longest: number): string {
  const kept = text.length > longest ? `${text.slice(0, longest - 1)}…` : text;
  return kept.toWellFormed().replaceAll('\0', '\uFFFD');
}

/** Reads anything that a handler can throw. */
export function recordError(thrown: unknown, depth = 0): RecordedError {
  try {
    const { name, message, code, stack, cause, errors } = Object(thrown) as Record<string, unknown>;
    const text = typeof thrown === 'string' ? thrown : typeof message === 'string' ? message : inspect(thrown);
    const inner: unknown = cause ?? (Array.isArray(errors) ? errors[0] : undefined);
    const recorded: RecordedError = {
      name: typeof name === 'string' ? cut(name, 100) : 'Error',
      message: cut(text, LONGEST_MESSAGE),
    };
    if (typeof code === 'string' || typeof code === 'number') recorded.code = cut(String(code), 100);
    // A stack begins with the message, and a long one would crowd out the frames.
    if (typeof stack === 'string')
      recorded.stack = cut(
        stack.replace(text, () => recorded.message),
        LONGEST_STACK,
      );
    if (inner != null && depth < MOST_CAUSES) recorded.cause = recordError(inner, depth + 1);
    return recorded;
  } catch {
    return { name: 'Error', message: 'The thrown value could not be read' };
  }
}
