import { TickrowError } from '../model/errors.ts';
import { resolveTask } from '../model/task.ts';
import { internalsOf, type Scheduler } from '../scheduler.ts';

/** The parts of a scheduler that its interface hides. `what` names the caller, for errors. */
export function insideOf(scheduler: Scheduler, what: string) {
  const internals = internalsOf.get(scheduler);
  if (!internals) throw new TickrowError('INVALID_ARGUMENT', `${what}: expected what createScheduler returned`);

  const handlingOf = (task: unknown) => {
    const { name } = resolveTask(task);
    const handling = internals.registry.handlings.get(name);
    if (!handling) throw new TickrowError('NOT_FOUND', `${what}: this scheduler has no handler for task ${name}`);
    return handling;
  };
  return { ...internals, handlingOf };
}
