import { isLockWait } from './failure.ts';
import { now } from './real-time.ts';

/** A little under the connections' `innodb_lock_wait_timeout`, which MySQL allows no lower than a second. */
const FULL_WAIT = 900;
/** How long after such a wait calls go on taking care. */
const REMEMBER = 3000;

/** Runs one piece of work at a time, in order. */
class Queue {
  length = 0;
  #last: Promise<unknown> = Promise.resolve();

  run<T>(work: () => Promise<T>): Promise<T> {
    this.length++;
    const result = this.#last.then(work).finally(() => this.length--);
    this.#last = result.catch(() => {});
    return result;
  }
}

/** One try of a call. Once it has a connection it calls `start`, and if that returns true, fails at a locked row. */
export type Try<T> = (start: () => boolean) => Promise<T>;

/**
 * Keeps calls that an open transaction has blocked from filling a pool. Once one has waited in vain, only one at a time
 * may wait inside the database. The others fail at once on a locked row and come back later, also one at a time, so
 * that a call which nothing blocks finds a connection however many are stuck.
 */
export class LockWaits {
  readonly #waiting = new Queue();
  readonly #polling = new Queue();
  readonly #underWay = new Set<{ began: number }>();
  #waitedAt = -Infinity;

  /** A try that is still under way counts too, since it hands its connection on before its error gets here. */
  get #someoneIsBlocked(): boolean {
    const time = now();
    return time - this.#waitedAt <= REMEMBER || [...this.#underWay].some(({ began }) => time - began > FULL_WAIT);
  }

  /** Returns a function that makes the next try of one call. */
  triesOf<T>(once: Try<T>): () => Promise<T> {
    let blocked = false;
    /** It has waited though it was told not to, as an UPDATE does. */
    let mustWait = false;
    const attempt = async (mayWait: () => boolean) => {
      const timing = { began: Infinity };
      let nowait = false;
      try {
        return await once(() => {
          timing.began = now();
          this.#underWay.add(timing);
          return (nowait = !mayWait());
        });
      } catch (error) {
        if (!isLockWait(error)) throw error;
        blocked = true;
        if (now() - timing.began > FULL_WAIT) {
          this.#waitedAt = now();
          mustWait ||= nowait;
        }
        throw error;
      } finally {
        this.#underWay.delete(timing);
      }
    };
    return () => {
      if (!blocked) return attempt(() => !this.#someoneIsBlocked);
      // Polling alone could starve a call that needs many rows, which others keep locking for a moment.
      if (mustWait || this.#waiting.length === 0) return this.#waiting.run(() => attempt(() => true));
      return this.#polling.run(() => attempt(() => false));
    };
  }
}
