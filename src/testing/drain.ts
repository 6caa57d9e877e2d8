import { randomInt } from 'node:crypto';
import { z } from 'zod';
import { createEngine } from '../engine/engine.ts';
import { TaskQueue } from '../engine/task-queue.ts';
import { HOUR } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Task } from '../model/task.ts';
import { validate } from '../model/validate.ts';
import { keepingAlive } from '../runtime/wait.ts';
import type { Scheduler } from '../scheduler.ts';
import type { Database } from '../store/database/session.ts';
import { releaseDependents } from '../store/jobs/dependents.ts';
import { endFirstWait, firstDueTask, skipDelay } from '../store/jobs/unfinished.ts';
import { promote } from '../store/queue/poll.ts';
import { declareTasks } from '../store/tasks.ts';
import { deliverNotifications, fireTimers } from '../store/workflows/wake.ts';
import { insideOf } from './internals.ts';
import { reportOf, type Run } from './run-report.ts';

export interface DrainOptions {
  /** Also runs jobs whose time has not come, the earliest first: delays, retries, snoozes, sleeps and timeouts. */
  delayed?: boolean;
  /** Only these. The default is every task that the scheduler has a handler for. */
  tasks?: readonly (Task<unknown, unknown> | string)[];
  /** It rejects if there is still work after this many attempts. The default is 1,000. */
  limit?: number;
}

const drainOptions = z.strictObject({
  delayed: z.boolean().default(false),
  tasks: z.array(z.unknown()).optional(),
  limit: z.int().min(1).default(1000),
});

/** Does what a server's poller would. Returns whether that changed any job. */
async function wakeJobs(db: Database): Promise<boolean> {
  return (
    (await releaseDependents(db)) > 0 ||
    (await fireTimers(db)).progressed ||
    (await deliverNotifications(db)).progressed
  );
}

/**
 * Runs the due jobs one at a time, those that they enqueue included, and says how each attempt went. The scheduler
 * must not be started. It honours priorities, keys, dependencies and pauses, but not `rateLimit`, `perGroup` or `runOn`.
 */
export async function drain(scheduler: Scheduler, options: DrainOptions = {}): Promise<Run[]> {
  const { context, registry, lifecycle, handlingOf } = insideOf(scheduler, 'drain');
  const { delayed, tasks, limit } = validate(drainOptions, options, 'drain');
  if (lifecycle.server) {
    throw new TickrowError('CONFLICT', 'drain: the scheduler is started, and runs its jobs by itself. Use jobs.wait');
  }
  const db = context.store.client;
  const handlings = tasks?.map(handlingOf) ?? [...registry.handlings.values()];
  await declareTasks(
    db,
    handlings.map(({ task }) => task),
  );

  const runs: Run[] = [];
  /** The engine may claim one job each time that this is set. */
  let mayClaim = false;
  const { dispatcher, counters, handlerPool, prepare } = createEngine(context, {
    // No server will have so high an id, so it fences these writes as well as a real one.
    server: { id: randomInt(2 ** 47, 2 ** 48), name: 'drain' },
    concurrency: 1,
    registry,
    transactionTimeout: () => HOUR,
    mayClaim: () => mayClaim,
    onUncertainClaim() {},
    onStored: (...stored) => runs.push(reportOf(...stored)),
  });
  let fail!: (error: unknown) => void;
  const failed = new Promise<never>((_, reject) => (fail = reject));
  const listeners = [context.events.on('started', () => (mayClaim = false)), context.events.on('error', fail)];

  /** False if no job of the task can be claimed. */
  async function runNext(name: string): Promise<boolean> {
    const { task, ...handling } = handlingOf(name);
    const settings = { ...task.settings, rateLimit: undefined, concurrency: undefined, perGroup: undefined };
    const queue = new TaskQueue({ ...handling, task: { ...task, settings } }, context.clock);
    await promote(db, [name]);
    dispatcher.queues.clear();
    dispatcher.queues.set(name, queue);
    queue.rescan();
    mayClaim = true;
    await keepingAlive(Promise.race([dispatcher.idle(), failed]));
    const ran = !mayClaim;
    mayClaim = false;
    return ran;
  }

  const all = handlings.map(({ task }) => task.name);
  /** Without those whose jobs cannot start until something else has happened. */
  let names = all;
  try {
    await prepare();
    for (;;) {
      while (await wakeJobs(db)) names = all;
      if (delayed && (await endFirstWait(db, all, names))) continue;
      const name = await firstDueTask(db, names, delayed);
      if (name === undefined) return runs;
      if (runs.length === limit) {
        const advice = 'Does a job snooze or enqueue without end? Otherwise raise limit';
        throw new TickrowError('TOO_LARGE', `drain: task ${name} still has work after ${limit} attempts. ${advice}`);
      }
      // Its due jobs may be behind a hold, or behind an ordered job's retry.
      if ((await runNext(name)) || (delayed && (await skipDelay(db, name)))) names = all;
      // Their group may be paused, or someone else may hold them or their keys.
      else names = names.filter((other) => other !== name);
    }
  } finally {
    dispatcher.close();
    for (const stopListening of listeners) stopListening();
    await Promise.all([handlerPool.close(), counters.flush(db)]);
  }
}
