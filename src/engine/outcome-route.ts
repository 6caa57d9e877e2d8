/** With fewer outcomes, writing them takes less time than a second commit would. */
export const FEWEST_APART = 10;

/** Of each round of claims, the last few are a trial of the other route. They are compared with as many before them. */
const ROUND = 64;
const TRIAL = 5;
/** The first trial comes early, so that a short backlog gains too. */
const FIRST_ROUND = 16;
/** About this many trials decide. */
const REMEMBERED = 8;
/** No trial counts for more than this, so that one stall decides nothing for long. */
const GREATEST_RATIO = 1.5;

export type Route = 'together' | 'apart';

/**
 * Decides whether outcomes share the transaction of the claim that refills their slots, or go beside it on another
 * connection. Apart, the claim need not wait for their writes, but its commit may wait for theirs. Which is faster depends
 * on the database's disk and spare cores, so both are timed.
 */
export class OutcomeRoute {
  /** The logarithm of how many times longer claims have taken together than apart. */
  #gainApart = 0;
  #trials = 0;
  #claimsLeft = FIRST_ROUND;
  #spent = { together: 0, apart: 0 };

  /** For the next claim. */
  get current(): Route {
    const [better, other] = this.#gainApart > 0 ? (['apart', 'together'] as const) : (['together', 'apart'] as const);
    return this.#claimsLeft > TRIAL ? better : other;
  }

  /** Takes how long that claim took. */
  record(duration: number): void {
    // The first claim of a trial still meets the other route's writes.
    const isCompared = this.#claimsLeft < 2 * TRIAL && this.#claimsLeft !== TRIAL;
    if (isCompared) this.#spent[this.current] += duration;
    if (--this.#claimsLeft > 0) return;

    const ratio = Math.min(Math.max(this.#spent.together / this.#spent.apart || 1, 1 / GREATEST_RATIO), GREATEST_RATIO);
    this.#gainApart += (Math.log(ratio) - this.#gainApart) / Math.min(++this.#trials, REMEMBERED);
    this.#spent = { together: 0, apart: 0 };
    this.#claimsLeft = ROUND;
  }
}
