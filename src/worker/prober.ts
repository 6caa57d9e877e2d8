import { PERIOD_LANE } from '../model/lane.ts';
import { createLoop } from '../runtime/loop.ts';
import { probe, promote, type Probed, type TaskSighting } from '../store/claims/probe.ts';
import type { Database } from '../store/database/session.ts';
import { settle } from '../store/jobs/dependencies.ts';
import type { Worker } from './worker.ts';

const INTERVAL = 52;
/** Between these, a probe stops short unless a job has been inserted or this server has been at work. */
const THOROUGH_INTERVAL = 400;
const LONGEST_INTERVAL = 5000;
/** Probes are spaced to take at most a twentieth of the database's time, however dear they get. */
const SPACING = 20;

interface Wiring {
  db: Database;
  worker: Worker;
  /** Someone deleted a task's row. */
  onUndeclared: () => void;
  onError: (error: unknown) => void;
}

/** Finds the work that this process did not enqueue itself, since MySQL cannot tell it. */
export function createProber({ db, worker, onUndeclared, onError }: Wiring) {
  let costs = [Infinity];
  let spacing = 0;
  let [lookedAt, thoroughAt, nextDueAt] = [0, -Infinity, Infinity];
  let seen: { lastId: Probed['lastId']; claims: number } | undefined;

  async function pass(): Promise<number> {
    const tasks = [...worker.queues].flatMap(([name, queue]) => (queue.eligible ? name : []));
    if (tasks.length === 0) return LONGEST_INTERVAL;
    const began = performance.now();
    const thorough = began - thoroughAt >= THOROUGH_INTERVAL;
    if (thorough) thoroughAt = began;
    const unlessLastIs = thorough || began >= nextDueAt || seen?.claims !== worker.claims ? undefined : seen.lastId;
    const looking = (seen = { lastId: unlessLastIs ?? 0, claims: worker.claims });
    const observers = new Map(tasks.map((name) => [name, worker.queues.get(name)!.beginProbe()]));
    const probed = await probe(db, tasks, { withHeld: thorough, unlessLastIs });
    lookedAt = performance.now();

    if (unlessLastIs === undefined && (probed?.sightings.length ?? 0) < tasks.length) onUndeclared();
    if (probed) looking.lastId = probed.lastId;
    if (probed && (await follow(probed, observers))) {
      seen = undefined;
      return 0;
    }
    const interval = Math.min(Math.max(INTERVAL, spacing), LONGEST_INTERVAL);
    return Math.max(1, Math.min(began + interval, nextDueAt) - performance.now());
  }

  /** Acts on what a probe saw. True if that changed any job. */
  async function follow(
    { sightings, news, cost }: Probed,
    observers: Map<string, (sighting: TaskSighting) => void>,
  ): Promise<boolean> {
    // The lower of two, so that one hiccup does not slow the next probe.
    costs = [cost, costs[0]!];
    spacing = SPACING * Math.min(...costs);
    // A claim's scan takes locks, and so costs several times the probe's.
    worker.rescanAfter = Math.max(2 * INTERVAL, 5 * spacing);
    nextDueAt = lookedAt + Math.min(...sightings.map(({ dueIn = Infinity }) => (dueIn > 0 ? dueIn : Infinity)));

    const due = sightings.filter(({ dueIn = Infinity }) => dueIn <= 0).map(({ name }) => name);
    const promoted = due.length ? await promote(db, due) : [];
    for (const sighting of sightings) observers.get(sighting.name)!(sighting);
    for (const name of due) worker.queues.get(name)!.added(PERIOD_LANE + 1, true);
    worker.wake();
    return (news && (await settle(db)) > 0) || promoted.some((count) => count > 0);
  }

  const loop = createLoop({ pass, onError });
  return {
    pass,
    stop: () => loop.stop(),
    /** Probes soon, but not so often that a stream of changes would keep the database at it. */
    wake() {
      seen = undefined;
      loop.wake(Math.max(0, lookedAt + spacing / 4 - performance.now()));
    },
  };
}
