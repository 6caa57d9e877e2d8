import { inspect } from 'node:util';
import { cut } from './text.ts';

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
    const trace = typeof stack === 'string' ? stack.replace(text, () => recorded.message) : undefined;
    if (trace !== undefined) recorded.stack = cut(trace, LONGEST_STACK);
    if (inner != null && depth < MOST_CAUSES) recorded.cause = recordError(inner, depth + 1);
    return recorded;
  } catch {
    return { name: 'Error', message: 'The thrown value could not be read' };
  }
}
