import { SetMetadata } from '@nestjs/common';
import type { Job, PeriodJob } from '../../model/job.ts';
import { OPTIONS_GO_ON_TASK, resolveTask, type Task } from '../../model/task.ts';
import { refuseOptions } from '../../model/validate.ts';
import type { CronOptions, Scheduler } from '../../index.ts';

const DECLARATIONS = Symbol('tickrow declarations');

/** Tells the scheduler of one decorated method. `invoke` calls it on its provider, with the job last. */
export type Declare = (scheduler: Scheduler, invoke: (...args: unknown[]) => unknown) => void;

/** Fits a method that accepts these arguments. */
type DecoratorOf<Args extends unknown[]> = <Method extends (...args: Args) => unknown>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** What reflect-metadata, which NestJS loads, adds to `Reflect`. */
const metadata = Reflect as unknown as { getMetadata(key: symbol, target: object): Declare[] | undefined };

export const declarationsOf = (method: object) => metadata.getMetadata(DECLARATIONS, method) ?? [];

// The mark is on the function, as with NestJS's own decorators, so that wrappers which copy theirs keep it.
const declaring =
  (declare: Declare): DecoratorOf<never> =>
  (target, key, descriptor) =>
    void SetMetadata(DECLARATIONS, [...declarationsOf(descriptor.value!), declare])(target, key, descriptor);

/** Makes a provider's method `(payload, job)` the handler of a task, as `scheduler.handle` does. */
export function Handle<Payload>(task: Task<unknown, Payload>): DecoratorOf<[Payload, Job]>;
export function Handle(task: string): DecoratorOf<[never, Job]>;
export function Handle(task: Task | string, options?: unknown): DecoratorOf<never> {
  refuseOptions(options, '@Handle', OPTIONS_GO_ON_TASK);
  const resolved = resolveTask(task);
  return declaring((scheduler, invoke) => scheduler.handle(resolved, invoke));
}

/** Runs a provider's method `(job)` once in each period, on one server of the cluster, as `scheduler.cron` does. */
export function Schedule(name: string, expression: string, options?: CronOptions): DecoratorOf<[PeriodJob]> {
  return declaring((scheduler, invoke) => scheduler.cron(name, expression, invoke, options));
}
