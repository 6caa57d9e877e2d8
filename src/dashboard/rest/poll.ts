import { signal } from '@preact/signals';
import { useEffect, useState } from 'preact/hooks';
import { read, type ApiError, type Wire } from './client.ts';

const INTERVAL = 2000;
const LONGEST_INTERVAL = 30_000;

export interface Polled<T> {
  /** The last good answer. It stays through an outage. */
  data?: T;
  error?: ApiError;
  /** It is the answer for an earlier address. */
  carried?: boolean;
}

/** Why each poll on the page gets no answer. It is empty while all is well. */
export const outages = signal<ApiError[]>([]);
export const isOutage = ({ status }: ApiError) => status === 0 || status >= 500;

const changes = signal(0);
/** Makes every poll ask again now. */
export const refresh = () => void changes.value++;

/** Repeats one request at a time while the tab is visible. A slow or large answer is asked for less often. */
function poll<T>(address: string, interval: number, report: (news: Polled<Wire<T>>) => void): () => void {
  const stopped = new AbortController();
  let timer: number | undefined;
  let busy = false;
  let outage: ApiError | undefined;

  function setOutage(next?: ApiError) {
    if (next || outage) outages.value = [...outages.value.filter((one) => one !== outage), ...(next ? [next] : [])];
    outage = next;
  }

  async function ask() {
    clearTimeout(timer);
    if (busy || document.hidden) return;
    busy = true;
    const began = performance.now();
    const news: Polled<Wire<T>> & { size?: number } = await read<T>(address, stopped.signal).catch(
      (error: ApiError) => ({ error }),
    );
    busy = false;
    if (stopped.signal.aborted) return;
    setOutage(news.error && isOutage(news.error) ? news.error : undefined);
    report(news);
    const cost = news.error ? 0 : Math.max(5 * (performance.now() - began), news.size! / 200);
    timer = window.setTimeout(() => void ask(), Math.min(Math.max(interval, cost), LONGEST_INTERVAL));
  }

  document.addEventListener('visibilitychange', () => void ask(), { signal: stopped.signal });
  void ask();
  return () => {
    stopped.abort();
    clearTimeout(timer);
    setOutage();
  };
}

interface PollOptions {
  interval?: number;
  /** Stops asking, and keeps the last answer. */
  held?: boolean;
  /** Keeps the last address's answer until the new one has its own. */
  carry?: boolean;
}

/** The answer to a GET, kept current. */
export function usePoll<T>(
  address: string | undefined,
  { interval = INTERVAL, held, carry }: PollOptions = {},
): Polled<Wire<T>> {
  const [state, setState] = useState<Polled<Wire<T>> & { address?: string }>({});
  useEffect(() => {
    if (address === undefined || held) return;
    return poll<T>(address, interval, ({ data, error }) =>
      setState((last) => ({
        address,
        error,
        data: error && isOutage(error) && last.address === address ? last.data : data,
      })),
    );
  }, [address, interval, held, changes.value]);
  if (state.address === address) return state;
  return carry ? { ...state, carried: true } : {};
}
