import { PERIOD_LANE } from '../model/lane.ts';
import { createLoop } from '../runtime/loop.ts';
import { probe, promote } from '../store/claims/probe.ts';
import type { Database } from '../store/database/session.ts';
import { settle } from '../store/jobs/dependencies.ts';
import type { Worker } from './worker.ts';

const INTERVAL = 60;
const LONGEST_INTERVAL = 5000;
/** Probes are spaced to take at most a twentieth of the database's time, however dear they get. */
const SPACING = 20;
const HELD_INTERVAL = 500;

interface Wiring {
  db: Database;
  worker: Worker;
  /** Someone deleted a task's row. */
  onUndeclared: () => void;
  onError: (error: unknown) => void;
}

/** Finds the work that this process did not enqueue itself, since MySQL cannot tell it. */
export function createProber({ db, worker, onUndeclared, onError }: Wiring) {
  let costs = [0, 0];
  let [lookedAt, heldAt] = [0, 0];

  async function pass(): Promise<number> {
    const tasks = [...worker.queues].flatMap(([name, queue]) => (queue.eligible ? name : []));
    if (tasks.length === 0) return LONGEST_INTERVAL;
    const began = performance.now();
    const withHeld = began - heldAt >= HELD_INTERVAL;
    if (withHeld) heldAt = began;
    const { sightings, news, cost } = await probe(db, tasks, withHeld);
    lookedAt = performance.now();
    // The lower of two, so that one hiccup does not slow the next probe.
    costs = [cost, costs[0]!];
    worker.rescanAfter = SPACING * Math.min(...costs);
    if (sightings.length < tasks.length) onUndeclared();

    const due = sightings.filter(({ dueIn = Infinity }) => dueIn <= 0).map(({ name }) => name);
    const promoted = due.length ? await promote(db, due) : [];
    for (const sighting of sightings) worker.queues.get(sighting.name)!.sighted(sighting);
    for (const name of due) worker.queues.get(name)!.added(PERIOD_LANE + 1, true);
    worker.wake();

    if ((news && (await settle(db))) || promoted.some((count) => count > 0)) return 0;
    const nextDue = Math.min(...sightings.map(({ dueIn = Infinity }) => (dueIn > 0 ? dueIn : Infinity)));
    const interval = Math.min(Math.max(INTERVAL - (lookedAt - began), worker.rescanAfter, 1), LONGEST_INTERVAL);
    return Math.min(interval, nextDue);
  }

  const loop = createLoop({ pass, onError });
  return {
    pass,
    stop: () => loop.stop(),
    /** Probes soon, but not so often that a stream of changes would keep the database at it. */
    wake: () => loop.wake(Math.max(0, lookedAt + worker.rescanAfter / 4 - performance.now())),
  };
}
