import { TickrowError } from '../model/errors.ts';
import type { Handler, Middleware, StepMiddleware } from '../model/job.ts';
import type { ScheduleDefinition } from '../model/schedule.ts';
import type { Task } from '../model/task.ts';

const MOST_TASKS = 5000;

export interface Handling {
  task: Task;
  handler: Handler;
  /** Present for `scheduler.cron`. */
  schedule?: ScheduleDefinition;
}

/** What the host's code has declared. */
export class Registry {
  readonly handlings = new Map<string, Handling>();
  readonly middleware: Middleware[] = [];
  readonly stepMiddleware: StepMiddleware[] = [];

  add(handling: Handling): void {
    const { name } = handling.task;
    if (this.handlings.has(name)) {
      throw new TickrowError('CONFLICT', `Task ${name} already has a handler: call handle or cron once for each task`);
    }
    if (this.handlings.size === MOST_TASKS) {
      throw new TickrowError(
        'TOO_LARGE',
        'A server handles at most 5,000 tasks. For a schedule per tenant, use schedules.put with one task',
      );
    }
    this.handlings.set(name, handling);
  }
}
