import { HOUR, positiveDuration } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';

/** The `timeout` option of a store that works through the host's own client. */
export const timeoutOption = positiveDuration.refine((ms) => ms <= HOUR, 'expected at most an hour').prefault('5s');

/** Runs one operation of a store. `timedOut` aborts when its caller stops waiting, after which it should send nothing. */
export type ClientCall = <T>(operation: (timedOut: AbortSignal) => Promise<T>) => Promise<T>;

/**
 * Bounds each operation, and turns the client's errors into Tickrow's. While they reconnect, clients queue requests for
 * longer than a caller should wait.
 */
export function clientCalls(product: string, timeout: number, translate: (error: unknown) => TickrowError): ClientCall {
  return (operation) =>
    new Promise((resolve, reject) => {
      const timedOut = new AbortController();
      function giveUp() {
        reject(new TickrowError('DATABASE_UNAVAILABLE', `${product} did not reply in ${timeout} ms`));
        timedOut.abort();
      }
      // After a blocked event loop, the reply may be waiting to be read.
      const timer = setTimeout(() => setImmediate(giveUp), timeout);
      (async () => operation(timedOut.signal))()
        .finally(() => clearTimeout(timer))
        .then(resolve, (error: unknown) => reject(error instanceof TickrowError ? error : translate(error)));
    });
}
