import { NO_GROUP, unpadded } from '../../model/group.ts';
import { allowance, withStarts, type Starts } from '../../model/rate-limit.ts';
import type { TaskSettings } from '../../model/task.ts';
import type { Transaction } from '../database/session.ts';
import { NOW, raw, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import { AT_LIMIT, nextDue, type ClaimRequest, type ClaimResult, type Selection } from './claim.ts';
import { selectPending, UNPADDED_KEY, type ClaimedJob } from './claimed-job.ts';
import { GroupGate, headsOfGroups, readGroups, type GroupRequest } from './group-limits.ts';
import { scanGroups } from './group-scan.ts';
import { heldBack, restrictionsOf, type Restrictions } from './holds.ts';
import { readKeyedLine, type KeyRequest } from './keyed-line.ts';
import { comparePositions } from './position.ts';

// Selects jobs for a task that has `concurrency`, `rateLimit`, keys or groups. The task's row is locked first, so that only
// one server at a time counts what is running and decides what may start.

/** A task's limits, and what the server knows about its keys and groups. */
export interface Limits extends Pick<
  TaskSettings,
  'concurrency' | 'concurrencyPerKey' | 'rateLimit' | 'perGroup' | 'ordered'
> {
  /** Present if its jobs have keys. */
  keys?: KeyRequest;
  /** Present if its jobs have groups. */
  groups?: GroupRequest;
}

/** How long to leave a task alone, in milliseconds: another server has locked its row, or its next jobs. */
export const TASK_LOCKED = 5;
const JOBS_LOCKED = 25;

/** How many of a task's jobs are running. */
export interface Running {
  total: number;
  byKey: Map<string | null, number>;
  byGroup: Map<string, number>;
}

export interface Waiter {
  group: string;
}

/** The due jobs that a claim considers. */
export interface Line<Job extends Waiter = Waiter> {
  /** Those that no key holds back, in the order to start them. */
  next: Job[];
  /** Whether there may be others behind them. */
  more: boolean;
  /** Every job that was read from the head of the queue or of a group. */
  read: Waiter[];
  /** Locks the chosen ones, and sets aside those that must wait for their key. */
  take(chosen: Job[], gate?: GroupGate): Promise<Taken>;
}

export interface Taken extends Omit<ClaimResult, 'more'> {
  /** Jobs that had been set aside, and are in their groups' lines again. */
  released?: Waiter[];
  /** Nothing could be done for the jobs at the head. */
  stuck?: boolean;
}

/** Locks the jobs that the limits let start. It never waits. Without keys it takes one round trip. */
export async function selectWithinLimits(tx: Transaction, request: ClaimRequest): Promise<Selection> {
  const limits = request.limits!;
  const { keys, groups } = limits;
  // In this order. A period whose key was free can be claimed without the task's row, and the line or the count must see it.
  const [task, lineGiven, running, settings, scan] = await Promise.all([
    lockTask(tx, request.task),
    keys ? readKeyedLine(tx, request, keys) : lockPlainLine(tx, request),
    countRunning(tx, request.task, limits),
    groups && readGroups(tx, request.task, groups.turns),
    groups?.scan && scanGroups(tx, request.task, groups.scan),
  ]);
  const unchanged = { jobs: [], more: true, keyed: keys && true, untouched: true };
  if (!task) return { ...unchanged, blockedFor: TASK_LOCKED };
  if (task.paused) return { ...unchanged, more: false };
  const held = heldBack(task, groups !== undefined);
  if (held) return { ...unchanged, ...held };
  if (!lineGiven) return { ...unchanged, keyed: true };

  const [line, found] = await Promise.all([lineGiven(running) as Promise<Line>, scan?.()]);
  if (!groups && [...line.read, ...line.next].some((job) => job.group)) return { ...unchanged, grouped: true };

  const now = task.now.getTime();
  const starts = JSON.parse(task.starts ?? '[]') as Starts;
  const rate = limits.rateLimit ? allowance(starts, limits.rateLimit, now) : { room: Infinity, wait: 0 };
  const slots = (limits.concurrency ?? Infinity) - running.total;
  const room = Math.max(0, Math.min(request.count, slots, rate.room));
  const perGroup = settings && new GroupGate([...settings, ...(found?.settings ?? [])], limits.perGroup, running, now);
  const chosen = perGroup ? perGroup.choose(groups!.turns, line.next, room) : line.next.slice(0, room);
  const { released = [], stuck, ...taken } = await line.take(chosen, perGroup);

  const atLimit = line.next.length > room && taken.jobs.length === room && (room === 0 || room === slots);
  return {
    ...taken,
    // Which groups have more is in their reports.
    more: !groups && (line.more || line.next.length > taken.jobs.length || released.length > 0),
    blockedFor: atLimit || (groups && room === 0) ? rate.wait || AT_LIMIT : stuck ? JOBS_LOCKED : undefined,
    onClaimed(jobs) {
      if (limits.rateLimit && jobs.length) {
        const updated = JSON.stringify(withStarts(starts, limits.rateLimit, now, jobs.length));
        tx.later(sql`UPDATE ${tx.tables.tasks} SET starts = ${updated} WHERE name = ${request.task}`);
      }
      perGroup?.recordStarts(tx, request.task, jobs);
      return perGroup?.report({ request, line, jobs, released, found, outOfRoom: chosen.length === room });
    },
  };
}

/** True while this transaction holds the task's row. */
export const HOLDS_TASK = raw('@tickrow_task = 1');

/**
 * Resolves to false if someone else has locked the row. Only later statements see all that its last holder committed.
 * `assertion` is a `failIf`.
 */
export async function lockTaskRow(tx: Transaction, name: string, assertion = raw('1')): Promise<boolean> {
  tx.assign(sql`@tickrow_task = 0`);
  const lock = sql`SELECT ${assertion} INTO @tickrow_task FROM ${tx.tables.tasks} WHERE name = ${name} FOR UPDATE SKIP LOCKED`;
  return (await tx.run(lock)).affectedRows > 0;
}

export const runningOf = ({ jobs }: Tables, task: string): Sql =>
  sql`${jobs} FORCE INDEX (queue) WHERE status = 'running' AND task = ${task}`;

async function lockTask(tx: Transaction, name: string) {
  const { tasks } = tx.tables;
  lockTaskRow(tx, name).catch(() => {}); // The next statement fails with it.
  const [task] = await tx.rows<Restrictions & { paused: number; starts: string | null; now: Date }>(sql`
    SELECT paused, starts, ${NOW} AS now, ${restrictionsOf(tx.tables, name)} FROM ${tasks}
    WHERE name = ${name} AND (paused OR ${HOLDS_TASK})`);
  return task;
}

async function countRunning(tx: Transaction, task: string, { concurrency, keys, groups }: Limits): Promise<Running> {
  const running: Running = { total: 0, byKey: new Map(), byGroup: new Map() };
  if (!keys && !groups && concurrency === undefined) return running;
  const columns =
    keys || groups ? sql`${UNPADDED_KEY} AS \`key\`, COALESCE(\`group\`, '') AS name, 1` : raw('COUNT(*)');
  const rows = await tx.rows<{ key: string | null; name?: string; count: number }>(sql`
    SELECT ${columns} AS count FROM ${runningOf(tx.tables, task)}`);
  for (const { key, name = NO_GROUP, count } of rows) {
    const group = unpadded(name);
    running.total += count;
    running.byKey.set(key, (running.byKey.get(key) ?? 0) + count);
    running.byGroup.set(group, (running.byGroup.get(group) ?? 0) + count);
  }
  return running;
}

/** Locks the next due jobs before it is known how many may start. Resolves to nothing if one of them has a key. */
async function lockPlainLine(tx: Transaction, request: ClaimRequest) {
  const { groups, concurrency = Infinity, rateLimit } = request.limits!;
  // One more than can ever start tells that the task is at its limit.
  const count = Math.min(request.count, concurrency + 1, (rateLimit?.max ?? Infinity) + 1);
  const from = groups
    ? groups.turns.length && headsOfGroups(tx, request, { each: HOLDS_TASK })
    : nextDue(tx, { ...request, count }, HOLDS_TASK);
  const next = from ? await selectPending(tx, request, from) : [];
  if (next.some((job) => job.key !== null)) return undefined;
  return async (): Promise<Line<ClaimedJob>> => ({
    next: groups ? next.sort(comparePositions) : next,
    read: next,
    more: next.length === count,
    take: async (jobs) => ({ jobs, reached: groups ? undefined : jobs.at(-1) }),
  });
}
