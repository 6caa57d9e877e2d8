import { AsyncResource } from 'node:async_hooks';
import { getHeapStatistics } from 'node:v8';
import { batchingFor } from '../model/batching.ts';
import { RELEASED } from '../model/outcome.ts';
import { setImmediate } from '../runtime/clock.ts';
import type { Context } from '../store/context.ts';
import { isRefusal } from '../store/database/failure.ts';
import { compareIds } from '../store/database/ids.ts';
import type { Transaction } from '../store/database/session.ts';
import type { HandlerPool } from '../store/handler-pool.ts';
import { isPlain } from '../store/jobs/add.ts';
import { insertBatch, type NewJob } from '../store/jobs/insert.ts';
import { writerOf } from '../store/jobs/writer.ts';
import { SMALL_PAYLOAD, type ClaimedJob } from '../store/queue/claimed-job.ts';
import type { Server } from '../store/queue/complete.ts';
import { exchange, takesOneTrip, type ExchangeResult } from '../store/queue/exchange.ts';
import { liveDeclarations } from '../store/servers/roster.ts';
import { notifyIfFree, type NewNotification, type Notified } from '../store/workflows/notifications.ts';
import { Attempt } from './attempt.ts';
import type { AttemptCompletion, Completer } from './completer.ts';
import { execute, type Executor } from './execute.ts';
import type { Faults } from './faults.ts';
import { FEWEST_APART, OutcomeRoute } from './outcome-route.ts';
import { Quarantine } from './quarantine.ts';
import { shareSlots } from './shares.ts';
import type { PendingClaim, TaskQueue } from './task-queue.ts';

const RETRY_UNAVAILABLE = 250;
/** The large payloads of running jobs may take this much. Parsed, they take several times more. */
const PAYLOAD_MEMORY = getHeapStatistics().heap_size_limit / 16;
/** What one response of the database may hold of them. */
const CLAIM_BYTES = 32 * 1024 * 1024;
/** Beyond its slots, a server stops claiming with this many outcomes unstored, since each would run again in a crash. */
const MOST_UNSTORED = 1000;
/** While handlers queue for `job.transaction`, free slots are gathered for this many milliseconds, to share one claim. */
const GATHER_SLOTS = 20;
const UNCERTAIN_CLAIMS_KEPT = 10_000;

export interface DispatcherOptions {
  context: Context;
  server: Server;
  concurrency: number;
  completer: Completer;
  executor: Executor;
  faults: Faults;
  handlerPool: Pick<HandlerPool, 'waiting'>;
  /** False while the server is stopping, or cannot heartbeat. */
  mayClaim(): boolean;
  /** A claim may have committed without this server learning which jobs it took. */
  onUncertainClaim(): void;
}

/** A write that an exchange makes for a caller of `enqueue` or `notify`. */
interface CallerWrite {
  write: (tx: Transaction) => Promise<unknown>;
  resolve(written: unknown): void;
  reject(error: unknown): void;
}

const isDueAndFree = (job: NewJob) =>
  isPlain(job) && !job.delay && job.runAt === undefined && !job.concurrencyKey && !job.group;
const memoryOf = ({ bytes }: ClaimedJob) => (bytes > SMALL_PAYLOAD ? bytes : 0);

