import { FIRST_HELD_LANE, PERIOD_LANE } from '../model/lane.ts';
import { PERIOD_KEY_PREFIX } from '../model/schedule.ts';
import type { Clock } from '../runtime/clock.ts';
import type { BlockedGroups } from '../store/queue/blocked-groups.ts';
import type { ClaimRequest, ClaimResult } from '../store/queue/claim.ts';
import type { ClaimedJob } from '../store/queue/claimed-job.ts';
import type { KeyRequest } from '../store/queue/keyed-line.ts';
import type { Limits } from '../store/queue/limits.ts';
import type { QueueHead } from '../store/queue/poll.ts';
import { isBefore, type Position } from '../store/queue/position.ts';
import { GroupTurns } from './group-turns.ts';
import type { Handling } from './registry.ts';

/** A task whose handlers end sooner than this, in milliseconds, gives its slots back about as fast as it gets them. */
const QUICK = 5;
const RETRY_REFUSED = 1000;
/** Once a job has had to wait at a step, this many of its task's claims expect steps. */
const CLAIMS_WITH_STEPS = 100;

/** A claim that is under way. */
export interface PendingClaim {
  queue: TaskQueue;
  request: ClaimRequest;
  /** Takes the result before it has committed, so that the next claim need not scan the same jobs. */
  selected: (result: ClaimResult) => void;
  /** Takes the result once it has, or nothing if the claim failed. */
  ended: (result?: ClaimResult, fellBack?: boolean) => void;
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
  claimedAt = 0;
  /** How many slots its next claim is likely to fill at most, judging by its last. */
  demand = Infinity;
  /** The database refused an exchange with its claim in it, so its next goes by itself. */
  refused = false;
  /** Its next job needs memory for a large payload. */
  needsMemory = false;
  readonly #cursor = new Cursor();
  readonly #fallbacks = new Fallbacks();
  readonly #keys: KeyHints;
  readonly #groups: GroupTurns;
  #blockedUntil = 0;
  #wakeUps = 0;
  #releases = 0;
  #typicalDuration = Infinity;
  #claimingWithLimits = false;
  #claimsWithSteps = 0;

  constructor(
    readonly handling: Handling,
    private readonly clock: Clock,
  ) {
    this.#keys = new KeyHints(clock);
    this.#groups = new GroupTurns(clock, handling.task.settings.perGroup !== undefined);
  }

  /** Claiming is of no use before this. */
  get blockedUntil(): number {
    const byGroups = this.#groups.inUse && !this.#keys.pending ? this.#groups.nextAt : 0;
    return Math.max(this.#blockedUntil, byGroups);
  }

  get blockedGroups(): BlockedGroups | undefined {
    const { blocked } = this.#groups;
    return blocked && { task: this.handling.task.name, ...blocked };
  }

  get quick(): boolean {
    return this.#typicalDuration < QUICK;
  }

  /** Only one claim at a time can lock the task's row. */
  get claimable(): boolean {
    return this.ready && this.eligible && !this.#claimingWithLimits;
  }

  /** It has no job that can start, and no limit would hold a new one back. */
  get vacant(): boolean {
    return this.eligible && !this.ready && !this.#limited && !this.refused;
  }

  get #limited(): boolean {
    const { concurrency, rateLimit, ordered } = this.handling.task.settings;
    return this.#keys.inUse || this.#groups.inUse || (concurrency ?? rateLimit ?? ordered) !== undefined;
  }

