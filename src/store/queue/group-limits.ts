import { unpadded, type GroupLimits } from '../../model/group.ts';
import { allowance, withStarts, type Starts } from '../../model/rate-limit.ts';
import { batches } from '../../runtime/batches.ts';
import { groupBy } from '../../runtime/groups.ts';
import type { Session, Transaction } from '../database/session.ts';
import { collated, EMPTY, encodedBytes, join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { lockingScan, MERGE_SCAN } from '../jobs/locking-scan.ts';
import { AT_LIMIT, isClaimable, type ClaimRequest } from './claim.ts';
import type { Found, ScanRequest } from './group-scan.ts';
import type { Line, Running, Waiter } from './limits.ts';

// The server says whose turn it is (src/engine/group-turns.ts). The claim reads only those groups' jobs, by the
// group_line index, and enforces their limits under the lock on the task's row.

export interface GroupRequest {
  /** A group's name for each slot, in the order to fill them. */
  turns: string[];
  /** None of these groups had a setting or a hold when it was last read. */
  free: boolean;
  /** The turns are thought to take every due job of these groups, in the order of their names, until the slots run out. */
  inRange: boolean;
  /** Also look for groups that have due jobs. */
  scan?: ScanRequest;
}

/** What makes a group wait for a known time: a hold, or a rate limit, with the override that the group's row had. */
export type WaitCause = 'hold' | Pick<GroupSetting, 'max' | 'per'>;

export interface GroupReport {
  name: string;
  weight: number;
  concurrency?: number;
  /** Milliseconds until it may start a job: 0 for now, and Infinity if it is paused or has none. */
  wait: number;
  cause?: WaitCause;
  /** It has no setting and no hold. */
  free: boolean;
  /** How many due jobs it had before this claim, if a scan counted them. */
  due?: number;
  /** It had a turn, and could not use it. */
  passed?: boolean;
}

export interface GroupResult {
  reports: GroupReport[];
  /** Groups that got back a job which had waited for its key. */
  released: string[];
  scanned?: Omit<Found, 'groups' | 'settings'>;
}

const groupOf = (job: Waiter) => unpadded(job.group);

/** How many of each group's jobs a claim reads. */
function windowsOf({ limits }: ClaimRequest): Map<string, number> {
  const turns = groupBy(limits!.groups!.turns, (name) => name);
  const least = Math.floor((limits!.keys?.window ?? 0) / turns.size);
  return new Map([...turns].map(([name, own]) => [name, Math.max(own.length, least)]));
}

/** One scan of the index costs far less than a subquery for each group. */
const readsRange = ({ limits }: ClaimRequest) => limits!.groups!.inRange && !limits!.keys;

/** Tells whether a group has no more jobs than were read. One that has grown can crowd the others out of a range. */
function exhaustion(request: ClaimRequest, read: Waiter[]): (name: string) => boolean {
  const [windows, counts] = [windowsOf(request), groupBy(read, groupOf)];
  const crowded = read.length === request.limits!.groups!.turns.length && readsRange(request);
  return (name) => !crowded && (counts.get(name)?.length ?? 0) < windows.get(name)!;
}

/** What a claim in one round trip has learned of its groups, all of which proved to be free. */
export function reportFreeGroups(request: ClaimRequest, jobs: Waiter[], outOfRoom: boolean): GroupResult {
  const isExhausted = exhaustion(request, jobs);
  const reports = [...new Set(request.limits!.groups!.turns)].map((name) => {
    return { name, weight: 1, free: true, wait: !outOfRoom && isExhausted(name) ? Infinity : 0 };
  });
  return { reports, released: [] };
}

/** For a claim that locks what it reads. Both must hold. `once` is too costly to plan for each group. */
interface LockIf {
  each: Sql;
  once?: Sql;
}

/** The first due jobs of each group that has a turn. */
export function headsOfGroups(tx: Transaction, request: ClaimRequest, lockIf?: LockIf): Sql {
  const { jobs } = tx.tables;
  const inGroups = (names: string[]) => sql`task = ${request.task} AND due_group IN (${names.map(collated)})`;
  function first(range: Sql, order: string[], count: number, once = EMPTY): Sql {
    if (!lockIf) {
      return sql`FROM ${jobs} FORCE INDEX (group_line) WHERE ${range} ORDER BY ${order.map(raw)}, id LIMIT ${count}`;
    }
    const where = sql`${isClaimable(request)} AND ${lockIf.each} ${once}`;
    return lockingScan(tx.tables, { index: 'group_line', range, order, where, count });
  }

  const once = lockIf?.once ? sql`AND ${lockIf.once}` : EMPTY;
  const windows = windowsOf(request);
  if (readsRange(request) || windows.size === 1) {
    const count = [...windows.values()].reduce((sum, window) => sum + window);
    return first(inGroups([...windows.keys()]), ['due_group', 'due_lane', 'due_at'], count, once);
  }
  const heads = [...windows].map(
    ([name, count]) =>
      sql`(SELECT ${MERGE_SCAN} id AS found ${first(inGroups([name]), ['due_lane', 'due_at'], count)})`,
  );
  return sql`FROM (${join(heads, ' UNION ALL ')}) AS heads STRAIGHT_JOIN ${jobs} FORCE INDEX (PRIMARY) ON id = found
    WHERE status = 'pending' ${once} ${lockIf ? sql`FOR UPDATE SKIP LOCKED` : EMPTY}`;
}

/** A group's row, or the end of its last hold. */
export interface GroupSetting {
  name: string;
  paused: number | null;
  weight: number | null;
  concurrency: number | null;
  max: number | null;
  per: number | null;
  starts: string | null;
  heldUntil: Date | null;
}

export async function readGroups(session: Session, task: string, names: string[]): Promise<GroupSetting[]> {
  const { groups, holds } = session.tables;
  // As doubles, since a UNION turns unsigned numbers into decimals, which arrive as text.
  const parts = batches([...new Set(names)], 1000, (name) => 2 * encodedBytes(name)).map((some) =>
    session.rows<GroupSetting>(sql`
      SELECT name, paused, weight + 0e0 AS weight, concurrency + 0e0 AS concurrency, rate_max + 0e0 AS max,
        rate_per_ms + 0e0 AS per, starts, NULL AS heldUntil
      FROM ${groups} FORCE INDEX (PRIMARY) WHERE task = ${task} AND name IN (${some})
      UNION ALL SELECT name, NULL, NULL, NULL, NULL, NULL, NULL, MAX(held_until) FROM ${holds} FORCE INDEX (PRIMARY)
      WHERE task = ${task} AND name IN (${some}) AND scope = 'group' AND held_until > ${NOW} GROUP BY name`),
  );
  return (await Promise.all(parts)).flat();
}

export interface GroupState extends GroupLimits {
  paused: boolean;
  weight: number;
  rateOverride: Pick<GroupSetting, 'max' | 'per'>;
  /** In milliseconds since 1970. */
  heldUntil: number;
  starts: Starts;
  running: number;
}

/** What a claim has done. */
interface Claimed {
  request: ClaimRequest;
  line: Line;
  jobs: Waiter[];
  released: Waiter[];
  found?: Found;
  /** The task had no room for more. */
  outOfRoom: boolean;
}

/** The limits of one task's groups, at one moment. */
export class GroupGate {
  readonly #settings: Map<string, GroupSetting[]>;
  readonly #states = new Map<string, GroupState>();

  constructor(
    settings: GroupSetting[],
    private readonly defaults: GroupLimits | undefined,
    private readonly running: Pick<Running, 'byGroup'>,
    private readonly now: number,
  ) {
    this.#settings = groupBy(settings, ({ name }) => unpadded(name));
  }

  stateOf(name: string): GroupState {
    let state = this.#states.get(name);
    if (state) return state;
    const settings = this.#settings.get(name);
    const row = settings?.find(({ heldUntil }) => !heldUntil);
    state = {
      paused: row?.paused === 1,
      weight: Math.max(1, row?.weight ?? 1),
      concurrency: row?.concurrency ?? this.defaults?.concurrency,
      rateLimit: row?.max && row.per ? { max: row.max, per: row.per } : this.defaults?.rateLimit,
      rateOverride: { max: row?.max ?? null, per: row?.per ?? null },
      heldUntil: settings?.find(({ heldUntil }) => heldUntil)?.heldUntil!.getTime() ?? 0,
      starts: row?.starts ? (JSON.parse(row.starts) as Starts) : [],
      running: this.running.byGroup.get(name) ?? 0,
    };
    this.#states.set(name, state);
    return state;
  }

  /** How many of a group's jobs may start now and, if none, in how many milliseconds to look again. */
  #allowance(name: string): { room: number; wait: number; cause?: WaitCause } {
    const { paused, heldUntil, concurrency = Infinity, rateLimit, rateOverride, starts, running } = this.stateOf(name);
    if (paused) return { room: 0, wait: Infinity };
    if (heldUntil > this.now) return { room: 0, wait: heldUntil - this.now, cause: 'hold' };
    const rate = rateLimit ? allowance(starts, rateLimit, this.now) : { room: Infinity, wait: 0 };
    if (rate.room === 0) return { ...rate, cause: rateOverride };
    const room = Math.max(0, Math.min(rate.room, concurrency - running));
    return { room, wait: room > 0 ? 0 : AT_LIMIT };
  }

  /** Milliseconds until a group may start a job: 0 for now, and Infinity if it is paused. */
  waitOf(name: string): number {
    return this.#allowance(name).wait;
  }

  /** Gives each turn to its group's next job, while the group and the task have room. */
  choose<Job extends Waiter>(turns: string[], next: Job[], room: number): Job[] {
    const lines = groupBy(next, groupOf);
    for (const [name, jobs] of lines) lines.set(name, jobs.slice(0, this.#allowance(name).room).reverse());
    return turns.flatMap((name) => lines.get(name)?.pop() ?? []).slice(0, room);
  }

  /** Counts these jobs against their groups' limits. */
  recordStarts(tx: Transaction, task: string, jobs: Waiter[]): void {
    const rows = [...groupBy(jobs, groupOf)].flatMap(([name, { length }]) => {
      const state = this.stateOf(name);
      state.running += length;
      if (!state.rateLimit) return [];
      state.starts = withStarts(state.starts, state.rateLimit, this.now, length);
      return sql`(${task}, ${name}, ${JSON.stringify(state.starts)}, ${new Date(this.now + state.rateLimit.per)})`;
    });
    for (const some of batches(rows, 1000, encodedBytes)) {
      tx.later(sql`
        INSERT INTO ${tx.tables.groups} (task, name, starts, starts_expire_at) VALUES ${some}
        ON DUPLICATE KEY UPDATE starts = VALUES(starts), starts_expire_at = VALUES(starts_expire_at)`);
    }
  }

  /** Tells the server what is now known of the groups that had a turn, and of those that the scan found. */
  report({ request, line, jobs, released, found, outOfRoom }: Claimed): GroupResult {
    const [next, taken] = [line.next, jobs].map((some) => groupBy(some, groupOf));
    const isExhausted = exhaustion(request, line.read);
    const reportOf = (name: string) => {
      const [{ weight, concurrency }, { wait, cause }] = [this.stateOf(name), this.#allowance(name)];
      return { name, weight, concurrency, wait, cause, free: !this.#settings.has(name) };
    };
    const hadTurns = [...windowsOf(request).keys()].map((name): GroupReport => {
      const [ready, started] = [next, taken].map((of) => of!.get(name)?.length ?? 0);
      if (isExhausted(name) && ready === started) return { ...reportOf(name), wait: Infinity };
      return { ...reportOf(name), passed: started === 0 && !outOfRoom };
    });
    const { groups = [], settings, ...scanned } = found ?? {};
    return {
      reports: [...groups.map(({ name, due }) => ({ ...reportOf(name), due })), ...hadTurns],
      released: released.map(groupOf),
      scanned: found && (scanned as GroupResult['scanned']),
    };
  }
}
