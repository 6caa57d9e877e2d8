import type { BulkProgress, BulkResult } from '../../admin/index.ts';
import { setClock } from '../state/clock.ts';
import { access, BASE, signOut, token } from './session.ts';

/** A type of the admin API as it arrives: with its dates as ISO text. */
export type Wire<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Wire<T[Key]> } : T;

export class ApiError extends Error {
  /** `NO_ANSWER`, or the code of the problem. */
  readonly code: string;
  readonly status: number;

  constructor({ code, detail, status }: { code: string; detail: string; status: number }) {
    super(detail);
    this.code = code;
    this.status = status;
  }
}

const noAnswer = (detail: string) => new ApiError({ code: 'NO_ANSWER', detail, status: 0 });

/** Writes a path with each value as one segment. */
export const path = (parts: TemplateStringsArray, ...names: string[]) =>
  String.raw(parts, ...names.map(encodeURIComponent));

async function request(
  method: string,
  address: string,
  body?: unknown,
  signal?: AbortSignal,
  accept = 'application/json',
) {
  const sent = token.peek();
  const headers = new Headers({ Accept: accept, 'X-Requested-With': 'tickrow' });
  if (sent) headers.set('Authorization', `Bearer ${sent}`);
  if (body !== undefined) headers.set('Content-Type', 'application/json');
  // With the origin, because a path that starts with two slashes would name another host.
  const url = `${location.origin}${BASE}api/${address}`;
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    throw noAnswer('The server did not answer.');
  });
  setClock(response.headers.get('Date'));
  if (response.ok && (response.status === 204 || response.headers.get('Content-Type')?.includes('json'))) {
    return response;
  }

  const problem = (await response.json().catch(() => null)) as { code?: string; detail?: string } | null;
  if (!problem?.code || !problem.detail) {
    throw noAnswer(
      `Something other than Tickrow answered, with status ${response.status}. If you were signed out, reload the page.`,
    );
  }
  if (sent === token.peek()) {
    if (problem.code === 'UNAUTHORIZED') signOut(sent !== null);
    if (problem.code === 'FORBIDDEN') access.value = 'denied';
    if (problem.code === 'READ_ONLY') access.value = 'read-only';
  }
  throw new ApiError({ code: problem.code, detail: problem.detail, status: response.status });
}

const PATIENCE = 20_000;

/** Also says how many characters the answer had. */
export async function read<T>(address: string, signal: AbortSignal): Promise<{ data: Wire<T>; size: number }> {
  const response = await request('GET', address, undefined, AbortSignal.any([signal, AbortSignal.timeout(PATIENCE)]));
  const text = await response.text().catch(() => Promise.reject(noAnswer('The answer was cut short.')));
  return { data: JSON.parse(text) as Wire<T>, size: text.length };
}

export async function send<T = void>(
  method: 'POST' | 'PUT' | 'DELETE',
  address: string,
  body?: unknown,
): Promise<Wire<T>> {
  const response = await request(method, address, body);
  return (response.status === 204 ? undefined : await response.json()) as Wire<T>;
}

/** A change to many jobs, which the API reports line by line. Aborting stops it after the batch under way. */
export async function sendBulk(
  verb: string,
  body: object,
  onProgress: (progress: BulkProgress) => void,
  signal: AbortSignal,
): Promise<BulkResult> {
  const response = await request('POST', `jobs/${verb}`, body, signal, 'application/x-ndjson');
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = '', chunk; !(chunk = await reader.read()).done;) {
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop()!;
    for (const line of lines.filter(Boolean)) {
      const news = JSON.parse(line) as BulkProgress | BulkResult | ConstructorParameters<typeof ApiError>[0];
      if ('code' in news) throw new ApiError(news);
      if ('aborted' in news) return news;
      onProgress(news);
    }
  }
  throw noAnswer('The answer was cut short. Some jobs may have changed.');
}
