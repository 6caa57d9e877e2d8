import { PERIOD_LANE } from '../model/lane.ts';
import { createLoop } from '../runtime/loop.ts';
import { probe, readLastId } from '../store/claims/probe.ts';
import { promote } from '../store/claims/promote.ts';
import type { RowId } from '../store/database/ids.ts';
import type { Database } from '../store/database/session.ts';
import { settle } from '../store/jobs/settle.ts';
import type { Worker } from './worker.ts';

const INTERVAL = 54;
/** Between these, only the highest id is read, unless that has changed or this server has been at work. */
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
  let seen: { lastId?: RowId | null; claims: number } | undefined;

  async function pass(): Promise<number> {
    const tasks = [...worker.queues].flatMap(([name, queue]) => (queue.eligible ? name : []));
    if (tasks.length === 0) return LONGEST_INTERVAL;
    const began = performance.now();
    const thorough = began - thoroughAt >= THOROUGH_INTERVAL;
    if (thorough) thoroughAt = began;
    const quiet =
      !thorough && began < nextDueAt && seen?.claims === worker.claims && seen.lastId === (await readLastId(db));
    if (!quiet && (await look(tasks, thorough))) {
      seen = undefined;
      return 0;
    }
    const interval = Math.min(Math.max(INTERVAL, spacing), LONGEST_INTERVAL);
    return Math.max(1, Math.min(began + interval, nextDueAt) - performance.now());
  }

  /** Probes, and acts on what it sees. True if that changed any job. */
  async function look(tasks: string[], withHeld: boolean): Promise<boolean> {
    const looking: NonNullable<typeof seen> = (seen = { claims: worker.claims });
    const observers = new Map(tasks.map((name) => [name, worker.queues.get(name)!.beginProbe()]));
    const { sightings, news, lastId, cost } = await probe(db, tasks, withHeld);
    looking.lastId = lastId;
    lookedAt = performance.now();
    if (sightings.length < tasks.length) onUndeclared();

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
