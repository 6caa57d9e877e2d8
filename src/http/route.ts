import type { z } from 'zod';
import type { Caller } from './auth.ts';
import { Refusal } from './problem.ts';

export const NDJSON = 'application/x-ndjson';

/** One request. `query` and `body` have passed the route's schemas, and are still as the caller wrote them. */
export interface Call<Query = unknown, Body = unknown> {
  /** The `:id` or `:name` of the path. */
  target: string;
  query: Query;
  body: Body;
  caller: Caller;
  /** The status of a success is 200 unless it is set here, or 204 if there is no result. */
  response: { status(code: number): void };
  /** Aborts when the caller disconnects. */
  signal: AbortSignal;
  /** Sends a line of progress ahead of the result, if the caller accepts NDJSON. */
  progress(this: void, line: object): void;
  /** Adds to the log line of a change. Never give it a payload. */
  note(this: void, fields: object): void;
}

/** Routing and the OpenAPI document are both made from these. */
export interface Route<Query = unknown, Body = unknown> {
  /** Names it in the log and in the OpenAPI document. */
  operation: string;
  method: 'get' | 'post' | 'put' | 'patch' | 'delete';
  path: string;
  summary: string;
  query?: z.ZodType<unknown, Query>;
  body?: z.ZodType<unknown, Body>;
  /** It changes nothing, though its method is not GET. */
  readOnly?: true;
  /** What each status means, but for the errors that every route has. */
  responses: Record<number, string>;
  /** Of a success. The default is JSON alone. */
  mediaTypes?: string[];
  /** Returns what to send as JSON, text to send as the first of `mediaTypes`, or nothing. */
  run(call: Call<Query, Body>): unknown;
}

/** Types `run` by the schemas. scripts/build-openapi.ts reads the operation's name and `run`'s result from each call. */
export const route = <Query, Body, Operation extends string>(
  definition: Route<Query, Body> & { operation: Operation },
): Route => definition;

export const changes = ({ method, readOnly }: Route) => method !== 'get' && !readOnly;

/** A URL drops the segments "." and "..", even escaped. So those names come with a space, which no name ends in. */
const nameIn = (segment: string) => decodeURIComponent(segment).replace(/^(\.\.?) $/, '$1');

/** `path` is still percent-encoded. A route with no parameter wins over one that has one. */
export function findRoute(routes: Route[], method: string, path: string): { route: Route; target?: string } {
  const segments = path.replace(/\/$/, '').split('/');
  const wanted = method === 'HEAD' ? 'get' : method.toLowerCase();
  const matches = routes.flatMap((route) => {
    const parts = route.path.split('/');
    if (route.method !== wanted || parts.length !== segments.length) return [];
    const at = parts.findIndex((part) => part.startsWith(':'));
    const fits = segments.every((segment, index) => (index === at ? segment : segment.toLowerCase() === parts[index]));
    return fits ? [{ route, target: segments[at] }] : [];
  });
  const match = matches.find(({ target }) => target === undefined) ?? matches[0];
  if (!match) throw new Refusal('NOT_FOUND', `There is no route ${method} api${path}. api/openapi.json lists them all`);
  try {
    return { route: match.route, target: match.target && nameIn(match.target) };
  } catch {
    throw new Refusal('INVALID_ARGUMENT', 'The URL has a broken escape: write % as %25');
  }
}
