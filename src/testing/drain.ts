import { z } from 'zod';
import { TickrowError } from '../model/errors.ts';
import type { Task } from '../model/task.ts';
import { validate } from '../model/validate.ts';
import { keepingAlive } from '../runtime/wait.ts';
import type { Scheduler } from '../scheduler.ts';
import { settle } from '../store/jobs/settle.ts';
import { firstDueTask } from '../store/jobs/unfinished.ts';
import { declareTasks } from '../store/tasks.ts';
import { insideOf } from './internals.ts';
import type { Run } from './run-report.ts';
import { createRunner } from './runner.ts';

export interface DrainOptions {
  /** Also runs jobs whose time has not come, the earliest first: delays, retries and snoozes. */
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

/**
 * Runs the due jobs one at a time, those that they enqueue included, and says how each attempt went. The scheduler
 * must not be started. It honours priorities, keys, dependencies and pauses, but not `rateLimit` or `runOn`.
 */
export async function drain(scheduler: Scheduler, options: DrainOptions = {}): Promise<Run[]> {
  const { context, registry, lifecycle, handlingOf } = insideOf(scheduler, 'drain');
  const { delayed, tasks, limit } = validate(drainOptions, options, 'drain');
  if (lifecycle.server) {
    throw new TickrowError('CONFLICT', 'drain: the scheduler is started, and runs its jobs by itself. Use jobs.wait');
  }
  const db = context.store.client;
  const chosen = (tasks?.map(handlingOf) ?? [...registry.handlings.values()]).map(({ task }) => task);
  await declareTasks(db, chosen);

  const runner = createRunner(context, registry.middleware);
  const runs: Run[] = [];
  let names = chosen.map(({ name }) => name);
  try {
    for (;;) {
      while (await settle(db));
      const name = await firstDueTask(db, names, delayed);
      if (name === undefined) return runs;
      if (runs.length === limit) {
        const advice = 'Does a job snooze or enqueue without end? Otherwise raise limit';
        throw new TickrowError('TOO_LARGE', `drain: task ${name} still has work after ${limit} attempts. ${advice}`);
      }
      const run = await keepingAlive(runner.runNext(handlingOf(name)));
      if (run) runs.push(run);
      // Someone else holds its jobs or their keys.
      else names = names.filter((other) => other !== name);
    }
  } finally {
    await runner.close();
  }
}
