import { PARKED_LANE, PERIOD_LANE } from '../model/lane.ts';
import { createLoop } from '../runtime/loop.ts';
import { glance, probe } from '../store/claims/probe.ts';
import { promote } from '../store/claims/promote.ts';
import type { RowId } from '../store/database/ids.ts';
import type { Database } from '../store/database/session.ts';
import { settle } from '../store/jobs/settle.ts';
import { LONGEST_SPACING, Pace } from './pace.ts';
import type { Worker } from './worker.ts';

const INTERVAL = 54;
/** Between these it only glances at the newest jobs, unless there are some or this server has been at work. */
const THOROUGH_INTERVAL = 400;
const NEWCOMERS = 100;

interface Wiring {
  db: Database;
  worker: Worker;
  /** Someone deleted a task's row. */
  onUndeclared: () => void;
  onError: (error: unknown) => void;
}

/** Finds the work that this process did not enqueue itself, since MySQL cannot tell it. */
export function createProber({ db, worker, onUndeclared, onError }: Wiring) {
  const [probes, glances] = [new Pace(), new Pace()];
  let [lookedAt, thoroughAt] = [-Infinity, -Infinity];
  /** When it must probe, however dear that is: a parked job is due, or something was changed here. */
  let neededAt = 0;
  let lastId: RowId = 0;
  /** The worker's count of claims at the last probe, unless jobs have come since. */
  let unchangedAt: number | undefined;

  async function pass(): Promise<number> {
    const tasks = [...worker.queues].flatMap(([name, queue]) => (queue.eligible ? name : []));
    if (tasks.length === 0) return LONGEST_SPACING;
    const began = performance.now();
    const thorough = began - thoroughAt >= THOROUGH_INTERVAL;
    const affordable = began - lookedAt >= probes.spacing;
    const probing = began >= neededAt || (affordable && (thorough || unchangedAt !== worker.claims));
    if (probing && thorough) thoroughAt = began;
    const again = probing ? await look(tasks, thorough) : (await takeNewcomers()) && affordable;
    if (again) neededAt = 0;
    return Math.max(0, Math.min(began + Math.max(INTERVAL, glances.spacing), neededAt) - performance.now());
  }

  /** Wakes the tasks that have new jobs. True if there may be more to them than a glance can tell. */
  async function takeNewcomers(): Promise<boolean> {
    const { newcomers, cost } = await glance(db, lastId, NEWCOMERS);
    glances.took(cost);
    if (newcomers.length === 0) return false;
    lastId = newcomers[0]!.id;
    unchangedAt = undefined;
    let unclear = newcomers.length === NEWCOMERS;
    for (const { task, lane } of newcomers) {
      const queue = worker.queues.get(task);
      if (!queue || lane === null) continue;
      if (lane < PARKED_LANE) queue.added(lane);
      else unclear = true;
    }
    worker.wake();
    return unclear;
  }

  /** Probes, and acts on what it sees. True if that changed any job. */
  async function look(tasks: string[], withHeld: boolean): Promise<boolean> {
    [unchangedAt, neededAt] = [worker.claims, Infinity];
    const observers = new Map(tasks.map((name) => [name, worker.queues.get(name)!.beginProbe()]));
    const { sightings, news, cost, ...seen } = await probe(db, tasks, withHeld);
    lastId = seen.lastId ?? lastId;
    lookedAt = performance.now();
    if (sightings.length < tasks.length) onUndeclared();

    probes.took(cost);
    // A claim's scan takes locks, and so costs several times the probe's.
    worker.rescanAfter = Math.max(2 * INTERVAL, 5 * probes.spacing);
    const waits = sightings.map(({ dueIn = Infinity }) => (dueIn > 0 ? dueIn : Infinity));
    neededAt = Math.min(neededAt, lookedAt + Math.min(...waits));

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
      neededAt = Math.min(neededAt, lookedAt + probes.spacing / 4);
      loop.wake(Math.max(0, neededAt - performance.now()));
    },
  };
}
