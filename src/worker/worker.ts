import { AsyncResource } from 'node:async_hooks';
import { UNSTARTED, type Outcome } from '../model/outcome.ts';
import { after } from '../runtime/wait.ts';
import { exchange, type Exchanged } from '../store/claims/exchange.ts';
import { isSuspect } from '../store/claims/pick.ts';
import type { Owner } from '../store/claims/record.ts';
import type { Context } from '../store/context.ts';
import { Attempt } from './attempt.ts';
import { execute, type Executor } from './execute.ts';
import type { AttemptReport, Outbox } from './outbox.ts';
import { Quarantine } from './quarantine.ts';
import { shareSlots } from './shares.ts';
import type { Request, TaskQueue } from './task-queue.ts';

const EXCHANGES_AT_ONCE = 2;
const LARGEST_BATCH = 1000;
/** Below this, halving a batch so that two overlap costs more in round trips than it gains. */
const SMALLEST_HALF = 50;
const RETRY_AFTER = 250;

export interface WorkerWiring {
  context: Context;
  owner: Owner;
  concurrency: number;
  outbox: Outbox;
  executor: Executor;
  /** False while the server is stopping, or cannot heartbeat. */
  mayClaim(): boolean;
  onError(error: unknown): void;
}

/** Fills this server's slots: claims jobs, runs them and stores their outcomes, in batches as large as the moment allows. */
export class Worker {
  readonly queues = new Map<string, TaskQueue>();
  readonly running = new Set<Attempt>();
  /** A task that has not been asked for this many milliseconds is scanned from its head. */
  rescanAfter = 0;
  readonly #quarantine = new Quarantine();
  readonly #batch: number;
  #reserved = 0;
  #exchanges = 0;
  #claims = 0;
  #takingSuspect = false;
  #booked = false;
  #pausedUntil = 0;
  #closed = false;
  #cancelTimer?: () => void;
  #onDrained: (() => void)[] = [];
  // Bound, or a handler would run in the async context of whichever request enqueued the job that woke the worker.
  readonly #pumpHere = AsyncResource.bind(() => this.#pump());

  constructor(private readonly wiring: WorkerWiring) {
    this.#batch = Math.min(LARGEST_BATCH, Math.max(SMALLEST_HALF, Math.ceil(wiring.concurrency / EXCHANGES_AT_ONCE)));
  }

  /** Looks for something to do, after whatever else is ready in this turn of the event loop. */
  wake(): void {
    if (this.#booked) return;
    this.#booked = true;
    setImmediate(this.#pumpHere);
  }

  /** Resolves once no handler is running and every outcome is stored. */
  drained(): Promise<void> {
    this.wake();
    return new Promise((resolve) => this.#onDrained.push(resolve));
  }

  close(): void {
    this.#closed = true;
    this.#cancelTimer?.();
  }

  get #empty(): boolean {
    return this.running.size === 0 && this.#exchanges === 0 && this.wiring.outbox.empty;
  }

  #pump(): void {
    this.#booked = false;
    if (this.#closed) return;
    if (this.#empty) for (const resolve of this.#onDrained.splice(0)) resolve();
    const now = performance.now();
    while (now >= this.#pausedUntil && this.#exchanges < EXCHANGES_AT_ONCE) {
      const reports = this.wiring.outbox.take(this.#batch, now);
      const requests = this.#requests(now);
      if (reports.length + requests.length === 0) break;
      void this.#exchange(reports, requests);
    }
    this.#armTimer(now);
  }

  #armTimer(now: number): void {
    let next = now < this.#pausedUntil ? this.#pausedUntil : this.wiring.outbox.retryAt;
    for (const { ready, blockedUntil } of this.queues.values())
      if (ready && blockedUntil > now) next = Math.min(next, blockedUntil);
    this.#cancelTimer?.();
    this.#cancelTimer = next === Infinity ? undefined : after(Math.max(1, Math.ceil(next - now)), this.#pumpHere);
  }

  #requests(now: number): Request[] {
    const free = Math.min(this.wiring.concurrency - this.running.size - this.#reserved, this.#batch);
    if (free <= 0 || this.#takingSuspect || !this.wiring.mayClaim()) return [];
    const allowed = this.#quarantine.allowed(this.running, this.#empty);
    if (allowed === 'nothing') return [];
    if (typeof allowed === 'object') return allowed.eligible ? [allowed.ask(1, 'take', now, 0)] : [];
    const askable = [...this.queues.values()].filter((queue) => queue.askable && queue.blockedUntil <= now);
    if (askable.length === 0) return [];
    return shareSlots(askable, free).map(([queue, limit]) => queue.ask(limit, allowed, now, this.rescanAfter));
  }

  async #exchange(reports: AttemptReport[], requests: Request[]): Promise<void> {
    const { context, owner, outbox } = this.wiring;
    const asks = requests.map((request) => request.ask);
    const slots = asks.reduce((sum, ask) => sum + ask.limit, 0);
    const claim = ++this.#claims;
    this.#exchanges++;
    this.#reserved += slots;
    this.#takingSuspect = asks[0]?.suspects === 'take';

    let attempted: Exchanged | undefined;
    const beforeCommit = (about: Exchanged) => (attempted = about);
    const committed = await exchange(context.store.engine, { owner, claim, reports, asks, beforeCommit }).catch(
      (error: unknown) => {
        outbox.putBack(reports, error, attempted !== undefined);
        this.#pausedUntil = performance.now() + RETRY_AFTER;
        if (!this.#closed) this.wiring.onError(error);
      },
    );

    this.#exchanges--;
    this.#reserved -= slots;
    this.#takingSuspect = false;
    requests.forEach(({ settle }, index) => settle(committed?.answers[index]));
    if (committed) outbox.acknowledge(reports, committed.receipts);
    if (attempted) this.#receive(requests, attempted, claim, committed !== undefined);
    this.wake();
  }

  /** A claim whose commit was never answered may or may not hold. Its jobs are given back, under the same fence. */
  #receive(requests: Request[], { answers, claimedAt }: Exchanged, claim: number, committed: boolean): void {
    const mayStart = committed && !this.#closed && this.wiring.mayClaim();
    const attempts = requests.map(({ queue }, index) => {
      const { jobs, suspect } = answers[index]!;
      if (suspect) this.#quarantine.sighted(queue);
      return jobs.map((row) => new Attempt(queue.handling, row, claim, claimedAt));
    });
    requests.forEach(({ queue }, index) => {
      for (const attempt of attempts[index]!) {
        if (mayStart) this.#start(queue, attempt);
        else this.#report(attempt, UNSTARTED);
      }
    });
  }

  #start(queue: TaskQueue, attempt: Attempt): void {
    const { context, executor } = this.wiring;
    queue.running++;
    this.running.add(attempt);
    if (isSuspect(attempt.row)) this.#quarantine.entered(attempt);
    if (context.events.heard('started')) context.events.emit('started', attempt.describe());
    attempt.startedAt = performance.now();
    void execute(attempt, executor).then((outcome) => {
      attempt.duration = performance.now() - attempt.startedAt;
      this.running.delete(attempt);
      queue.ended(attempt);
      this.#report(attempt, outcome);
      this.wake();
    });
  }

  #report(attempt: Attempt, outcome: Outcome): void {
    attempt.outcome = outcome;
    this.wiring.outbox.add(attempt);
  }
}