/** Fills a server's slots: it trades outcomes for new jobs, in batches as large as the moment allows, and starts them. */
export class Dispatcher {
  readonly queues = new Map<string, TaskQueue>();
  readonly running = new Set<Attempt>();
  /** The numbers of claims whose commit got no response. No handler has started under them. */
  readonly uncertainClaims = new Set<number>();
  /** A task that has not been claimed from for this many milliseconds is scanned from its head. */
  rescanAfter = 0;
  /** How many exchanges it has begun, which is also the number of the latest. */
  exchanges = 0;
  /** The task that had a job suspended last, and so the likeliest to have one resumed by a notification. */
  lastToWait?: TaskQueue;
  readonly #underWay = new Set<number>();
  readonly #batching: ReturnType<typeof batchingFor>;
  readonly #quarantine = new Quarantine();
  readonly #outcomeRoute = new OutcomeRoute();
  /** Slots that claims under way have set aside. */
  #reserved = 0;
  #freeMemory = PAYLOAD_MEMORY;
  /** An exchange that no other may begin beside: it is scanning many jobs, or claiming one that must run alone. */
  #exclusive?: number;
  #woken = false;
  #pausedUntil = 0;
  #gatherUntil = 0;
  #closed = false;
  #cancelTimer?: () => void;
  #onIdle: (() => void)[] = [];
  // Bound, or a handler would run in the async context of whichever request enqueued the job that woke the server.
  readonly #dispatchHere = AsyncResource.bind(() => this.#dispatch());
  readonly #writeHere = AsyncResource.bind((claim: PendingClaim, caller: CallerWrite) =>
    this.#exchange([], [claim], caller),
  );

  constructor(private readonly options: DispatcherOptions) {
    this.#batching = batchingFor(options.concurrency);
  }

  /** The tasks that `runOn` lets this server run now. */
  get eligibleTasks(): string[] {
    return [...this.queues].flatMap(([name, { eligible }]) => (eligible ? name : []));
  }

  /** Looks for something to do, after whatever else is ready in this turn of the event loop. */
  wake(): void {
    if (this.#woken) return;
    this.#woken = true;
    setImmediate(this.#dispatchHere);
  }

  /** Stores new jobs in the transaction that claims them, which saves a commit between `enqueue` and the handler. */
  insertAndClaim(jobs: NewJob[]): Promise<string[]> | undefined {
    const { task } = jobs[0]!;
    const queue = this.queues.get(task);
    if (!this.#isIdleWithRoomFor(jobs.length) || !queue?.vacant) return undefined;
    if (!jobs.every((job) => job.task === task && isDueAndFree(job))) return undefined;
    for (const job of jobs) queue.added(-(job.priority ?? 0));
    return this.#writeAndClaim(queue, jobs.length, false, (tx) => insertBatch(writerOf(tx), jobs));
  }

  /** The same for `notify`, and the job that it is likely to resume. */
  notifyAndClaim(notification: NewNotification): Promise<Notified> | undefined {
    const queue = this.lastToWait;
    if (!this.#isIdleWithRoomFor(1) || !queue?.vacant) return undefined;
    queue.added(0, true);
    return this.#writeAndClaim(queue, 1, true, async (tx) => {
      const notified = await notifyIfFree(tx, notification);
      return { ...notified, tasks: notified.tasks.filter((task) => task !== queue.handling.task.name) };
    });
  }

  /** It takes a caller's write only if it has nothing else to do, so that no caller waits on other work. */
  #isIdleWithRoomFor(jobs: number): boolean {
    if (this.#underWay.size > 0 || this.#woken || this.#free < jobs) return false;
    return this.options.context.clock.now() >= this.#pausedUntil && this.options.mayClaim() && this.#quarantine.lifted;
  }

  #writeAndClaim<T>(queue: TaskQueue, jobs: number, replays: boolean, write: (tx: Transaction) => Promise<T>) {
    // One more than it brings, to learn that the queue is empty again.
    const count = jobs + Number(this.#free > jobs);
    const claim = queue.beginClaim(count, this.rescanAfter, { inlineBytes: this.#inlineBytes(count), replays });
    return new Promise<T>((resolve, reject) => void this.#writeHere(claim, { write, resolve, reject }));
  }

  /** Resolves once no handler is running, every outcome is stored, and it knows of nothing that it may claim. */
  idle(): Promise<void> {
    this.wake();
    return new Promise((resolve) => this.#onIdle.push(resolve));
  }

  /** Returns a test of whether a claim is this server's to end: it has an attempt here, or its exchange is under way. */
  knownClaims(): (job: Pick<ClaimedJob, 'id' | 'claim'>) => boolean {
    const attempts = [...this.running, ...this.options.completer.attempts()];
    const known = new Set(attempts.map(({ job }) => `${job.id} ${job.claim}`));
    return ({ id, claim }) => this.#underWay.has(claim) || known.has(`${id} ${claim}`);
  }

  close(): void {
    this.#closed = true;
    this.#cancelTimer?.();
  }

  get #empty(): boolean {
    return this.running.size === 0 && this.#underWay.size === 0 && this.options.completer.size === 0;
  }

  get #free(): number {
    const { concurrency, completer } = this.options;
    if (completer.size > concurrency + MOST_UNSTORED) return 0;
    return Math.min(concurrency - this.running.size - this.#reserved, this.#batching.size);
  }

  /** Each of the exchanges that can overlap gets its share. */
  get #claimBytes(): number {
    return Math.min(this.#freeMemory / this.#batching.exchanges, CLAIM_BYTES);
  }

  #inlineBytes(count: number): number {
    return Math.max(SMALL_PAYLOAD, Math.floor(this.#claimBytes / count));
  }

  #dispatch(): void {
    this.#woken = false;
    if (this.#closed) return;
    const { completer, context } = this.options;
    const now = context.clock.now();
    while (
      now >= this.#pausedUntil &&
      this.#underWay.size < this.#batching.exchanges &&
      this.#exclusive === undefined
    ) {
      const refused = completer.takeRefused(now);
      const claims = refused ? [] : this.#beginClaims(now);
      const route = this.#hasChoiceOfRoute(claims) ? this.#outcomeRoute.current : undefined;
      const claimsOnly = route === 'apart' || claims[0]?.queue.refused;
      const completions = refused ?? (claimsOnly ? [] : completer.take(this.#batching.size, now));
      if (completions.length + claims.length === 0) break;
      const exchanging = this.#exchange(completions, claims);
      if (route) void exchanging.then(() => this.#outcomeRoute.record(context.clock.now() - now));
    }
    if (this.#empty) for (const resolve of this.#onIdle.splice(0)) resolve();
    this.#armTimer(now);
  }

  /** Whether these claims leave a connection idle, and do not need the outcomes to be stored first. */
  #hasChoiceOfRoute(claims: PendingClaim[]): boolean {
    const { completer, concurrency } = this.options;
    if (concurrency > this.#batching.size || this.#reserved > 0) return false;
    if (claims.length === 0 || completer.ready < FEWEST_APART || completer.ready > concurrency) return false;
    const requests = claims.map((claim) => claim.request);
    return takesOneTrip(requests) && !requests.some((request) => request.limits);
  }

  #armTimer(now: number): void {
    let next = now < this.#pausedUntil ? this.#pausedUntil : Infinity;
    const consider = (at: number) => void (at > now && at < next && (next = at));
    consider(this.options.completer.retryAt);
    consider(this.#quarantine.changesAt);
    if (this.options.handlerPool.waiting) consider(this.#gatherUntil);
    for (const { ready, blockedUntil } of this.queues.values()) if (ready) consider(blockedUntil);
    this.#cancelTimer?.();
    this.#cancelTimer =
      next === Infinity ? undefined : this.options.context.clock.after(Math.ceil(next - now), this.#dispatchHere);
  }

  #beginClaims(now: number): PendingClaim[] {
    const free = this.#free;
    if (free <= 0 || !this.options.mayClaim()) return [];
    // It claims early once so few are queueing that the connections could run dry.
    if (now < this.#gatherUntil && 3 * this.options.handlerPool.waiting > free) return [];
    const admission = this.#quarantine.admission(this.running, this.#empty, now);
    if (admission === 'nothing') return [];
    const { alone, crashLimit } = admission;
    const room = { inlineBytes: this.#inlineBytes(free), crashLimit, alone: alone !== undefined };
    if (alone) return alone.eligible ? [alone.beginClaim(1, 0, room)] : [];

    const claimable = [...this.queues.values()].filter(
      (queue) => queue.claimable && queue.blockedUntil <= now && !(queue.needsMemory && this.#freeMemory <= 0),
    );
    if (claimable.length === 0) return [];
    this.#gatherUntil = now + GATHER_SLOTS;
    const refused = claimable.find((queue) => queue.refused);
    const shares = shareSlots(refused ? [refused] : claimable, free);
    return shares.map(([queue, count]) => queue.beginClaim(count, this.rescanAfter, room));
  }

  async #exchange(completions: AttemptCompletion[], claims: PendingClaim[], caller?: CallerWrite): Promise<void> {
    const { context, server } = this.options;
    const requests = claims.map((claim) => claim.request);
    const slots = requests.reduce((sum, request) => sum + request.count, 0);
    const number = ++this.exchanges;
    const alone = requests[0]?.alone === true;
    this.#underWay.add(number);
    this.#reserved += slots;
    if (alone || !takesOneTrip(requests)) this.#exclusive = number;
    const claimEnded = requests[0] && this.#quarantine.beginClaim(requests[0].crashLimit);

    const claimant = { server, claim: number, bytes: this.#claimBytes };
    const underWay = exchange(context.store.engine, { claimant, completions, requests, first: caller?.write });
    void underWay.selected.then((results) => {
      claims.forEach(({ selected }, index) => selected(results[index]!));
      if (this.#exclusive === number && !alone) this.#exclusive = undefined;
      this.wake();
    });
    const result = await underWay.result;
    if (caller && result.state === 'committed') {
      caller.resolve(result.written);
      // The caller goes on first, as it would have: a handler may block.
      await new Promise((resolve) => setImmediate(resolve));
    }

    this.#underWay.delete(number);
    this.#reserved -= slots;
    claimEnded?.();
    if (this.#exclusive === number) this.#exclusive = undefined;
    if (result.state === 'committed') this.#committed(completions, claims, result);
    else {
      caller?.reject(result.error);
      if (result.state === 'uncertain' && claims.length) this.#rememberUncertain(number);
      this.#failed(completions, claims, result, caller !== undefined);
    }
    this.wake();
  }

  #committed(
    completions: AttemptCompletion[],
    claims: PendingClaim[],
    result: ExchangeResult & { state: 'committed' },
  ) {
    const { completer, faults, context } = this.options;
    claims.forEach(({ ended }, index) => ended(result.claimed[index], result.fellBack));
    completer.acknowledge(completions, result.completed);
    if (completions.length && !completer.failing) faults.clear('complete');
    if (faults.has('claim') && ![...this.queues.values()].some((queue) => queue.refused)) faults.clear('claim');
    // A claim that ran beside this exchange still counted these jobs as running.
    for (const { attempt, outcome } of completions) {
      const { name } = attempt.handling.task;
      if (outcome && !claims.some(({ request }) => request.task === name)) this.queues.get(name)!.release(attempt.job);
    }
    const mayStart = !this.#closed && this.options.mayClaim();
    claims.forEach(({ queue }, index) => {
      const { jobs, needsEmptyServer } = result.claimed[index]!;
      if (needsEmptyServer && this.#quarantine.drainFor(queue, context.clock.now())) void this.#electDrainer(queue);
      for (const job of jobs) this.#start(queue, job, mayStart);
    });
  }

  /** In an outage everything waits. After a refusal each part goes by itself, so that a bad one holds up no other. */
  #failed(
    completions: AttemptCompletion[],
    claims: PendingClaim[],
    result: ExchangeResult & { error: unknown },
    forCaller: boolean,
  ) {
    const { completer, faults, context } = this.options;
    const now = context.clock.now();
    const outage = result.state === 'uncertain' || !isRefusal(result.error);
    const single = !forCaller && claims.length + Math.min(completions.length, 1) === 1;
    for (const { queue, ended } of claims) {
      ended();
      queue.refused ||= !outage;
      if (!outage && single) queue.backOff();
    }
    if (outage) {
      completer.retry(completions, result.state === 'uncertain');
      this.#pausedUntil = now + RETRY_UNAVAILABLE;
    } else completer.split(completions, single, now);
    if (this.#closed || !(outage || (single && completions.length <= 1))) return;
    faults.report(completions.length ? 'complete' : 'claim', result.error);
  }

  /** Only the newest server of a task drains for it, or one job would stop the whole cluster's claims. */
  async #electDrainer({ handling }: TaskQueue): Promise<void> {
    const { context, server } = this.options;
    const live = await liveDeclarations(context.store.engine).catch(() => []);
    const newest = live.findLast(({ declared }) =>
      declared.tasks.some(([name, { pinned }]) => name === handling.task.name && pinned !== false),
    );
    if (!newest || compareIds(newest.id, server.id) <= 0) return;
    this.#quarantine.leaveToAnother(context.clock.now());
    this.wake();
  }

  #rememberUncertain(claim: number): void {
    this.uncertainClaims.add(claim);
    if (this.uncertainClaims.size > UNCERTAIN_CLAIMS_KEPT) {
      this.uncertainClaims.delete(this.uncertainClaims.values().next().value!);
    }
    this.options.onUncertainClaim();
  }

  /** Starts a claimed job's handler. If it may not start, the claim is released under its own fence. */
  #start(queue: TaskQueue, job: ClaimedJob, mayStart: boolean): void {
    const { context, executor, completer } = this.options;
    const attempt = new Attempt(queue.handling, job, context.clock);
    if (!mayStart) {
      attempt.end(RELEASED);
      return completer.add(attempt);
    }
    this.#quarantine.started(attempt, queue);
    queue.running++;
    this.running.add(attempt);
    this.#freeMemory -= memoryOf(job);
    if (context.events.heard('started')) context.events.emit('started', attempt.describe());
    void execute(attempt, executor).then(() => {
      this.running.delete(attempt);
      this.#freeMemory += memoryOf(job);
      job.payload = null;
      queue.handlerEnded(job, attempt.age);
      if (attempt.outcome?.kind === 'suspend') this.lastToWait = queue;
      completer.add(attempt);
      this.wake();
    });
  }
}
