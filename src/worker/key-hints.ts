import { FIRST_HELD_LANE } from '../model/lane.ts';
import { PERIOD_KEY_PREFIX } from '../model/schedule.ts';
import type { Answer, Gate, Picked } from '../store/claims/pick.ts';

const WIDE_WINDOW = 1000;
/** Whoever ends a job frees its key. The sweep is for when that server stops first, or the job is cancelled. */
const SWEEP_INTERVAL = 2000;

/** What this server believes about the `concurrencyKey`s of one task. */
export class KeyHints {
  /** Jobs have keys, so the next claim needs a gate. */
  inUse = false;
  /** Some jobs were waiting for a key when the task was last probed. */
  #held = false;
  #wide = false;
  #freed = new Set<string>();
  #sweptAt = -Infinity;
  #sweepDue = false;
  #sweepFrom = FIRST_HELD_LANE;

  /** Takes what a probe saw. True if the held jobs should now be swept for free keys. */
  probed(held: boolean | undefined): boolean {
    this.#held = held ?? this.#held;
    const unswept = this.#sweepFrom > FIRST_HELD_LANE || performance.now() - this.#sweptAt >= SWEEP_INTERVAL;
    if (!held || !unswept) return false;
    this.inUse = this.#sweepDue = true;
    return true;
  }

  /** A job has ended. True if that freed a key. */
  release({ key, schedule }: Picked): boolean {
    // A period that had its key to itself may have gained a follower since.
    const freed = key ?? (this.#held && schedule !== null ? PERIOD_KEY_PREFIX + schedule : null);
    if (freed === null) return false;
    this.#freed.add(freed);
    this.inUse = true;
    return true;
  }

  /** Hands over what a gate needs to admit up to `limit` jobs. */
  take(limit: number): Pick<Gate, 'window' | 'freed' | 'sweepFrom'> {
    const taken = {
      window: this.#wide ? Math.max(limit, WIDE_WINDOW) : limit,
      freed: [...this.#freed],
      sweepFrom: this.#sweepDue ? this.#sweepFrom : undefined,
    };
    this.#freed.clear();
    this.#sweepDue = false;
    return taken;
  }

  /** Takes back the keys of a gate that could not use them. */
  restore({ freed }: Gate): void {
    for (const key of freed) this.#freed.add(key);
  }

  learn(answer: Answer): void {
    this.inUse = answer.keyed === true || this.#freed.size > 0 || this.#sweepDue;
    this.#wide = answer.held === true && answer.more;
    this.#sweepFrom = answer.sweptTo ?? this.#sweepFrom;
    if (answer.sweptTo) this.#sweptAt = performance.now();
  }
}
