import { FIRST_HELD_LANE, PERIOD_LANE } from '../model/lane.ts';
import type { Answer, Ask, Gate } from '../store/claims/pick.ts';
import { isBefore, type Position } from '../store/claims/position.ts';
import type { TaskSighting } from '../store/claims/probe.ts';
import type { Attempt } from './attempt.ts';
import type { Handling } from './registry.ts';

/** A task whose handlers end sooner than this, in milliseconds, gives its slots back about as fast as it gets them. */
const QUICK = 5;
const WIDE_WINDOW = 1000;

/** An ask that is under way. */
export interface Request {
  queue: TaskQueue;
  ask: Ask;
  /** Takes the answer, or nothing if the claim failed. */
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
  #news = 0;
  #from?: Position;
  #typicalDuration = Infinity;
  #keyed = false;
  #wide = false;
  #freed = new Set<string>();
  #sweepDue = false;
  #sweepFrom = FIRST_HELD_LANE;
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
    return this.#keyed || concurrency !== undefined || rateLimit !== undefined;
  }

  added(lane: number, backdated = false): void {
    this.#wake();
    if (lane === PERIOD_LANE) this.urgent = true;
    if (backdated || lane < (this.#from?.lane ?? lane)) this.#from = undefined;
  }

  sighted({ head, held }: TaskSighting): void {
    if (held) this.#keyed = this.#sweepDue = true;
    if (head || held) this.#wake();
    if (head?.lane === PERIOD_LANE) this.urgent = true;
    if (head && (!this.#from || isBefore(head, this.#from))) this.#from = head;
  }

  ended({ row, duration }: Attempt): void {
    this.running--;
    this.#typicalDuration =
      this.#typicalDuration === Infinity ? duration : 0.9 * this.#typicalDuration + 0.1 * duration;
    this.blockedUntil = 0;
    if (row.key === null) return;
    this.#freed.add(row.key);
    this.#keyed = true;
    this.#wake();
  }

  /** Sets `limit` slots aside. */
  ask(limit: number, suspects: Ask['suspects'], now: number, rescanAfter: number): Request {
    // A scan from the head sees a new job of higher priority at once, so it is used whenever it can be afforded.
    const from = now - this.askedAt > rescanAfter || suspects === 'take' ? undefined : this.#from;
    const ask: Ask = { task: this.handling.task.name, limit, from, suspects, gate: this.#gate(limit) };
    const [news, before] = [this.#news, this.#from];
    this.askedAt = now;
    this.running += limit;
    this.#atGate = ask.gate !== undefined;

    const settle = (answer?: Answer) => {
      this.running -= limit;
      if (ask.gate) this.#atGate = false;
      if (!answer || answer.blockedFor) for (const key of ask.gate?.freed ?? []) this.#freed.add(key);
      if (answer) this.#learn(answer, news === this.#news, before);
    };
    return { queue: this, ask, settle };
  }

  #learn(answer: Answer, nothingNew: boolean, before: Position | undefined): void {
    if (nothingNew && !answer.more && !answer.suspect) this.ready = false;
    if (nothingNew && answer.jobs.at(-1)?.schedule == null && !(answer.keyed && answer.more)) this.urgent = false;
    // Another claim may have moved the position on meanwhile, or a newer job may have moved it back.
    const movedBack = before && (!this.#from || isBefore(this.#from, before));
    if (answer.reached && !movedBack && (!this.#from || isBefore(this.#from, answer.reached)))
      this.#from = answer.reached;
    this.#keyed = answer.keyed === true || this.#freed.size > 0 || this.#sweepDue;
    this.#wide = answer.held === true && answer.more;
    this.#sweepFrom = answer.sweptTo ?? this.#sweepFrom;
    if (answer.blockedFor) {
      this.blockedUntil = performance.now() + answer.blockedFor;
      this.urgent = false;
    }
  }

  #gate(limit: number): Gate | undefined {
    const { concurrency, concurrencyPerKey, rateLimit } = this.handling.task.settings;
    if (!this.#gated) return undefined;
    const gate = {
      ...{ concurrency, concurrencyPerKey, rateLimit },
      window: this.#wide ? Math.max(limit, WIDE_WINDOW) : limit,
      freed: [...this.#freed],
      sweepFrom: this.#sweepDue ? this.#sweepFrom : undefined,
    };
    this.#freed.clear();
    this.#sweepDue = false;
    return gate;
  }

  #wake(): void {
    this.ready = true;
    this.#news++;
  }
}
