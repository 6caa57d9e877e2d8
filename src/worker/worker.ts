import { AsyncResource } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { batchingFor } from '../model/batching.ts';
import { after } from '../runtime/wait.ts';
import { exchange, type Exchanged } from '../store/claims/exchange.ts';
import type { Owner } from '../store/claims/fence.ts';
import { isPlain } from '../store/jobs/add.ts';
import { insertBatch, type NewJob } from '../store/jobs/insert.ts';
import { writerOf } from '../store/jobs/writer.ts';
import type { Attempt } from './attempt.ts';
import type { AttemptReport } from './outbox.ts';
import { shareSlots } from './shares.ts';
import { Slots, type SlotsWiring } from './slots.ts';
import type { Request, TaskQueue } from './task-queue.ts';

const RETRY_AFTER = 250;

/** Jobs that an exchange inserts for a caller. */
interface Cargo {
  jobs: NewJob[];
  resolve: (ids: string[]) => void;
  reject: (error: unknown) => void;
}

const isDueAndFree = (job: NewJob) => isPlain(job) && !job.delay && job.runAt === undefined && !job.concurrencyKey;

export interface WorkerWiring extends SlotsWiring {
  owner: Owner;
  /** False while the server is stopping, or cannot heartbeat. */
  mayClaim(): boolean;
  onError(error: unknown): void;
}

/** Trades outcomes for new jobs, in batches as large as the moment allows. */
export class Worker {
  readonly queues = new Map<string, TaskQueue>();
  /** A task that has not been asked for this many milliseconds is scanned from its head. */
  rescanAfter = 0;
  /** How many exchanges it has begun. */
  claims = 0;
  readonly #slots: Slots;
  readonly #batching: ReturnType<typeof batchingFor>;
  #exchanges = 0;
  /** The exchange that is still selecting. A second that began now would scan the same jobs. */
  #selecting?: number;
  #takingSuspect = false;
  #booked = false;
  #pausedUntil = 0;
  #closed = false;
  #cancelTimer?: () => void;
  #onDrained: (() => void)[] = [];
  // Bound, or a handler would run in the async context of whichever request enqueued the job that woke the worker.
  readonly #pumpHere = AsyncResource.bind(() => this.#pump());
  readonly #carryHere = AsyncResource.bind((request: Request, cargo: Cargo) => this.#exchange([], [request], cargo));

  constructor(private readonly wiring: WorkerWiring) {
    this.#batching = batchingFor(wiring.concurrency);
    this.#slots = new Slots(wiring, () => this.wake());
  }

  get running(): ReadonlySet<Attempt> {
    return this.#slots.running;
  }

