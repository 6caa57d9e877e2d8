// The reads that REST and the command line share, for which a missing thing is an error.
import type { Locks } from '../locks/locks.ts';
import { TickrowError } from '../model/errors.ts';
import type { Admin } from './admin.ts';

function missing(message: string): never {
  throw new TickrowError('NOT_FOUND', message);
}

export async function describeJob({ jobs }: Admin, id: string) {
  const job = (await jobs.get(id)) ?? missing(`There is no job ${id}`);
  return { ...job, explanation: await jobs.explain(id) };
}

export const describeSchedule = async ({ schedules }: Admin, name: string) =>
  (await schedules.get(name)) ?? missing(`There is no schedule ${name}`);

export async function releaseLock({ locks }: Locks, name: string): Promise<void> {
  if (!(await locks.release(name))) missing(`Nobody holds the lock ${name}`);
}
