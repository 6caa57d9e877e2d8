import { MINUTE } from '../model/duration.ts';
import { NO_GROUP, unpadded } from '../model/group.ts';
import type { Clock } from '../runtime/clock.ts';
import { groupBy } from '../runtime/groups.ts';
import type { BlockedGroups } from '../store/queue/blocked-groups.ts';
import { AT_LIMIT } from '../store/queue/claim.ts';
import type { GroupReport, GroupRequest, GroupResult, WaitCause } from '../store/queue/group-limits.ts';

/** A task goes back to plain claims once no group has been seen for this long. */
const IN_USE_FOR = MINUTE;
/** Among more groups than this, a task with quick handlers takes several jobs a turn, which needs fewer index seeks. */
const MANY_GROUPS = 100;
const JOBS_PER_QUICK_TURN = 16;
const MOST_SEEKS = 64;
/** After a scan that found nothing new, in milliseconds: about twenty times what it cost the database. */
const SPACING = { base: 5, perSeek: 5, perAdoption: 0.5 };
/** A new group goes to the end of the round, so a long round is scanned again only after this many milliseconds a group. */
const RESCAN_PER_GROUP = 0.5;

interface Group {
  weight: number;
  /** Jobs that it has started in its present turn. */
  used: number;
  /** How many due jobs it is thought to have. */
  due: number;
  /** It had no setting and no hold. */
  free: boolean;
  /** No claim can start more of its jobs than this. */
  concurrency?: number;
}

/**
 * Whose turn it is among one task's groups, on this server: a weighted round robin. Every server does the same, so the
 * shares hold for the cluster. A group that cannot start a job leaves the round, and costs no claim anything.
 */
export class GroupTurns {
  /** In the order of their turns. */
  readonly #round = new Map<string, Group>();
  /** When each group that is at a limit or held may start a job again. */
  readonly #waiting = new Map<string, { until: number; cause?: WaitCause }>();
  #firstWaitEnds = Infinity;
  /** Those with due jobs, by the last scan. */
  readonly #paused = new Set<string>();
  /** Groups whose jobs have ended here since the last claim began. */
  readonly #freed = new Set<string>();
  #seenAt = -Infinity;
  #quantum = 1;
  /** There may be groups with due jobs that it does not know of. */
  #stale = true;
  #scanAt = 0;
  #scannedAllAt = -Infinity;
  #scanAfter?: string;
  #seeks = 2;
  #wide = false;
  #adopting = false;

  constructor(
    private readonly clock: Clock,
    private readonly always: boolean,
  ) {}

