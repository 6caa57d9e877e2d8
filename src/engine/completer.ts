import { SECOND } from '../model/duration.ts';
import { claimLost } from '../model/errors.ts';
import { OUTCOMES, type Outcome, type Output } from '../model/outcome.ts';
import type { Context } from '../store/context.ts';
import { encodedBytes } from '../store/database/sql.ts';
import { recordsOf } from '../store/jobs/delete.ts';
import type { Completion, CompletionResult } from '../store/queue/complete.ts';
import type { Attempt, Checkpoint } from './attempt.ts';
import type { Counters } from './counters.ts';
import { withinPacket } from './job-transaction.ts';

const RETRY_LOCKED = 50;
const RETRY_REFUSED = SECOND;
/** What one exchange may write, so that it ends well within its deadline. */
const BATCH_BYTES = 4 * 1024 * 1024;
/** A row of history costs about as much as this many bytes do. */
const BYTES_PER_ROW = 400;

export interface AttemptCompletion extends Completion {
  attempt: Attempt;
  checkpoints?: Checkpoint[];
  /** The database has refused it by itself. */
  refused?: boolean;
}

/** Hears of each attempt whose outcome has been stored, with the output that went with it. */
export type OnStored = (attempt: Attempt, outcome: Outcome, output: Output | undefined) => void;

function sizeOf({ job, outcome, output, steps, discard }: Completion): number {
  let bytes = discard ? recordsOf({ history_rows: job.historyRows, has_steps: job.hasSteps }) * BYTES_PER_ROW : 0;
  if (steps) for (const step of steps) bytes += BYTES_PER_ROW + encodedBytes(step.value) + encodedBytes(step.error);
  if (outcome?.result) bytes += encodedBytes(outcome.result);
  if (outcome?.error) bytes += 2 * encodedBytes(JSON.stringify(outcome.error));
  for (const line of output?.lines ?? []) {
    bytes += BYTES_PER_ROW + encodedBytes(line.message) + encodedBytes(line.fields);
  }
  return bytes;
}

function settleCheckpoints(checkpoints: Checkpoint[], stored: boolean): void {
  for (const checkpoint of checkpoints) {
    if (stored) checkpoint.resolve();
    else checkpoint.reject(claimLost());
  }
}

/**
 * Holds outcomes, steps, log lines and progress until they are stored, or their claim is known to be lost. An attempt has one
 * completion here at a time, so its writes keep their order.
 */
export class Completer {
  /** Every completion that is not stored yet, wherever it is waiting. */
  readonly #unstored = new Map<Attempt, AttemptCompletion>();
  #ready: AttemptCompletion[] = [];
  #locked: AttemptCompletion[] = [];
  #lockedAt = 0;
  /** Parts of batches that the database refused. Each goes in an exchange of its own, from `at` on. */
  #refused: { batch: AttemptCompletion[]; at: number }[] = [];

  constructor(
    private readonly context: Context,
    private readonly counters: Counters,
    private readonly onStored?: OnStored,
  ) {}

  get size(): number {
    return this.#unstored.size;
  }

  /** How many completions `take` has to give. */
  get ready(): number {
    return this.#ready.length;
  }

  attempts(): Iterable<Attempt> {
    return this.#unstored.keys();
  }

