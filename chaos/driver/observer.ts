import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../clock.ts';
import { SLOW, watchForLag, type Span } from '../lag.ts';
import type { Databases } from './databases.ts';
import type { Host } from './host.ts';

const PROBE_EVERY = 200;
const LIST_EVERY = 3000;

/**
 * Notes when the machine or the database was slow, so that the checker can tell that from a stall of Tickrow's, and has
 * a server journal the cluster's problems.
 */
export function observe(host: Host, databases: Databases) {
  const slow: Span[] = [];
  let stopped = false;
  const stopWatching = watchForLag((from) => slow.push({ from, to: now() }));
  const listing = setInterval(() => host.responsive && !host.old && host.send({ do: 'list problems' }), LIST_EVERY);

  async function probe() {
    while (!stopped) {
      const from = now();
      await databases.probe().catch(() => {});
      if (now() - from > SLOW) slow.push({ from, to: now() });
      await sleep(PROBE_EVERY);
    }
  }
  const probing = probe();

  return {
    async stop() {
      stopped = true;
      stopWatching();
      clearInterval(listing);
      await probing;
      return { slow };
    },
  };
}
