import { TickrowError } from '../model/errors.ts';
import type { LockClaim, LockStore } from '../model/lock-store.ts';

/** A lock just taken. Times are from `performance.now()`; the store's own lies between them. */
export interface Grant {
  token: number | null;
  askedAt: number;
  answeredAt: number;
}

/** A failure that took longer than this is not repeated: by then another server may have done the work and gone. */
const PROMPT = 4000;

/** Whether a request that failed may have been carried out all the same. */
const isInDoubt = (error: unknown) => !(error instanceof TickrowError) || error.code === 'DATABASE_UNAVAILABLE';

export const isWorthRepeating = (error: unknown, askedAt: number) =>
  isInDoubt(error) && performance.now() - askedAt < PROMPT;

/** Takes a lock, or gives `null` if another holds it. It asks a second time if the answer is lost or comes late. */
export async function acquire(store: LockStore, claim: LockClaim, ttl: number): Promise<Grant | null> {
  async function ask() {
    const askedAt = performance.now();
    const taken = await store.acquire(claim, ttl);
    return taken && { token: taken.token, askedAt, answeredAt: performance.now() };
  }

  const began = performance.now();
  try {
    let grant = await ask().catch((error: unknown) => {
      if (!isWorthRepeating(error, began)) throw error;
    });
    if (grant === undefined || (grant && grant.answeredAt - grant.askedAt > ttl / 2)) grant = await ask();
    if (!grant || grant.answeredAt < safeEnd(grant.askedAt, ttl)) return grant;
  } catch (error) {
    // The store may hold the lock for a caller who will never use it. If this fails too, the lock expires.
    if (isInDoubt(error)) (async () => store.release(claim, 0))().catch(() => {});
    throw error;
  }
  const problem = `The lock ${JSON.stringify(claim.name)} had run out by the time that its store answered`;
  throw new TickrowError('TIMEOUT', `${problem}: raise atMostFor above ${ttl} ms`);
}

/**
 * Until when a lock that was asked for at `askedAt` is surely held. The margin is for a store that rounds to
 * milliseconds, a timer that fires a little late, and clocks whose rates differ by up to 0.1 %.
 */
export const safeEnd = (askedAt: number, ttl: number) => askedAt + ttl - (1 + Math.min(ttl / 10, 20) + ttl / 1000);
