import type { Knex } from 'knex';
import type { TickrowError } from '../model/errors.ts';
import type { Outcome } from '../model/outcome.ts';
import type { Claim } from '../store/claims/fence.ts';
import type { Picked } from '../store/claims/pick.ts';
import type { RowId } from '../store/database/ids.ts';
import { Journal } from './journal.ts';
import type { Handling } from './registry.ts';

export type Transact = <T>(attempt: Attempt, work: (trx: Knex.Transaction) => PromiseLike<T> | T) => Promise<T>;

/** A claimed job, from its claim until its outcome is stored. What most handlers never use is made on demand. */
export class Attempt implements Claim {
  readonly id: RowId;
  readonly attempt: number;
  /** By `performance.now()`. */
  startedAt = 0;
  duration = 0;
  journal?: Journal;
  /** Why its signal was aborted. */
  abortedFor?: TickrowError;
  /** What `job.snooze` or `job.fail` asked for. It stands even if the handler catches their throw. */
  verdict?: Outcome;
  /** A `job.transaction` that is under way. */
  transacting?: Promise<unknown>;
  /** Ends that transaction. */
  onAbandoned?: (reason: TickrowError) => void;
  /** The outcome that a `job.transaction` has committed. */
  committed?: Outcome;
  /** Set once the handler has ended or been abandoned. */
  outcome?: Outcome;
  /** Its outcome went into a commit that was never answered. */
  unsure = false;
  #controller?: AbortController;

  constructor(
    readonly handling: Handling,
    readonly row: Picked,
    readonly claim: number,
  ) {
    this.id = row.id;
    this.attempt = row.attempt + 1;
  }

  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.abortedFor) this.#controller.abort(this.abortedFor);
    return this.#controller.signal;
  }

  /** The first reason stands. */
  abort(reason: TickrowError): void {
    this.abortedFor ??= reason;
    this.#controller?.abort(this.abortedFor);
  }

  openJournal(): Journal {
    return (this.journal ??= new Journal(this.startedAt));
  }

  /** The fields of every event about it. */
  describe() {
    const { schedule, period } = this.row;
    return { id: String(this.id), task: this.handling.task.name, attempt: this.attempt, schedule, period };
  }
}
