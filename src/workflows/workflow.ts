import { AsyncResource } from 'node:async_hooks';
import type { Attempt } from '../engine/attempt.ts';
import { DAY, SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import { finalFailure, type Outcome } from '../model/outcome.ts';
import { recordError } from '../model/recorded-error.ts';
import {
  TIMED_OUT,
  type StepKind,
  type StepRecord,
  type StepResult,
  type StepState,
  type StepWrite,
  type WakeTime,
} from '../model/step.ts';
import { setImmediate } from '../runtime/clock.ts';
import { stepFailure, storageFailure } from './failures.ts';
import { StepLedger, type Step } from './step-ledger.ts';
import type { StepStore } from './step-store.ts';

const LONGEST_SUSPENSION = 36_500 * DAY;
/** A retry is left to a later run, unless other steps keep this run open for so long after it is due. */
const RETRY_OVERDUE = SECOND;

/** Ends the handler's promise on its behalf. */
export interface Interrupt {
  resolve(value: undefined): void;
  reject(error: unknown): void;
}

/** Why the run must end before its handler does. Without an `outcome`, the attempt's aborted signal decides. */
interface Stop {
  error: unknown;
  outcome?: Outcome;
}

/** A step that will be tried again. */
interface Backoff {
  /** Present if it failed in this run. */
  failed?: { error: unknown };
  /** Starts the next try. Present once the backoff is on record. */
  retry?: () => void;
}

interface Failure {
  step: Step;
  followed?: Promise<void>;
}

type State =
  | { is: 'running' }
  /** No new step starts, and nothing more is delivered. */
  | { is: 'stopping'; stop: Stop }
  /** The handler has ended, and `finish` passes that on once running steps are stored. */
  | { is: 'finishing'; finish: () => void }
  | { is: 'suspended'; at: number }
  | { is: 'closed' };

/** A new one each time, so that a handler which waits for it can be collected. */
const never = <T>() => new Promise<T>(() => {});

/**
 * One run of a handler that uses steps. It gives the handler each step's result as its ledger orders them, one at a time.
 * When only waits are left, it suspends the job. To end a run it never throws into the handler: it leaves its promises
 * pending, and settles the attempt through `interrupt`.
 */
export class Workflow {
  #state: State = { is: 'running' };
  readonly ledger: StepLedger;
  readonly #loadedAt: number;
  readonly #waits = new Set<Step>();
  readonly #backoffs = new Map<Step, Backoff>();
  /** The last failed step that the handler got, until it is on record that another step followed. */
  #failure?: Failure;
  /** Functions, reads and writes that are under way. */
  #busy = 0;
  #refreshing?: { again: boolean };
  /** The handler's code has not had a turn of the event loop since it last reached or received a step. */
  #yielding = false;
  #idleSince?: number;
  #cancelTimer?: () => void;
  /** Resolves once the record of a wait that the handler got early is stored. Other commits must follow that one. */
  unstored?: Promise<void>;

  constructor(
    private readonly attempt: Attempt,
    readonly store: StepStore,
    private readonly interrupt: Interrupt,
    records: StepState[],
  ) {
    this.#loadedAt = attempt.clock.now();
    this.ledger = new StepLedger(records, attempt.job.generation, store);
  }

  /** Resolves to the step's settled record. `start` is called unless the step is on record as settled or waiting. */
  reach(name: string, kind: StepKind, start: (step: Step) => Promise<void>): Promise<StepRecord> {
    if (this.#state.is !== 'running') return this.late();
    const misuse = this.ledger.misuseOf(name, kind);
    if (misuse) return this.fail(misuse);
    this.yield();
    return new Promise((deliver) => {
      const { record, known } = this.ledger.reach(name, kind);
      const dueAt = this.#loadedAt + (record.dueIn ?? Infinity);
      const step = { record, reachedAt: this.attempt.clock.now(), dueAt, start, deliver };
      if (record.settled !== null) this.ledger.replay(step, record.settled);
      else if (known && record.status === 'waiting') this.#waits.add(step);
      else if (known && record.dueIn! > 0) this.#awaitRetry(step);
      else this.#start(step, known ? undefined : this.#failure);
    });
  }

  /** Records that the handler goes on from a failure, before it does. A refund that is cut short leaves no other trace. */
  #follow(failure: Failure): Promise<void> {
    return (failure.followed ??= this.store.save(this.write(failure.step, { followed: 1 })).then(() => {
      if (this.#failure === failure) this.#failure = undefined;
    }));
  }

  #start(step: Step, follows?: Failure): void {
    const { attempt, unstored } = this;
    if (attempt.abortReason ?? attempt.outcome) return this.stop(attempt.abortReason);
    const { kind } = step.record;
    // Their payloads are read now, before the handler can change them. They commit with their record, after `unstored`.
    if (kind === 'run' || kind === 'runMany') return void this.track(step.start(step));
    const start = () => (kind === 'step' || !unstored ? step.start(step) : unstored.then(() => step.start(step)));
    // To the handler it is running already, so an outcome that is decided meanwhile does not keep it from starting.
    const startUnlessAborted = () => (attempt.abortReason ? this.stop(attempt.abortReason) : start());
    void this.track(follows ? this.#follow(follows).then(startUnlessAborted) : start());
  }

  /** Keeps the run open until `work` has settled. If it rejects, the run ends, and the handler never sees the error. */
  async track(work: Promise<unknown>): Promise<void> {
    this.#busy++;
    try {
      await work;
    } catch (error) {
      this.#storageFailed(error);
    }
    this.#busy--;
    this.advance();
  }

  /** As `track`, for something that the handler awaits. Its promise is left pending if the run is ending. */
  read<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve) => {
      const deliver = (value: T) => {
        if (this.#state.is !== 'running') return void this.late();
        resolve(value);
        this.yield();
      };
      void this.track(work.then(deliver));
    });
  }

  #storageFailed(error: unknown): void {
    if (error instanceof TickrowError && (error.code === 'CLAIM_LOST' || error.code === 'CANCELLED')) {
      this.attempt.abort(error);
    }
    if (this.attempt.abortReason) this.stop(this.attempt.abortReason);
    else this.stop(error, storageFailure(this.attempt, error));
  }

  /** Fails the job for good, once running steps are stored. Returns a promise for the handler that never settles. */
  fail<T>(error: unknown): Promise<T> {
    if (this.#state.is === 'suspended') return this.late();
    if (this.#state.is !== 'closed') this.attempt.decide(finalFailure(error));
    this.stop(error);
    return never();
  }

  /** Ends the run once running steps are stored. Later calls are ignored. */
  stop(error: unknown, outcome?: Outcome): void {
    if (this.#state.is === 'running') this.#state = { is: 'stopping', stop: { error, outcome } };
    this.yield();
  }

  /** The record to store for a step. */
  write(step: Step, changes: Partial<StepRecord>, wake?: WakeTime): StepWrite {
    return { ...step.record, ...changes, wake, age: this.attempt.clock.now() - step.reachedAt };
  }

  /** Gives a step its place in the order. Call `stored` once the write has committed, or `withdraw` if it has not. */
  prepareSettlement(step: Step, result: StepResult, tries = step.record.tries) {
    const { settled, stored, withdraw } = this.ledger.settle(step);
    const write = this.write(step, { ...result, tries, settled, status: result.error === null ? 'done' : 'failed' });
    return { write, stored: () => stored(write), withdraw };
  }

  async settle(step: Step, result: StepResult, tries?: number): Promise<void> {
    if (this.#state.is === 'closed') return;
    const { write, stored } = this.prepareSettlement(step, result, tries);
    await this.store.save(write);
    stored();
  }

  /** Records a failed try. */
  async backOff(step: Step, error: unknown, tries: number, delay: number): Promise<void> {
    if (this.#state.is === 'closed') return;
    step.dueAt = this.attempt.clock.now() + delay;
    this.#backoffs.set(step, { failed: { error } });
    const recorded = JSON.stringify(recordError(error));
    const changes = { status: 'retrying', tries, error: recorded } as const;
    await this.store.save(this.write(step, changes, { after: delay }));
    step.record = { ...step.record, ...changes };
    step.dueAt = this.attempt.clock.now() + delay;
    this.#awaitRetry(step);
  }

  #awaitRetry(step: Step): void {
    this.#backoffs.set(step, { ...this.#backoffs.get(step), retry: AsyncResource.bind(() => this.#start(step)) });
  }

  /** A running step may itself be awaiting one of these, and then the run would never end. Returns when the next is overdue. */
  #retryOverdue(): number {
    let next = Infinity;
    for (const [step, { retry }] of this.#backoffs) {
      const overdueAt = retry ? step.dueAt + RETRY_OVERDUE : Infinity;
      if (overdueAt > this.attempt.clock.now()) next = Math.min(next, overdueAt);
      else {
        this.#backoffs.delete(step);
        retry!();
      }
    }
    return next;
  }

  /** Call once a step's wait is stored. Anything that ends it later wakes the job, and this checks whether it has ended already. */
  await(step: Step): void {
    this.#waits.add(step);
    this.refresh();
  }

  /** Reads the waiting steps again, to find those that have ended. */
  refresh(): void {
    if (this.#state.is !== 'running' || this.#waits.size === 0) return;
    if (this.#refreshing) return void (this.#refreshing.again = true);
    const read: { again: boolean } = (this.#refreshing = { again: true });
    const readWaits = async () => {
      // Waits that were stored by one commit share one read.
      await new Promise((resolve) => setImmediate(resolve));
      while (read.again) {
        read.again = false;
        const states = new Map((await this.store.read('waiting')).map((state) => [state.name, state]));
        for (const step of this.#waits) {
          step.record = states.get(step.record.name) ?? step.record;
          step.dueAt = this.attempt.clock.now() + (step.record.dueIn ?? Infinity);
        }
      }
      this.#refreshing = undefined;
    };
    void this.track(readWaits());
  }

  /** The handler has returned or thrown. Its remaining waits are dropped. */
  handlerEnded(finish: () => void): void {
    if (this.#state.is === 'suspended') void this.late();
    if (this.#state.is !== 'running' && this.#state.is !== 'stopping') return;
    this.#state = { is: 'finishing', finish };
    this.advance();
  }

  /** Ends the run at once. Returns the outcome that its steps call for, if they call for one. */
  abandon(): Outcome | undefined {
    const outcome = this.#state.is === 'stopping' ? this.#state.stop.outcome : undefined;
    this.#close({ is: 'closed' });
    return this.#interruption() ?? outcome;
  }

  get suspended(): boolean {
    return this.#state.is === 'suspended';
  }

  /**
   * Returns a promise that never settles, for a call that comes after the run has ended. After a suspension such a call
   * shows that the handler was not waiting only for steps, as after a race whose loser is still open, so the job is woken.
   */
  late<T>(): Promise<T> {
    if (this.#state.is === 'suspended' && this.#state.at !== Infinity) {
      this.store.suspendedTooSoon(this.attempt.clock.now() - this.#state.at);
      this.#state = { is: 'suspended', at: Infinity };
    }
    return never();
  }

  /** Lets the handler have a turn, and then advances. */
  yield(): void {
    this.#idleSince = undefined;
    if (this.#yielding) return;
    this.#yielding = true;
    const resume = () => {
      this.#yielding = false;
      this.advance();
    };
    setImmediate(() => (this.attempt.turn ? void this.attempt.turn().then(resume) : resume()));
  }

  /** Does the next thing that is due: delivers a step, ends a wait, or ends the run. */
  advance(): void {
    const state = this.#state;
    if (state.is === 'finishing' && this.#busy === 0) {
      this.#close({ is: 'closed' });
      return state.finish();
    }
    if (this.#yielding) return;
    if (state.is === 'stopping' && this.#busy === 0) {
      const { error, outcome } = state.stop;
      return this.#end({ is: 'closed' }, this.#interruption() ?? outcome, error);
    }
    if (state.is !== 'running' || this.#deliver()) return;
    this.#settleReadyWaits();
    const retryAt = this.#busy > 0 ? this.#retryOverdue() : undefined;
    this.#cancelTimer?.();
    if (this.#waits.size + this.#backoffs.size === 0) return;

    const { clock } = this.attempt;
    const idle = this.#busy === 0 && !this.attempt.transaction;
    this.#idleSince = idle ? (this.#idleSince ?? clock.now()) : undefined;
    const suspendAt = (this.#idleSince ?? Infinity) + this.store.linger;
    if (suspendAt <= clock.now()) {
      const outcome = this.#suspension();
      return this.#end({ is: 'suspended', at: this.#idleSince! }, outcome, outcome.value);
    }
    const dueAt = this.#refreshing ? Infinity : earliest(this.#waits);
    const advanceAt = retryAt ?? suspendAt;
    if (Math.min(dueAt, advanceAt) === Infinity) return;
    const wait = Math.max(1, Math.ceil(Math.min(dueAt, advanceAt) - clock.now()));
    this.#cancelTimer = clock.after(wait, () => (dueAt < advanceAt ? this.refresh() : this.advance()));
  }

  #deliver(): boolean {
    const step = this.ledger.takeNext();
    if (!step) return false;
    if (step.record.status === 'failed' && !step.record.followed) this.#failure = { step };
    step.deliver(step.record);
    this.yield();
    return true;
  }

  #settleReadyWaits(): void {
    if (this.#waits.size === 0 || this.#refreshing) return;
    const ready = [...this.#waits].filter(({ record }) => record.ready);
    for (const step of ready.sort((a, b) => a.record.ready!.at - b.record.ready!.at)) {
      const { value, error } = step.record.ready!;
      this.#waits.delete(step);
      try {
        this.ledger.reserve(step, value);
      } catch (tooLarge) {
        return void this.fail(tooLarge);
      }
      if (this.#isForegone(step)) this.#settleEarly(step, { value, error });
      else void this.track(this.settle(step, { value, error }));
    }
  }

  /** Whether a replay would end this wait next and in the same way: nothing else is open, and what ended it stands. */
  #isForegone({ record }: Step): boolean {
    const stands = record.kind === 'sleep' || (record.kind === 'waitFor' && record.ready!.value !== TIMED_OUT);
    const alone = this.#busy === 0 && !this.attempt.transaction && this.ledger.open === 1;
    return stands && alone && this.ledger.caughtUp;
  }

  /** Lets the handler go on while the record is being stored. */
  #settleEarly(step: Step, result: StepResult): void {
    const { write, stored } = this.prepareSettlement(step, result);
    stored();
    this.unstored = this.track(this.store.save(write));
    this.#deliver();
  }

  #suspension(): Outcome {
    const wait = Math.min(earliest(this.#waits), earliest(this.#backoffs.keys())) - this.attempt.clock.now();
    const delay = wait === Infinity ? undefined : Math.min(Math.max(0, Math.ceil(wait)), LONGEST_SUSPENSION);
    for (const [step, { failed }] of this.#backoffs) {
      if (failed) return { ...stepFailure(step.record.name, failed.error), kind: 'retryStep', delay };
    }
    return { kind: 'suspend', delay };
  }

  /** For a run that is ended early after a step has failed. Steps that could go on do not sit out that one's backoff. */
  #interruption(): Outcome | undefined {
    const suspension = this.#suspension();
    if (suspension.kind !== 'retryStep') return undefined;
    const allWait = this.ledger.undelivered === 0 && this.ledger.open === this.#waits.size + this.#backoffs.size;
    return allWait ? suspension : { ...suspension, delay: 0 };
  }

  #end(state: State, outcome: Outcome | undefined, error: unknown): void {
    this.#close(state);
    // A cancellation overrides any outcome as it is stored.
    if (outcome) this.attempt.decide(outcome);
    if (this.attempt.outcome?.kind === 'suspend') this.interrupt.resolve(undefined);
    else this.interrupt.reject(error ?? this.attempt.outcome?.value);
  }

  #close(state: State): void {
    this.#state = state;
    this.#cancelTimer?.();
  }
}

function earliest(steps: Iterable<Step>): number {
  let first = Infinity;
  for (const { dueAt } of steps) first = Math.min(first, dueAt);
  return first;
}
