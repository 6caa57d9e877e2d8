import { duration, type Duration } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Job } from '../model/job.ts';
import { finalFailure } from '../model/outcome.ts';
import { validate } from '../model/validate.ts';
import type { Attempt, Transact } from './attempt.ts';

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