  /** Looks for something to do, after whatever else is ready in this turn of the event loop. */
  wake(): void {
    if (this.#booked) return;
    this.#booked = true;
    setImmediate(this.#pumpHere);
  }

  /**
   * Stores new jobs in the transaction that claims them, which saves a commit between `enqueue` and the handler.
   * It declines unless it has nothing else to do, so that no caller waits on other work.
   */
  carry(jobs: NewJob[]): Promise<string[]> | undefined {
    const queue = this.queues.get(jobs[0]!.task);
    const now = performance.now();
    const idle = this.#exchanges === 0 && !this.#booked && now >= this.#pausedUntil && this.#free >= jobs.length;
    if (!idle || !queue?.vacant || !jobs.every((job) => job.task === jobs[0]!.task && isDueAndFree(job))) {
      return undefined;
    }
    if (!this.wiring.mayClaim() || this.#slots.quarantine.engaged) return undefined;
    for (const job of jobs) queue.added(-(job.priority ?? 0));
    // One more than it brings, to learn that the queue is empty again.
    const request = queue.ask(jobs.length + Number(this.#free > jobs.length), 'report', now, this.rescanAfter);
    return new Promise((resolve, reject) => void this.#carryHere(request, { jobs, resolve, reject }));
  }

  /** Resolves once no handler is running and every outcome is stored. */
  drained(): Promise<void> {
    this.wake();
    return new Promise((resolve) => this.#onDrained.push(resolve));
  }

  get hasUnstored(): boolean {
    return !this.wiring.outbox.empty;
  }

  close(): void {
    this.#closed = true;
    this.#cancelTimer?.();
  }

  get #empty(): boolean {
    return this.running.size === 0 && this.#exchanges === 0 && this.wiring.outbox.empty;
  }

  get #free(): number {
    return Math.min(this.#slots.free, this.#batching.size);
  }

  #pump(): void {
    this.#booked = false;
    if (this.#closed) return;
    if (this.#empty) for (const resolve of this.#onDrained.splice(0)) resolve();
    const now = performance.now();
    while (now >= this.#pausedUntil && this.#exchanges < this.#batching.exchanges && this.#selecting === undefined) {
      const reports = this.wiring.outbox.take(this.#batching.size, now);
      const requests = this.#requests(now);
      if (reports.length + requests.length === 0) break;
      void this.#exchange(reports, requests);
    }
    this.#armTimer(now);
  }

  #armTimer(now: number): void {
    let next = now < this.#pausedUntil ? this.#pausedUntil : this.wiring.outbox.retryAt;
    for (const { ready, blockedUntil } of this.queues.values()) {
      if (ready && blockedUntil > now) next = Math.min(next, blockedUntil);
    }
    this.#cancelTimer?.();
    this.#cancelTimer = next === Infinity ? undefined : after(Math.max(1, Math.ceil(next - now)), this.#pumpHere);
  }

  #requests(now: number): Request[] {
    const free = this.#free;
    if (free <= 0 || this.#takingSuspect || !this.wiring.mayClaim()) return [];
    const allowed = this.#slots.quarantine.allowed(this.running, this.#empty);
    if (allowed === 'nothing') return [];
    if (typeof allowed === 'object') return allowed.eligible ? [allowed.ask(1, 'take', now, 0)] : [];
    const askable = [...this.queues.values()].filter((queue) => queue.askable && queue.blockedUntil <= now);
    if (askable.length === 0) return [];
    return shareSlots(askable, free).map(([queue, limit]) => queue.ask(limit, allowed, now, this.rescanAfter));
  }

  async #exchange(reports: AttemptReport[], requests: Request[], cargo?: Cargo): Promise<void> {
    const { context, owner, outbox } = this.wiring;
    const asks = requests.map((request) => request.ask);
    const slots = asks.reduce((sum, ask) => sum + ask.limit, 0);
    const claim = ++this.claims;
    this.#exchanges++;
    this.#slots.reserved += slots;
    if (asks.length) this.#selecting = claim;
    this.#takingSuspect = asks[0]?.suspects === 'take';

    let attempted: Exchanged | undefined;
    let committed: Exchanged | undefined;
    try {
      committed = await exchange(context.store.engine, {
        owner,
        claim,
        reports,
        asks,
        insert: cargo && ((tx) => insertBatch(writerOf(tx), cargo.jobs)),
        beforeCommit: (about) => {
          attempted = about;
          requests.forEach(({ selected }, index) => selected(about.answers[index]!));
          if (this.#selecting === claim) this.#selecting = undefined;
          this.wake();
        },
      });
      cargo?.resolve(committed.inserted!);
      // The caller goes on first, as it would have: a handler may block.
      if (cargo) await nextTurn();
    } catch (error) {
      cargo?.reject(error);
      outbox.putBack(reports, error, attempted !== undefined);
      this.#pausedUntil = performance.now() + RETRY_AFTER;
      if (!this.#closed) this.wiring.onError(error);
    }

    this.#exchanges--;
    this.#slots.reserved -= slots;
    if (this.#selecting === claim) this.#selecting = undefined;
    this.#takingSuspect = false;
    requests.forEach(({ settle }, index) => settle(committed?.answers[index]));
    if (committed) outbox.acknowledge(reports, committed.receipts);
    // A claim that ran beside this exchange still counted these jobs as running.
    for (const { job } of committed ? reports : []) {
      const { name } = job.handling.task;
      if (!asks.some((ask) => ask.task === name)) this.queues.get(name)!.release(job);
    }
    // A claim whose commit was never answered may or may not hold.
    const mayStart = committed !== undefined && !this.#closed && this.wiring.mayClaim();
    attempted?.answers.forEach((answer, index) => this.#slots.fill(requests[index]!, answer, claim, mayStart));
    this.wake();
  }
}
