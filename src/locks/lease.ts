import { TickrowError } from '../model/errors.ts';
import type { LockClaim, LockStore } from '../model/lock-store.ts';
import { LONGEST_TIMER } from '../runtime/clock.ts';
import type { Logger } from '../runtime/logger.ts';
import { createLoop, type Loop } from '../runtime/loop.ts';
import { isInDoubt, isWorthRetrying, safeEnd, withdraw, type Grant } from './acquire.ts';
import type { LockTerms } from './options.ts';

interface LeaseParts {
  store: LockStore;
  log: Logger;
  claim: LockClaim;
  terms: LockTerms;
  grant: Grant;
}

/** A lock from its acquisition to its release. It knows by the monotonic clock how long the lock is surely held. */
export class Lease {
  readonly #loss = new AbortController();
  readonly #renewals = new Set<Promise<unknown>>();
  #keeper?: Loop;
  /** Until when the keeper renews it. */
  #keptUntil = -Infinity;
  #endsAt: number;
  /** A request got no reply, and may yet reach the store after the release. */
  #mayStayHeld: boolean;
  #timer?: NodeJS.Timeout;
  #finished = false;

  constructor(private readonly parts: LeaseParts) {
    this.#endsAt = safeEnd(parts.grant.sentAt, parts.terms.atMostFor);
    this.#mayStayHeld = parts.grant.hasStrayRequest;
    if (parts.terms.keepAlive) this.#keepUntil(Infinity);
    this.#watch();
  }

  /** Looks at the clock first, since no timer fires while the event loop is blocked. */
  get signal(): AbortSignal {
    if (performance.now() >= this.#endsAt) this.#lose('ran out');
    return this.#loss.signal;
  }

  async extend(ttl: number): Promise<boolean> {
    if (this.#finished || this.signal.aborted) return false;
    const { store, claim, terms, grant } = this.parts;
    // A stray acquisition would set the hold back to `atMostFor`, so anything longer has to be kept up by renewals.
    const surely = grant.hasStrayRequest ? Math.min(ttl, terms.atMostFor) : ttl;
    const sentAt = performance.now();
    const renewal = store.extend(claim, ttl);
    this.#renewals.add(renewal);
    try {
      if (await renewal) this.#endsAt = Math.max(this.#endsAt, safeEnd(sentAt, surely));
      else this.#lose('was taken away');
    } catch (error) {
      this.#mayStayHeld ||= isInDoubt(error);
      throw error;
    } finally {
      this.#renewals.delete(renewal);
    }
    if (surely < ttl) this.#keepUntil(sentAt + ttl);
    return !this.signal.aborted;
  }

  /** Releases the lock, and returns whether it was lost before. It never rejects: the work is done, and locks expire. */
  async finish(): Promise<{ lost: boolean }> {
    const lost = this.signal.aborted;
    this.#finished = true;
    this.#stopTimers();
    // A renewal that arrived after the release would undo it.
    await Promise.allSettled(this.#renewals);
    const sentAt = performance.now();
    try {
      return { lost: !(await this.#release()) || lost };
    } catch (err) {
      const giveUp = () => {
        this.#mayStayHeld ||= isInDoubt(err);
        this.parts.log.warn({ lock: this.parts.claim.name, err }, 'A lock could not be released');
      };
      // The first request may have freed it, so the reply to a second says nothing about a loss.
      if (isWorthRetrying(err, sentAt)) await this.#release().catch(giveUp);
      else giveUp();
      return { lost };
    } finally {
      if (this.#mayStayHeld) void withdraw(() => this.#release());
    }
  }

  async #release(): Promise<boolean> {
    const { store, claim, terms, grant } = this.parts;
    const owed = grant.repliedAt + terms.atLeastFor - performance.now();
    return store.release(claim, Math.max(0, Math.ceil(owed)));
  }

  #watch() {
    if (this.signal.aborted) return;
    const left = Math.max(0, this.#endsAt - performance.now());
    this.#timer = setTimeout(() => this.#watch(), Math.min(left, LONGEST_TIMER));
  }

  #keepUntil(end: number) {
    if (this.#finished || this.#loss.signal.aborted) return;
    this.#keptUntil = Math.max(this.#keptUntil, end);
    this.#keeper ??= this.#keepAlive();
  }

  /** Does not wait for replies, so that one stalled connection does not cost the lock. */
  #keepAlive(): Loop {
    const { log, claim, terms } = this.parts;
    const interval = terms.atMostFor / 3;
    const onError = (err: unknown) => {
      log.warn({ lock: claim.name, err }, 'A lock could not be renewed');
      loop.wake(Math.min(interval / 3, 1000));
    };
    const pass = async () => {
      if (this.#endsAt < this.#keptUntil) this.extend(terms.atMostFor).catch(onError);
      return interval;
    };
    const loop = createLoop({ pass, onError });
    loop.wake(interval);
    return loop;
  }

  #lose(how: string) {
    if (this.#finished || this.#loss.signal.aborted) return;
    const { log, claim } = this.parts;
    const reason = new TickrowError('LOCK_LOST', `The lock ${JSON.stringify(claim.name)} ${how} before its work ended`);
    this.#stopTimers();
    this.#loss.abort(reason);
    log.warn({ lock: claim.name, how }, 'A lock was lost before its work ended');
  }

  #stopTimers() {
    clearTimeout(this.#timer);
    void this.#keeper?.stop();
  }
}
