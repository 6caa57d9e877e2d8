import { TickrowError } from '../model/errors.ts';
import type { Receipt, Report } from '../store/claims/record.ts';
import type { Context } from '../store/context.ts';
import { announce } from './announce.ts';
import type { Attempt } from './attempt.ts';
import type { Tally } from './tally.ts';

const LOCKED_RETRY = 50;
/** Fits any `max_allowed_packet`. */
const SMALL_RESULT = 128 * 1024;

export type AttemptReport = Report & { job: Attempt };

const discards = (attempt: Attempt) => attempt.handling.task.settings.keep?.done === 0;

/** Outcomes on their way to the database. Each is tried again until it is stored, or its claim is known to be lost. */
export class Outbox {
  #due: Attempt[] = [];
  #locked: Attempt[] = [];
  #lockedAt = 0;
  #unstored = 0;

  constructor(
    private readonly context: Context,
    private readonly tally: Tally,
  ) {}

  get empty(): boolean {
    return this.#unstored === 0;
  }

  /** When those whose rows were locked are to be tried again, by `performance.now()`. */
  get retryAt(): number {
    return this.#locked.length ? this.#lockedAt + LOCKED_RETRY : Infinity;
  }

  add(attempt: Attempt): void {
    // job.transaction has stored all that there is to store.
    if (attempt.committed && !attempt.journal && !discards(attempt)) {
      return announce(this.context, this.tally, attempt, attempt.committed);
    }
    this.#due.push(attempt);
    this.#unstored++;
  }

  take(limit: number, now: number): AttemptReport[] {
    if (now >= this.retryAt) this.#due = this.#due.concat(this.#locked.splice(0));
    return this.#due.splice(0, limit).map((job) => ({
      job,
      outcome: job.outcome,
      notes: job.journal?.take(),
      discard: discards(job),
    }));
  }

  /** The exchange failed. If `unsure`, it may have committed all the same. */
  putBack(reports: AttemptReport[], error: unknown, unsure: boolean): void {
    const tooLarge = error instanceof TickrowError && error.code === 'TOO_LARGE';
    for (const { job, notes, outcome } of reports) {
      if (notes && !unsure) job.journal!.restore(notes);
      if (tooLarge && (outcome?.result?.length ?? 0) > SMALL_RESULT) job.outcome = { ...outcome!, result: null };
      job.unsure ||= unsure;
    }
    this.#due = reports.map((report) => report.job).concat(this.#due);
  }

  acknowledge(reports: AttemptReport[], receipts: Receipt[]): void {
    let changed = false;
    reports.forEach(({ job, notes }, index) => {
      const receipt = receipts[index]!;
      if (receipt.state === 'locked') {
        if (notes) job.journal!.restore(notes);
        if (this.#locked.push(job) === 1) this.#lockedAt = performance.now();
        return;
      }
      this.#unstored--;
      const outcome =
        receipt.state === 'stored' ? receipt.outcome : (job.committed ?? (job.unsure ? job.outcome : undefined));
      if (outcome) announce(this.context, this.tally, job, outcome);
      else if (job.outcome!.kind !== 'unstarted') {
        this.context.log.warn(job.describe(), 'A job’s outcome was dropped, because this server had lost its claim');
      }
      changed ||= receipt.state === 'stored' && (receipt.hasChildren || outcome!.status === 'pending');
    });
    if (changed) this.context.signals.changed();
  }
}