  /** When something that had to wait can be tried again. */
  get retryAt(): number {
    const locked = this.#locked.length ? this.#lockedAt + RETRY_LOCKED : Infinity;
    return Math.min(locked, this.#refused[0]?.at ?? Infinity);
  }

  /** Takes what the attempt has to store: its output and steps, and its outcome once it has ended. */
  add(attempt: Attempt): void {
    if (this.#unstored.has(attempt)) return;
    const { state, job, handling, committed } = attempt;
    const { store, log } = this.context;
    const ended = state.is === 'ended';
    const outcome = ended ? withinPacket(attempt, state.outcome, store.engine.maxStatementBytes, log) : undefined;
    const output = attempt.takeOutput();
    const checkpoints = attempt.takeCheckpoints();
    const steps = checkpoints?.map(({ write }) => write);
    const discard = outcome?.kind === 'succeed' && handling.task.settings.keep?.done === 0;
    if (output || steps || discard || (outcome && !committed)) {
      const completion = {
        attempt,
        task: handling.task.name,
        job,
        outcome,
        output,
        steps,
        checkpoints,
        discard,
        changed: committed,
      };
      this.#unstored.set(attempt, completion);
      this.#ready.push(completion);
    } else if (outcome) this.#announce(attempt, outcome, undefined);
  }

  /** The next batch, bounded by rows and by bytes. */
  take(count: number, now: number): AttemptCompletion[] {
    if (this.#locked.length && now >= this.#lockedAt + RETRY_LOCKED) {
      this.#ready = this.#ready.concat(this.#locked.splice(0));
    }
    let taken = 0;
    for (let bytes = 0; taken < Math.min(count, this.#ready.length) && bytes < BATCH_BYTES; taken++) {
      bytes += sizeOf(this.#ready[taken]!);
    }
    return this.#ready.splice(0, taken);
  }

  takeRefused(now: number): AttemptCompletion[] | undefined {
    return now >= (this.#refused[0]?.at ?? Infinity) ? this.#refused.shift()!.batch : undefined;
  }

  /** The database could not be reached. If `uncertain`, the batch may have been stored all the same. */
  retry(batch: AttemptCompletion[], uncertain: boolean): void {
    for (const completion of batch) completion.uncertain ||= uncertain;
    this.#ready = batch.concat(this.#ready);
  }

  /**
   * The database refused an exchange with this batch in it. Halving finds the completion that is at fault, which is then
   * tried again and again, apart from all others. `alone` says that the exchange held nothing else.
   */
  split(batch: AttemptCompletion[], alone: boolean, now: number): void {
    if (batch.length === 0) return;
    if (batch.length === 1 && alone) {
      batch[0]!.refused = true;
      // One a second, however many there are.
      this.#refused.push({ batch, at: Math.max(now, this.#refused.at(-1)?.at ?? 0) + RETRY_REFUSED });
      return;
    }
    const half = alone ? batch.length >> 1 : batch.length;
    const parts = [batch.slice(0, half), batch.slice(half)].filter((part) => part.length);
    this.#refused.unshift(...parts.map((part) => ({ batch: part, at: now })));
  }

  /** Whether some completion keeps being refused. */
  get failing(): boolean {
    return this.#refused.length > 0;
  }

  acknowledge(batch: AttemptCompletion[], results: CompletionResult[]): void {
    let changed = false;
    batch.forEach((completion, index) => {
      const result = results[index]!;
      if (result.state === 'locked') {
        completion.changed = true;
        if (this.#locked.push(completion) === 1) this.#lockedAt = this.context.clock.now();
        return;
      }
      // The database takes it after all, so the others that it refused need not wait their turns.
      if (completion.refused) for (const part of this.#refused) part.at = 0;
      const { attempt, job, outcome, output, steps, checkpoints } = completion;
      this.#unstored.delete(attempt);
      if (result.state === 'stored') {
        [job.historyRows, job.children] = [result.historyRows, result.children];
        job.hasRecords ||= Number(result.historyRows > 0);
        changed ||=
          result.outcome !== undefined && (result.children + job.hasWaits > 0 || result.outcome.kind !== 'succeed');
        if (steps) attempt.stepsStored(steps);
      }
      if (checkpoints) settleCheckpoints(checkpoints, result.state === 'stored');
      if (outcome) this.#conclude(attempt, result.state === 'stored' ? result.outcome : undefined, output);
      // It went on meanwhile.
      else if (attempt.state.is === 'ended' || attempt.hasCheckpoints) this.add(attempt);
    });
    if (changed) this.context.signals.changed();
  }

  #conclude(attempt: Attempt, stored: Outcome | undefined, output: Output | undefined): void {
    const { state } = attempt;
    if (state.is !== 'ended') return;
    const outcome = stored ?? (state.committed ? state.outcome : undefined);
    if (outcome) this.#announce(attempt, outcome, output);
    else if (state.outcome.kind !== 'release') {
      this.context.log.warn(attempt.describe(), 'A job’s outcome was dropped, because this server had lost its claim');
    }
  }

  /** Tells the listeners, the log and the counters of an outcome that has been stored. */
  #announce(attempt: Attempt, outcome: Outcome, output: Output | undefined): void {
    const { events, log } = this.context;
    const { state, job } = attempt;
    const { event } = OUTCOMES[outcome.kind];
    if (event === null || state.is !== 'ended') return;
    this.onStored?.(attempt, outcome, output);
    if (event === 'done') this.counters.ended(job, 'done');
    if (event === 'done' && !events.heard('done')) return;

    const { value, delay = 0 } = outcome;
    const about = { ...attempt.describe(), duration: state.duration };
    if (event === 'done') events.emit(event, { ...about, result: value });
    else if (event === 'snoozed') events.emit(event, { ...about, delay });
    else if (event === 'handedBack' || event === 'cancelled' || event === 'suspended') events.emit(event, about);
    else if (event === 'retrying') {
      this.counters.count('retried');
      log.warn({ ...attempt.describe(), delay, err: value }, 'A job failed, and will be retried');
      events.emit(event, { ...about, error: value, delay });
    } else {
      this.counters.ended(job, 'failed');
      log.error({ ...attempt.describe(), err: value }, 'A job failed');
      events.emit(event, { ...about, error: value });
    }
  }
}
