import type { Knex } from 'knex';
import { duration, type Duration } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Job } from '../model/job.ts';
import { finalFailure, type Outcome } from '../model/outcome.ts';
import { validate } from '../model/validate.ts';
import type { Picked } from '../store/claims/pick.ts';
import type { Claim } from '../store/claims/record.ts';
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

/** What the handler is given. Its functions are getters, so that they can be destructured. */
export class HandlerJob implements Job {
  readonly id: string;
  readonly task: string;
  readonly attempt: number;
  readonly period: Date | null;
  readonly schedule: string | null;
  readonly #of: Attempt;
  readonly #transact: Transact;

  constructor(attempt: Attempt, transact: Transact) {
    this.id = String(attempt.id);
    this.task = attempt.handling.task.name;
    this.attempt = attempt.attempt;
    // A cron handler is promised a period, even for a job that was enqueued by hand.
    this.period = attempt.row.period ?? (attempt.handling.schedule ? new Date() : null);
    this.schedule = attempt.row.schedule;
    this.#of = attempt;
    this.#transact = transact;
  }

  get signal() {
    return this.#of.signal;
  }

  get log() {
    return this.#of.openJournal().log;
  }

  get progress() {
    return this.#of.openJournal().progress;
  }

  get transaction(): Job['transaction'] {
    return (work) => this.#transact(this.#of, work);
  }

  get snooze() {
    return (length: Duration): never => {
      this.#of.verdict ??= { kind: 'snoozed', status: 'pending', delay: validate(duration, length, 'job.snooze') };
      throw new TickrowError('STOPPED', 'job.snooze ends the handler by throwing');
    };
  }

  get fail() {
    return (reason: string | Error): never => {
      const value =
        reason && typeof reason === 'object'
          ? reason
          : new TickrowError('JOB_FAILED', String(reason ?? 'job.fail was called'));
      this.#of.verdict ??= finalFailure(value);
      throw value;
    };
  }
}