  /** Whether claims must go group by group. */
  get inUse(): boolean {
    return this.always || (this.#seenAt > -Infinity && this.clock.now() - this.#seenAt < IN_USE_FOR);
  }

  /** When a claim will next have something to do. */
  get nextAt(): number {
    if (this.#round.size) return 0;
    return Math.min(this.#firstWaitEnds, this.#scanWanted ? this.#scanAt : Infinity);
  }

  /** If no group can start a job, those that a poll can watch in place of a scan. */
  get blocked(): Omit<BlockedGroups, 'task'> | undefined {
    const count = this.#paused.size + this.#waiting.size;
    if (this.#round.size || count === 0 || count > MANY_GROUPS) return undefined;
    const soon = this.clock.now() + AT_LIMIT;
    const waiting = [...this.#waiting].map(([name, { until, cause }]) => ({
      name,
      cause: until > soon ? cause : undefined,
    }));
    return { paused: [...this.#paused], waiting };
  }

  get #scanWanted(): boolean {
    return this.#stale || this.#scanAfter !== undefined;
  }

  /** A job with a group has been seen. */
  seen(): void {
    if (!this.inUse) this.mayHaveChanged(true);
    this.#seenAt = this.clock.now();
  }

  /** Jobs may have become due. With `now`, the next claim looks for them whatever that costs. */
  mayHaveChanged(now = false): void {
    this.#stale = true;
    if (now) this.#scanAt = 0;
  }

  /** A job of this group has ended. True if the group may have been waiting for that. */
  release(group: string): boolean {
    if (!this.inUse) return false;
    const name = unpadded(group);
    this.#freed.add(name);
    return this.#waiting.has(name) && this.#admit(name) !== undefined;
  }

  /** What a claim needs to fill `count` slots. The turns count as taken only once `learn` has the jobs. */
  take(count: number, quick: boolean): GroupRequest {
    const now = this.clock.now();
    if (now >= this.#firstWaitEnds) this.#endWaits(now);
    this.#freed.clear();
    this.#quantum = quick && this.#round.size > MANY_GROUPS ? JOBS_PER_QUICK_TURN : 1;
    const rescanAt = this.#scannedAllAt + this.#round.size * RESCAN_PER_GROUP;
    const scanDue = this.#scanWanted && now >= Math.max(this.#scanAt, rescanAt);
    const scan = scanDue ? { after: this.#scanAfter, seeks: this.#seeks, wide: this.#wide } : undefined;
    if (scan && scan.after === undefined) {
      this.#stale = false;
      this.#paused.clear();
    }
    const turns = this.#plan(count);
    return { turns, scan, free: turns.every((name) => this.#round.get(name)!.free), inRange: this.#inRange(turns) };
  }

  /** Takes back a request that no claim acted on. */
  restore({ scan }: GroupRequest): void {
    if (scan) this.#stale = true;
  }

  learn({ reports, released, scanned }: GroupResult, jobs: { group: string }[]): void {
    const now = this.clock.now();
    const known = this.#round.size;
    const counted = reports.filter((report) => report.due !== undefined);
    for (const report of counted) this.#note(report, now);
    if (scanned) {
      this.#scanned(scanned, this.#round.size > known, now);
      this.#wide = counted.filter(({ due }) => due! < Infinity).length > scanned.seeks;
    }
    for (const { group } of jobs) this.#charge(unpadded(group));
    const recounted = new Set(counted.map(({ name }) => name));
    for (const report of reports.slice(counted.length)) {
      // The scan read later than the turn did, and may have seen a new job.
      if (this.#round.has(report.name) && !(report.wait === Infinity && recounted.has(report.name))) {
        this.#note(report, now);
      }
    }
    for (const name of released) this.#admit(name).due = Infinity;
    for (const name of this.#freed) if (this.#waiting.has(name)) this.#admit(name);
    if (reports.some(({ name }) => name !== NO_GROUP)) this.#seenAt = now;
    if (this.#adopting && !this.#round.has(NO_GROUP) && jobs.length) this.mayHaveChanged(true);
  }

  #plan(count: number): string[] {
    const turns: string[] = [];
    const planned = new Map<string, number>();
    for (let before = -1; turns.length > before;) {
      before = turns.length;
      for (const [name, { weight, used, due, concurrency = Infinity }] of this.#round) {
        const had = planned.get(name);
        const share = Math.max(1, weight * this.#quantum - (had === undefined ? used : 0));
        const given = Math.min(share, Math.min(due, concurrency) - (had ?? 0), count - turns.length);
        for (let turn = 0; turn < given; turn++) turns.push(name);
        if (turns.length === count) return turns;
        planned.set(name, (had ?? 0) + given);
      }
    }
    return turns;
  }

  #inRange(turns: string[]): boolean {
    if (this.#round.size <= MANY_GROUPS) return false;
    const groups = [...groupBy(turns, (name) => name)];
    return groups.every(([name, { length }], index) => {
      const next = groups[index + 1]?.[0];
      return next === undefined || (name < next && length === this.#round.get(name)!.due);
    });
  }

  #admit(name: string): Group {
    this.#waiting.delete(name);
    this.#paused.delete(name);
    let group = this.#round.get(name);
    if (!group) this.#round.set(name, (group = { weight: 1, used: 0, due: Infinity, free: false }));
    return group;
  }

  #note({ name, weight, concurrency, free, wait, cause, due, passed }: GroupReport, now: number): void {
    if (wait === 0) {
      const group = this.#admit(name);
      [group.weight, group.concurrency, group.free] = [weight, concurrency, free];
      group.due = due ?? group.due;
      if (passed) this.#endTurn(name, group);
      return;
    }
    this.#round.delete(name);
    if (wait === Infinity && due !== undefined) this.#paused.add(name);
    if (wait === Infinity) return void this.#waiting.delete(name);
    // If it has longer to wait, the claim that tries it then says so again.
    const until = now + Math.min(wait, IN_USE_FOR);
    this.#waiting.set(name, { until, cause });
    this.#firstWaitEnds = Math.min(this.#firstWaitEnds, until);
  }

  #charge(name: string): void {
    const group = this.#round.get(name);
    if (!group) return;
    if (--group.due <= 0) this.#round.delete(name);
    else if (++group.used >= group.weight * this.#quantum) this.#endTurn(name, group);
  }

  #endTurn(name: string, group: Group): void {
    group.used = 0;
    this.#round.delete(name);
    this.#round.set(name, group);
  }

  #endWaits(now: number): void {
    let first = Infinity;
    for (const [name, { until }] of this.#waiting) {
      if (until <= now) this.#admit(name);
      else first = Math.min(first, until);
    }
    // This reads every group that waits, so among many it is done less often.
    this.#firstWaitEnds = Math.max(first, now + this.#waiting.size / 1000);
  }

  #scanned({ after, seeks, adopted }: NonNullable<GroupResult['scanned']>, foundNew: boolean, now: number): void {
    const ended = after === undefined;
    const wentOn = this.#scanAfter !== undefined;
    this.#seeks = Math.min(MOST_SEEKS, ended && !wentOn ? seeks + 1 : 2 * this.#seeks);
    this.#scanAfter = after;
    this.#scannedAllAt = ended ? now : -Infinity;
    this.#adopting = adopted > 0;
    this.#scanAt = foundNew ? 0 : now + SPACING.base + seeks * SPACING.perSeek + adopted * SPACING.perAdoption;
  }
}
