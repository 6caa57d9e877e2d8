import { z } from 'zod';
import type { Handler, Middleware, PeriodJob, StepMiddleware } from '../model/job.ts';
import type { Retention } from '../model/keep.ts';
import { name as anyName } from '../model/name.ts';
import { defineSchedule, scheduleOptions, splitScheduleOptions, type ScheduleOptions } from '../model/schedule.ts';
import {
  OPTIONS_GO_ON_TASK,
  resolveTask,
  taskOf,
  taskOptions,
  type Task,
  type TaskOptions,
  type TaskSettings,
} from '../model/task.ts';
import { aFunction, refuseOptions, validate } from '../model/validate.ts';
import type { Handling, Registry } from './registry.ts';

export interface CronOptions extends ScheduleOptions, TaskOptions {}

/** How the host's code says what its servers do. These may be called before or after `start`. */
export interface Declarations {
  /** Declares a task, its handler and its schedule, all under one name. A bad expression or zone throws here. */
  cron(name: string, expression: string, handler: (job: PeriodJob) => unknown, options?: CronOptions): void;
  /** Makes this server run the task's jobs. What the handler returns is the job's result. */
  handle<Payload = unknown, Result = unknown>(
    task: Task<unknown, Payload, Result> | string,
    handler: Handler<Payload, NoInfer<Result>>,
  ): void;
  /** Adds a hook around every handler, for tracing and error reporting. The first added is the outermost. */
  use(middleware: Middleware): void;
  /** As `use`, around each try of a step's function. */
  useStep(middleware: StepMiddleware): void;
}

const cronOptions = z.strictObject({ ...taskOptions, ...scheduleOptions });
const cronText = z.string('expected a cron expression');
const anyFunction = aFunction<Handler>();

const defined = (kept: Retention = {}) => Object.fromEntries(Object.entries(kept).filter(([, ms]) => ms !== undefined));

export function createDeclarations(
  registry: Registry,
  { keep, onFailure }: Pick<TaskSettings, 'keep' | 'onFailure'>,
  onDeclared: () => void,
): Declarations {
  function add({ task, ...rest }: Handling) {
    registry.add({
      ...rest,
      task: {
        ...task,
        settings: {
          ...task.settings,
          onFailure: task.settings.onFailure ?? onFailure,
          keep: { ...defined(keep), ...defined(task.settings.keep) },
        },
      },
    });
    onDeclared();
  }

  return {
    cron(name, expression, handler, options = {}) {
      validate(anyName, name, 'cron: name');
      validate(anyFunction, handler, `cron ${name}: handler`);
      const given = validate(cronOptions, options, `cron ${name}`);
      const { rest: forTask } = splitScheduleOptions(given);
      const rule = { ...given, cron: validate(cronText, expression, `cron ${name}`) };
      add({
        task: taskOf(name, forTask, 1),
        handler: (_, job) => handler(job as PeriodJob),
        schedule: defineSchedule(name, name, null, rule),
      });
    },
    handle(task, handler, options?: unknown) {
      for (const given of [handler, options]) refuseOptions(given, 'handle', OPTIONS_GO_ON_TASK);
      add({ task: resolveTask(task), handler: validate(anyFunction, handler, 'handle: handler') });
    },
    use(middleware) {
      registry.middleware.push(validate(aFunction<Middleware>(), middleware, 'use'));
    },
    useStep(middleware) {
      registry.stepMiddleware.push(validate(aFunction<StepMiddleware>(), middleware, 'useStep'));
    },
  };
}
