import type { BulkProgress, BulkResult } from '../../admin/index.ts';
import { setClock } from '../state/clock.ts';
import { ApiError, type ErrorBody } from './errors.ts';
import { access, BASE, dropToken, token } from './session.ts';

/** A type of the admin API as it arrives: with its dates as ISO text. */
export type Wire<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: Wire<T[Key]> } : T;

/** How long a response may stay silent. */
const TIMEOUT = 20_000;
/** The API gives the database 1.5 s. */
const HEALTH_TIMEOUT = 5000;

const gaveUp = (code: string, detail: string) => new ApiError({ code, detail, status: 0 });

/** A URL would drop the segments "." and "..", so the API takes them with a space. */
const segmentOf = (name: string) => encodeURIComponent(name.replace(/^\.\.?$/, '$& '));

/** Writes a path with each value as one segment. */
export const path = (parts: TemplateStringsArray, ...names: string[]) => String.raw(parts, ...names.map(segmentOf));

interface Call {
  method?: string;
  body?: unknown;
  accept?: string;
  signal?: AbortSignal;
}

async function request(address: string, { method = 'GET', body, accept = 'application/json', signal }: Call) {
  const sent = token.peek();
  const headers = new Headers({ Accept: accept, 'X-Requested-With': 'tickrow' });
  if (sent) headers.set('Authorization', `Bearer ${sent}`);
  if (body !== undefined) headers.set('Content-Type', 'application/json');
  // With the origin, because a path that starts with two slashes would name another host.
  const url = `${location.origin}${BASE}api/${address}`;
  // Without no-store, a browser holds a request back behind a pending one for the same address.
  const init = { method, headers, signal, body: JSON.stringify(body), cache: 'no-store' } as const;
  const response = await fetch(url, init).catch(() => {
    throw gaveUp('NO_RESPONSE', 'The server did not respond.');
  });
  setClock(response.headers.get('Date'));
  if (response.ok && (response.status === 204 || response.headers.get('Content-Type')?.includes('json'))) {
    return response;
  }

  const problem = (await response.json().catch(() => null)) as Partial<ErrorBody> | null;
  if (!problem?.code || !problem.detail) {
    throw gaveUp(
      'NO_RESPONSE',
      `Something other than Tickrow responded, with status ${response.status}. If you were signed out, reload the page.`,
    );
  }
  if (sent === token.peek()) {
    if (problem.code === 'UNAUTHORIZED') dropToken();
    // The host may refuse single routes to a user whom it lets in.
    if (problem.code === 'FORBIDDEN' && address === 'me') access.value = 'denied';
    if (problem.code === 'READ_ONLY') access.value = 'read-only';
  }
  throw new ApiError({ ...(problem as ErrorBody), status: response.status });
}

let diagnosis: Promise<ApiError> | undefined;

/** Finds out what keeps a response waiting: the web server, the database, or only that request. */
export function diagnose(): Promise<ApiError> {
  const slow = gaveUp('SLOW', 'The server and its database are up, but this request is taking too long.');
  return (diagnosis ??= request('health', { signal: AbortSignal.timeout(HEALTH_TIMEOUT) })
    .then(
      () => slow,
      (error: ApiError) => {
        if (error.database?.ok !== false) return error.code === 'NO_RESPONSE' ? error : slow;
        return gaveUp('DATABASE_HUNG', 'The server is up, but its database is not responding.');
      },
    )
    .finally(() => (diagnosis = undefined)));
}

/** Makes a request and passes on its text as it arrives. Gives up on a response that stays silent. */
async function receive(address: string, call: Call, onText: (text: string) => void): Promise<void> {
  const silent = new AbortController();
  let timer: number | undefined;
  function restartTimer() {
    clearTimeout(timer);
    timer = window.setTimeout(() => silent.abort(), TIMEOUT);
  }
  try {
    restartTimer();
    const signal = AbortSignal.any([silent.signal, ...(call.signal ? [call.signal] : [])]);
    const reader = (await request(address, { ...call, signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
    while (reader) {
      const { done, value } = await reader.read().catch(() => Promise.reject(cutShort()));
      if (done) return;
      restartTimer();
      onText(value);
    }
  } catch (error) {
    throw silent.signal.aborted ? await diagnose() : error;
  } finally {
    clearTimeout(timer);
  }
}

const cutShort = () => gaveUp('NO_RESPONSE', 'The response was cut short.');

async function receiveJson<T>(address: string, call: Call): Promise<{ data: Wire<T>; size: number }> {
  let text = '';
  await receive(address, call, (more) => (text += more));
  try {
    return { data: (text ? JSON.parse(text) : undefined) as Wire<T>, size: text.length };
  } catch {
    throw cutShort();
  }
}

/** Also returns how many characters the response had. */
export const read = <T>(address: string, signal?: AbortSignal) => receiveJson<T>(address, { signal });

export const send = async <T = void>(method: 'POST' | 'PUT' | 'PATCH' | 'DELETE', address: string, body?: unknown) =>
  (await receiveJson<T>(address, { method, body })).data;

/** A change to many jobs, which the API reports line by line. Aborting stops it after the batch under way. */
export async function sendBulk(
  verb: string,
  body: object,
  onProgress: (progress: BulkProgress) => void,
  signal: AbortSignal,
): Promise<BulkResult> {
  let rest = '';
  let result: BulkResult | undefined;
  await receive(`jobs/${verb}`, { method: 'POST', body, signal, accept: 'application/x-ndjson' }, (more) => {
    const lines = (rest + more).split('\n');
    rest = lines.pop()!;
    for (const line of lines.filter(Boolean)) {
      const report = JSON.parse(line) as BulkProgress | BulkResult | ErrorBody;
      if ('code' in report) throw new ApiError(report);
      if ('aborted' in report) result = report;
      else onProgress(report);
    }
  });
  if (!result) throw cutShort();
  return result;
}
