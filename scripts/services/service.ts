import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort from 'get-port';

export const LOOPBACK = '127.0.0.1';
const START_TIMEOUT = 240_000;

/** A private server on loopback. Its port and its data last until `destroy`. */
export interface Service {
  port: number;
  /** The process id while it runs, unless it is in a container. */
  pid(): number | undefined;
  /** Shuts it down cleanly. */
  stop(): Promise<void>;
  /** Ends it as a crash would. */
  kill(): Promise<void>;
  /** Starts it again after `stop` or `kill`, and waits until it answers. */
  start(): Promise<void>;
  /** `stop`, then `start`. */
  restart(): Promise<void>;
  /** Ends it and deletes its data. */
  destroy(): Promise<void>;
}

/** A free port below the ephemeral range, where no outgoing connection takes it while the server is down. */
export function freePort(): Promise<number> {
  return getPort({ host: LOOPBACK, port: Array.from({ length: 20 }, () => randomInt(20_000, 30_000)) });
}

/** Repeats `probe` until it resolves, and gives up early when `hasEnded`. */
export async function untilAnswering(probe: () => Promise<unknown>, hasEnded = () => false): Promise<void> {
  const deadline = performance.now() + START_TIMEOUT;
  for (;;) {
    try {
      await probe();
      return;
    } catch (error) {
      if (hasEnded() || performance.now() > deadline) throw error;
      await sleep(50);
    }
  }
}