  /** Jobs that can start were added to a lane. `backdated` ones may be ahead of older jobs. */
  added(lane: number, backdated = false): void {
    this.#wake();
    this.#groups.mayHaveChanged();
    if (lane === PERIOD_LANE) this.urgent = true;
    if (backdated || lane < (this.#cursor.position?.lane ?? lane)) this.#cursor.rewind();
  }

  /** Makes the next claim look at everything again, jobs that are held for their keys included. */
  rescan(): void {
    this.added(0, true);
    this.#blockedUntil = 0;
    this.#keys.sweep();
    this.#groups.mayHaveChanged(true);
  }

  /** Call as a poll begins. What it returns takes the result, and whether jobs may have become due since the last. */
  beginPoll(): (found: QueueHead, changed: boolean) => void {
    const sawHead = this.#cursor.beginPoll();
    return ({ head, held, grouped, stillBlocked }, changed) => {
      if (grouped) this.#groups.seen();
      // The head may be that of a group which cannot start, and then says nothing.
      if (head && changed && !stillBlocked) this.#groups.mayHaveChanged();
      if (head) sawHead(head, this.ready);
      if (head?.lane === PERIOD_LANE) this.urgent = true;
      if (this.#keys.polled(held) || head) this.#wake();
    };
  }

  handlerEnded(job: ClaimedJob, duration: number): void {
    this.running--;
    if (job.hasWaits) this.#claimsWithSteps = CLAIMS_WITH_STEPS;
    this.#typicalDuration =
      this.#typicalDuration === Infinity ? duration : 0.9 * this.#typicalDuration + 0.1 * duration;
    this.release(job);
  }

  /** Its place under the task's limits is free, or will be for a claim that stores its outcome. */
  release(job: ClaimedJob): void {
    if (!this.refused) this.#blockedUntil = 0;
    this.#releases++;
    if (this.#keys.release(job)) this.#wake();
    if (this.#groups.release(job.group)) this.#wake();
  }

  /** The database refused its claim when that went by itself. */
  backOff(): void {
    this.#blockedUntil = this.clock.now() + RETRY_REFUSED;
  }

  /** Sets `count` slots aside. A queue that has not been claimed from for `rescanAfter` ms is scanned from its head. */
  beginClaim(
    count: number,
    rescanAfter: number,
    room: Pick<ClaimRequest, 'inlineBytes' | 'crashLimit' | 'alone' | 'replays'>,
  ): PendingClaim {
    const now = this.clock.now();
    // A scan from the head sees a new job of higher priority at once, so it is used whenever it can be afforded.
    if (now - this.claimedAt > rescanAfter || room.alone) this.#cursor.rewind();
    const { name } = this.handling.task;
    const limits = this.#limited ? this.#takeLimits(count) : undefined;
    const selectFirst = this.#fallbacks.likely;
    const replays = this.#claimsWithSteps-- > 0;
    const request = { task: name, count, from: this.#cursor.position, selectFirst, replays, limits, ...room };
    const [wakeUps, releases, advance] = [this.#wakeUps, this.#releases, this.#cursor.beginClaim()];
    this.claimedAt = now;
    this.running += count;
    if (limits) this.#claimingWithLimits = true;

    let learned: ClaimResult | undefined;
    const selected = (result: ClaimResult) => {
      if (result === learned) return;
      learned = result;
      advance(result.reached, false);
      this.#learn(result, count, wakeUps === this.#wakeUps);
      if (result.blockedFor && releases === this.#releases) this.#blockedUntil = this.clock.now() + result.blockedFor;
    };
    const ended = (result?: ClaimResult, fellBack = false) => {
      this.running -= count;
      if (limits) this.#claimingWithLimits = false;
      if (!result) this.added(0, true);
      else {
        selected(result);
        advance(result.reached, true);
        this.#fallbacks.count(fellBack && !selectFirst);
        this.refused = false;
      }
      if (limits?.keys && (!result || result.blockedFor || result.untouched)) this.#keys.restore(limits.keys);
      if (limits?.groups && !result?.groups) this.#groups.restore(limits.groups);
    };
    return { queue: this, request, selected, ended };
  }

  #takeLimits(count: number): Limits {
    const { concurrency, concurrencyPerKey, rateLimit, perGroup, ordered } = this.handling.task.settings;
    const keys = this.#keys.inUse || ordered ? this.#keys.take(count) : undefined;
    const groups = this.#groups.inUse ? this.#groups.take(count, this.quick) : undefined;
    return { concurrency, concurrencyPerKey, rateLimit, perGroup, ordered, keys, groups };
  }

  #learn(result: ClaimResult, count: number, nothingNew: boolean): void {
    if (result.grouped) this.#groups.seen();
    if (result.groups) this.#groups.learn(result.groups, result.jobs);
    const more = result.more || (result.groups !== undefined && this.#groups.nextAt < Infinity);
    if (more) this.ready = true;
    else if (nothingNew) this.ready = false;
    if (nothingNew && result.jobs.at(-1)?.schedule == null && !(result.keyed && result.more)) this.urgent = false;
    if (result.blockedFor) this.urgent = false;
    // Jobs that had waited for their keys may be back in the queue, behind the cursor.
    if (result.keyed && !result.reached) this.#cursor.rewind();
    const claimed = result.jobs.length;
    this.demand = claimed < count ? 2 * Math.max(1, claimed) : Math.max(this.demand, 4 * count);
    this.needsMemory = result.needsMemory === true;
    this.#keys.learn(result, more && claimed < count);
  }

  #wake(): void {
    this.ready = true;
    this.#wakeUps++;
  }
}

const MOST_CLAIMS_SKIPPED = 200;

/** Gives up claims in one round trip for a while after one was rolled back, and for longer each time that recurs. */
class Fallbacks {
  #penalty = 0;
  #claimsLeft = 0;

  get likely(): boolean {
    return this.#claimsLeft >= 1;
  }

  count(fellBack: boolean): void {
    if (fellBack) this.#claimsLeft = this.#penalty = Math.min(3 * this.#penalty + 1, MOST_CLAIMS_SKIPPED);
    else if (this.likely) this.#claimsLeft--;
    else this.#penalty /= 2;
  }
}

const later = (a: Position | undefined, b: Position) => (a && isBefore(b, a) ? a : b);

/** Where the next claim of a task starts to scan. Without a position it starts at the head. */
class Cursor {
  position?: Position;
  /** How far this server's committed claims have got. Up to `position`, jobs may only look pending. */
  #committed?: Position;
  #rewinds = 0;

  rewind(to?: Position): void {
    this.position = this.#committed = to;
    this.#rewinds++;
  }

  /** Call as a claim begins. What it returns moves the cursor on, unless that has been moved back meanwhile. */
  beginClaim() {
    const rewinds = this.#rewinds;
    return (reached: Position | undefined, committed: boolean) => {
      if (!reached || rewinds !== this.#rewinds) return;
      this.position = later(this.position, reached);
      if (committed) this.#committed = later(this.#committed, reached);
    };
  }

  /** Call as a poll begins. What it returns takes the head that was seen: a job that was passed over, or a short cut. */
  beginPoll() {
    const [rewinds, committed] = [this.#rewinds, this.#committed];
    return (head: Position, claiming: boolean) => {
      const passed = claiming ? committed : this.position;
      if (passed && isBefore(head, passed) && this.position && isBefore(head, this.position)) this.rewind(head);
      else if (rewinds === this.#rewinds) this.position = later(this.position, head);
    };
  }
}

const WIDE_WINDOW = 1000;
/** Whoever ends a job frees its key. The sweep is for when that server stops first, or the job is cancelled. */
const SWEEP_INTERVAL = 2000;

/** What this server believes about the `concurrencyKey`s of one task. */
class KeyHints {
  /** Jobs have keys, so the next claim must check them. */
  inUse = false;
  /** Some jobs were waiting for a key when the task was last polled. */
  #held = false;
  #wide = false;
  #freed = new Set<string>();
  #sweptAt = -Infinity;
  #sweepDue = false;
  #sweepFrom = FIRST_HELD_LANE;

  constructor(private readonly clock: Clock) {}

  /** It has keys for a claim to look at, whether or not any job is due. */
  get pending(): boolean {
    return this.#freed.size > 0 || this.#sweepDue;
  }

  /** Takes what a poll saw. True if the held jobs are now to be swept for free keys. */
  polled(held: boolean | undefined): boolean {
    this.#held = held ?? this.#held;
    const unswept = this.#sweepFrom > FIRST_HELD_LANE || this.clock.now() - this.#sweptAt >= SWEEP_INTERVAL;
    if (!held || !unswept) return false;
    this.sweep();
    return true;
  }

  sweep(): void {
    this.inUse = this.#sweepDue = true;
  }

  /** A job has ended. True if that freed a key. */
  release({ key, schedule }: ClaimedJob): boolean {
    // A period that had its key to itself may have gained a follower since.
    const freed = key ?? (this.#held && schedule !== null ? PERIOD_KEY_PREFIX + schedule : null);
    if (freed === null) return false;
    this.#freed.add(freed);
    this.inUse = true;
    return true;
  }

  /** Hands over what a claim needs to start up to `count` jobs. */
  take(count: number): KeyRequest {
    const taken = {
      window: this.#wide ? Math.max(count, WIDE_WINDOW) : count,
      freed: [...this.#freed],
      sweepFrom: this.#sweepDue ? this.#sweepFrom : undefined,
    };
    this.#freed.clear();
    this.#sweepDue = false;
    return taken;
  }

  /** Takes back the keys of a claim that could not use them. */
  restore({ freed }: KeyRequest): void {
    for (const key of freed) this.#freed.add(key);
    this.inUse ||= this.pending;
  }

  /** `short` says that slots were left free, though there may be jobs further back. */
  learn(result: ClaimResult, short: boolean): void {
    this.inUse = result.keyed === true || this.pending;
    this.#wide = result.passedOver === true && short;
    this.#sweepFrom = result.sweptTo ?? this.#sweepFrom;
    if (result.sweptTo) this.#sweptAt = this.clock.now();
  }
}
