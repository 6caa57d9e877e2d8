import { setTimeout as sleep } from 'node:timers/promises';
import { TickrowError } from '../model/errors.ts';
import type { LockClaim, LockStore } from '../model/lock-store.ts';

/** A lock just taken. Times are from `performance.now()`; the store's own lies between them. */
export interface Grant {
  token: number | null;
  sentAt: number;
  repliedAt: number;
  /** An earlier request got no reply, and may yet reach the store after the release. */
  hasStrayRequest: boolean;
}

/** A failure that took longer than this is not repeated: by then another server may have done the work and gone. */
const RETRY_WITHIN = 4000;

/** Whether a request that failed may have been carried out all the same. */
export const isInDoubt = (error: unknown) => !(error instanceof TickrowError) || error.code === 'DATABASE_UNAVAILABLE';

export const isWorthRetrying = (error: unknown, sentAt: number) =>
  isInDoubt(error) && performance.now() - sentAt < RETRY_WITHIN;

/** Pauses after each try to withdraw, which add up to about a minute. */
const WITHDRAWAL_PAUSES = [250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 0];

/**
 * Releases a lock again and again, after a request that got no reply. Such a request may take the lock at any moment, for
 * a caller who has gone, so no reply ends the tries. If it comes later than the last one, the lock expires.
 */
export async function withdraw(release: () => Promise<unknown>): Promise<void> {
  for (const pause of WITHDRAWAL_PAUSES) {
    try {
      await release();
    } catch (error) {
      if (!isInDoubt(error)) return;
    }
    await sleep(pause, undefined, { ref: false });
  }
}

/** Takes a lock, or returns `null` if another holds it. It tries a second time if the reply is lost or comes late. */
export async function acquire(store: LockStore, claim: LockClaim, ttl: number): Promise<Grant | null> {
  let hasStrayRequest = false;
  async function request() {
    const sentAt = performance.now();
    try {
      const taken = await store.acquire(claim, ttl);
      return taken && { token: taken.token, sentAt, repliedAt: performance.now(), hasStrayRequest };
    } catch (error) {
      hasStrayRequest ||= isInDoubt(error);
      throw error;
    }
  }

  async function take() {
    const began = performance.now();
    let grant = await request().catch((error: unknown) => {
      if (!isWorthRetrying(error, began)) throw error;
    });
    if (grant === undefined || (grant && grant.repliedAt - grant.sentAt > ttl / 2)) grant = await request();
    if (!grant || grant.repliedAt < safeEnd(grant.sentAt, ttl)) return grant;
    const problem = `The lock ${JSON.stringify(claim.name)} had run out by the time that its store replied`;
    throw new TickrowError('TIMEOUT', `${problem}: raise atMostFor above ${ttl} ms`);
  }

  let grant;
  try {
    grant = await take();
    return grant;
  } finally {
    if (!grant && hasStrayRequest) void withdraw(() => store.release(claim, 0));
  }
}

/**
 * Until when a lock that was requested at `sentAt` is surely held. The margin is for a store that rounds to
 * milliseconds, a timer that fires a little late, and clocks whose rates differ by up to 0.1 %.
 */
export const safeEnd = (sentAt: number, ttl: number) => sentAt + ttl - (1 + Math.min(ttl / 10, 20) + ttl / 1000);
