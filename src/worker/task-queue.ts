import { PERIOD_LANE } from '../model/lane.ts';
import type { Answer, Ask, Gate } from '../store/claims/pick.ts';
import type { TaskSighting } from '../store/claims/probe.ts';
import type { Attempt } from './attempt.ts';
import { Cursor } from './cursor.ts';
import { KeyHints } from './key-hints.ts';
import type { Handling } from './registry.ts';

/** A task whose handlers end sooner than this, in milliseconds, gives its slots back about as fast as it gets them. */
const QUICK = 5;

/** An ask that is under way. */
export interface Request {
  queue: TaskQueue;
  ask: Ask;
  /** Takes the answer before it has committed, so that the next claim need not scan the same jobs. */
  selected: (answer: Answer) => void;
  /** Takes the answer once it has, or nothing if the claim failed. */
  settle: (answer?: Answer) => void;
}

/** What this server believes about one task's pending jobs. All of it is hints: the claim decides. */
export class TaskQueue {
  /** Whether `runOn` lets this server run the task now. */
  eligible = true;
  /** It may have a job that can start. */
  ready = false;
  /** That job may be a period. */
  urgent = false;
  /** Its handlers that are running here, and the slots that claims under way have set aside for it. */
  running = 0;
  askedAt = 0;
  /** By `performance.now()`. */
  blockedUntil = 0;
  readonly #cursor = new Cursor();
  readonly #keys = new KeyHints();
  #news = 0;
  #releases = 0;
  #typicalDuration = Infinity;
  #atGate = false;

  constructor(readonly handling: Handling) {}

  get quick(): boolean {
    return this.#typicalDuration < QUICK;
  }

  /** Only one claim at a time can pass a gate. */
  get askable(): boolean {
    return this.ready && this.eligible && !this.#atGate;
  }

  /** It has no job that can start, and a new one would need no gate. */
  get vacant(): boolean {
    return this.eligible && !this.ready && !this.#gated;
  }

  get #gated(): boolean {
    const { concurrency, rateLimit } = this.handling.task.settings;
    return this.#keys.inUse || concurrency !== undefined || rateLimit !== undefined;
  }

  added(lane: number, backdated = false): void {
    this.#wake();
    if (lane === PERIOD_LANE) this.urgent = true;
    this.#cursor.added(lane, backdated);
  }

  /** Call as a probe begins. What comes back takes what it saw. */
  beginProbe(): (sighting: TaskSighting) => void {
    const sawHead = this.#cursor.beginProbe();
    return ({ head, held }) => {
      if (head) sawHead(head, this.ready);
      if (head?.lane === PERIOD_LANE) this.urgent = true;
      if (this.#keys.probed(held) || head) this.#wake();
    };
  }

  ended(attempt: Attempt): void {
    const { duration } = attempt;
    this.running--;
    this.#typicalDuration =
      this.#typicalDuration === Infinity ? duration : 0.9 * this.#typicalDuration + 0.1 * duration;
    this.release(attempt);
  }

  /** Its place under the task's limits is free, or will be for a claim that stores its outcome. */
  release({ row }: Attempt): void {
    this.blockedUntil = 0;
    this.#releases++;
    if (this.#keys.release(row)) this.#wake();
  }

  /** Sets `limit` slots aside. */
  ask(limit: number, suspects: Ask['suspects'], now: number, rescanAfter: number): Request {
    // A scan from the head sees a new job of higher priority at once, so it is used whenever it can be afforded.
    if (now - this.askedAt > rescanAfter || suspects === 'take') this.#cursor.added(PERIOD_LANE, true);
    const ask: Ask = {
      task: this.handling.task.name,
      limit,
      from: this.#cursor.position,
      suspects,
      gate: this.#gate(limit),
    };
    const [news, releases, advance] = [this.#news, this.#releases, this.#cursor.beginClaim()];
    this.askedAt = now;
    this.running += limit;
    this.#atGate = ask.gate !== undefined;

    const selected = (answer: Answer) => {
      advance(answer.reached, false);
      this.#learn(answer, news === this.#news);
      if (answer.blockedFor && releases === this.#releases) this.blockedUntil = performance.now() + answer.blockedFor;
    };
    const settle = (answer?: Answer) => {
      this.running -= limit;
      if (ask.gate) this.#atGate = false;
      if (ask.gate && (!answer || answer.blockedFor)) this.#keys.restore(ask.gate);
      if (answer) advance(answer.reached, true);
      else this.added(0, true);
    };
    return { queue: this, ask, selected, settle };
  }

  #learn(answer: Answer, nothingNew: boolean): void {
    if (nothingNew && !answer.more && !answer.suspect) this.ready = false;
    if (nothingNew && answer.jobs.at(-1)?.schedule == null && !(answer.keyed && answer.more)) this.urgent = false;
    this.#keys.learn(answer);
    if (answer.blockedFor) this.urgent = false;
  }

  #gate(limit: number): Gate | undefined {
    if (!this.#gated) return undefined;
    const { concurrency, concurrencyPerKey, rateLimit } = this.handling.task.settings;
    return { concurrency, concurrencyPerKey, rateLimit, ...this.#keys.take(limit) };
  }

  #wake(): void {
    this.ready = true;
    this.#news++;
  }
}
