import { TickrowError } from '../model/errors.ts';
import { PARKED_LANE } from '../model/lane.ts';
import type { Context } from '../store/context.ts';
import type { RowId } from '../store/database/ids.ts';
import { releaseDependents } from '../store/jobs/dependents.ts';
import { promote, readHeads, readNewest } from '../store/queue/poll.ts';
import { deliverNotifications, fireTimers, type Woken } from '../store/workflows/wake.ts';
import type { Dispatcher } from './dispatcher.ts';

const DEFAULT_INTERVAL = 54;
/** Between full polls it reads only the newest jobs, unless there are some or this server has been at work. */
const FULL_INTERVAL = 400;
const NEWEST = 100;
/** A poll checks the blocked groups of this many tasks, and any others are scanned. */
const MOST_BLOCKED_TASKS = 10;
/** It backs off, so that polling uses at most 5% of the database's time. */
const SPACING_PER_COST = 20;
const LONGEST_SPACING = 5000;

/** How often a read can be afforded. */
class Backoff {
  /** In milliseconds. */
  spacing = 0;
  #lastCost = 0;

  /** Takes the database's own time for one read. The lower of two counts, so that one hiccup slows nothing. */
  took(cost: number): void {
    this.spacing = Math.min(SPACING_PER_COST * Math.max(0, Math.min(cost, this.#lastCost)), LONGEST_SPACING);
    this.#lastCost = cost;
  }
}

/**
 * Finds the work that this process did not enqueue itself, since MySQL has no LISTEN/NOTIFY.
 * `onUndeclared` is called if someone has deleted a task's row.
 */
export function createPoller({ store, clock, pickup }: Context, dispatcher: Dispatcher, onUndeclared: () => void) {
  const db = store.engine;
  const interval = typeof pickup === 'number' ? pickup : DEFAULT_INTERVAL;
  const [headReads, newestReads] = [new Backoff(), new Backoff()];
  let [headsReadAt, fullPollAt] = [-Infinity, -Infinity];
  /** When it must read the heads, whatever that costs: a parked job is due, or something was changed here. */
  let neededAt = 0;
  let lastId: RowId = 0;
  let lastNotification: RowId | null | undefined;
  /** The dispatcher's count of exchanges when the heads were last read, unless jobs have come since. */
  let unchangedAt: number | undefined;

  async function pass(): Promise<number> {
    const tasks = dispatcher.eligibleTasks;
    if (tasks.length === 0) return LONGEST_SPACING;
    const began = clock.now();
    const full = began - fullPollAt >= FULL_INTERVAL;
    const affordable = began - headsReadAt >= headReads.spacing;
    const busy = unchangedAt !== dispatcher.exchanges;
    const readsHeads = began >= neededAt || (affordable && (full || busy));
    if (readsHeads && full) fullPollAt = began;
    const again = readsHeads ? await pollHeads(tasks, full) : (await pollNewest()) && affordable;
    if (again) neededAt = 0;
    // A server at work keeps to the default, since polls also find the jobs that its claims have passed over.
    const spacing = Math.max(busy ? Math.min(interval, DEFAULT_INTERVAL) : interval, newestReads.spacing);
    return Math.max(0, Math.min(began + spacing, neededAt) - clock.now());
  }

  /** Wakes the tasks that have new jobs. True if their heads should be read too. */
  async function pollNewest(): Promise<boolean> {
    const { jobs, cost, ...seen } = await readNewest(db, lastId, NEWEST);
    newestReads.took(cost);
    const notified = seen.lastNotification !== lastNotification;
    if (notified) {
      [lastNotification, neededAt] = [seen.lastNotification, Math.min(neededAt, headsReadAt + headReads.spacing / 4)];
      dispatcher.lastToWait?.added(0);
      dispatcher.wake();
    }
    if (jobs.length === 0) return false;
    lastId = jobs[0]!.id;
    unchangedAt = undefined;
    let unclear = jobs.length === NEWEST;
    for (const { task, lane } of jobs) {
      const queue = dispatcher.queues.get(task);
      if (!queue || lane === null) continue;
      if (lane < PARKED_LANE) queue.added(lane);
      else unclear = true;
    }
    dispatcher.wake();
    return unclear;
  }

  /** Reads the head of each queue, and acts on it. True if that changed any job. */
  async function pollHeads(tasks: string[], withHeld: boolean): Promise<boolean> {
    const expected = withHeld || clock.now() >= neededAt;
    [unchangedAt, neededAt] = [dispatcher.exchanges, Infinity];
    const observers = new Map(tasks.map((name) => [name, dispatcher.queues.get(name)!.beginPoll()]));
    const blocked = tasks
      .flatMap((name) => dispatcher.queues.get(name)!.blockedGroups ?? [])
      .slice(0, MOST_BLOCKED_TASKS);
    const {
      heads,
      markedEdges,
      undelivered,
      timerIn = Infinity,
      cost,
      ...seen
    } = await readHeads(db, tasks, withHeld, blocked);
    const inserted = (seen.lastId ?? lastId) !== lastId;
    lastId = seen.lastId ?? lastId;
    lastNotification = seen.lastNotification;
    headsReadAt = clock.now();
    if (heads.length < tasks.length) onUndeclared();

    headReads.took(cost);
    // A claim's scan takes locks, and so costs several times the poll's.
    dispatcher.rescanAfter = Math.max(2 * DEFAULT_INTERVAL, 5 * headReads.spacing);
    const waits = heads.map(({ dueIn = Infinity }) => (dueIn > 0 ? dueIn : Infinity));
    neededAt = Math.min(neededAt, headsReadAt + Math.min(...waits, timerIn > 0 ? timerIn : Infinity));

    const due = heads.filter(({ dueIn = Infinity }) => dueIn <= 0).map(({ name }) => name);
    for (const head of heads) observers.get(head.name)!(head, expected || inserted);
    dispatcher.wake();
    const chores = [
      due.length > 0 && (() => promoteDue(due)),
      timerIn <= 0 && (() => fireTimers(db).then(resumed)),
      undelivered && (() => deliverNotifications(db).then(resumed)),
      markedEdges && (async () => (await releaseDependents(db)) > 0),
    ];
    // One that keeps failing must not hold up the others.
    const failures: unknown[] = [];
    let changed = false;
    for (const chore of chores) {
      if (failures.some((error) => error instanceof TickrowError && error.code === 'STOPPED')) break;
      if (chore) changed = (await chore().catch((error: unknown) => void failures.push(error))) || changed;
    }
    if (failures.length) throw failures[0];
    return changed;
  }

  async function promoteDue(tasks: string[]): Promise<boolean> {
    const promoted = await promote(db, tasks);
    return resumed({ tasks, progressed: promoted.some((count) => count > 0) });
  }

  function resumed({ tasks, progressed }: Woken): boolean {
    for (const task of tasks) dispatcher.queues.get(task)?.added(0, true);
    dispatcher.wake();
    return progressed;
  }

  /** Returns the milliseconds until it should poll for a change made here. A stream of them must not keep it polling. */
  function changed(): number {
    neededAt = Math.min(neededAt, headsReadAt + headReads.spacing / 4);
    return Math.max(0, neededAt - clock.now());
  }

  return { pass, changed };
}
