// The reads that REST and the command line share, for which a missing thing is an error.
import { TickrowError } from '../model/errors.ts';
import type { Scheduler } from '../scheduler.ts';

function missing(message: string): never {
  throw new TickrowError('NOT_FOUND', message);
}

const DEEPEST_SHOWN = 1000;

const isTooDeep = (value: unknown, depth = 0): boolean =>
  typeof value === 'object' &&
  value !== null &&
  (depth === DEEPEST_SHOWN || Object.values(value).some((inner) => isTooDeep(inner, depth + 1)));

export async function describeJob({ jobs }: Scheduler, id: string) {
  const job = (await jobs.get(id)) ?? missing(`There is no job ${id}`);
  // A plain INSERT can store what JSON.parse reads and JSON.stringify overflows on.
  for (const part of ['payload', 'result'] as const) {
    if (!isTooDeep(job[part])) continue;
    job[part] = undefined;
    job.unreadable = { ...job.unreadable, [part]: '(nested too deep to show)' };
  }
  return { ...job, explanation: await jobs.explain(id) };
}

export const describeSchedule = async ({ schedules }: Scheduler, name: string) =>
  (await schedules.get(name)) ?? missing(`There is no schedule ${name}`);

export async function releaseLock({ locks }: Scheduler, name: string): Promise<void> {
  if (!(await locks.release(name))) missing(`Nobody holds the lock ${name}`);
}
