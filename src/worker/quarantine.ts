import { SECOND } from '../model/duration.ts';
import type { Ask } from '../store/claims/pick.ts';
import type { Attempt } from './attempt.ts';
import type { TaskQueue } from './task-queue.ts';

const FIRST_PATIENCE = 10 * SECOND;

/**
 * Empties the server for a job that has crashed twice, so that it runs alone. If long jobs are in the way, the server
 * goes back to work until they have ended, and then tries again with twice the patience.
 */
export class Quarantine {
  #waitingFor?: { queue: TaskQueue; since: number };
  #inTheWay: Attempt[] = [];
  #alone?: Attempt;
  #patience = FIRST_PATIENCE;

  /** Whether it may be holding claims back. */
  get engaged(): boolean {
    return this.#waitingFor !== undefined || this.#alone !== undefined;
  }

  /** A claim left such a job behind. */
  sighted(queue: TaskQueue): void {
    this.#waitingFor ??= { queue, since: performance.now() };
  }

  entered(attempt: Attempt): void {
    this.#alone = attempt;
    this.#patience = FIRST_PATIENCE;
  }

  /**
   * What may be claimed now: nothing, one job of this queue, or anything but such jobs.
   * `empty` means that no handler is running, no claim is under way and every outcome is stored.
   */
  allowed(running: ReadonlySet<Attempt>, empty: boolean): 'nothing' | TaskQueue | Exclude<Ask['suspects'], 'take'> {
    if (this.#alone && running.has(this.#alone)) return 'nothing';
    this.#alone = undefined;
    if (this.#waitingFor) {
      const { queue, since } = this.#waitingFor;
      if (!empty && performance.now() - since < this.#patience) return 'nothing';
      this.#waitingFor = undefined;
      if (empty) return queue;
      this.#inTheWay = [...running];
      this.#patience *= 2;
    }
    if (this.#inTheWay.length) this.#inTheWay = this.#inTheWay.filter((attempt) => running.has(attempt));
    return this.#inTheWay.length ? 'ignore' : 'report';
  }
}
