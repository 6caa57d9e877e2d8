import type { Count } from '../../model/counts.ts';
import { SECOND } from '../../model/duration.ts';
import { STATUSES, type JobStatus } from '../../model/status.ts';
import { validate } from '../../model/validate.ts';
import { batches } from '../../runtime/batches.ts';
import { countDependents, readDependents, type Dependent } from '../../store/admin/dependents.ts';
import { countByIndex, matchingJobs, type JobConditions } from '../../store/admin/job-rows.ts';
import { readNow } from '../../store/clock.ts';
import type { Database, Session } from '../../store/database/session.ts';
import type { JobCount, JobId } from './api.ts';
import { countQuery, idList, type CountQuery } from './filter.ts';
import { legsOf, LARGEST_BATCH, search } from './search.ts';

const SEARCH_TIME = 2 * SECOND;
const MOST_COUNTED = 1_000_000;

type Counted = JobConditions & { except?: string[] };

export const countJobs = async (db: Session, query: CountQuery = {}): Promise<JobCount> =>
  countMatching(db, validate(countQuery, query, 'jobs.count'));

export async function countMatching(db: Session, { except = [], ...filter }: Counted): Promise<JobCount> {
  const { status = STATUSES, task, from, to, notCancelling, ...unindexed } = filter;
  const now = new Date(await readNow(db));
  const byStatus = Object.fromEntries(STATUSES.map((one) => [one, 0])) as Record<JobStatus, number>;
  const excluded = new Set(except);
  let complete = true;

  if (Object.values(unindexed).every((value) => value === undefined)) {
    for (const one of new Set(status)) {
      byStatus[one] = await countByIndex(db, one, filter, MOST_COUNTED);
      complete &&= byStatus[one] < MOST_COUNTED;
    }
    for (const one of (await matchingJobs(db, [...excluded], filter)).values()) {
      byStatus[one] = Math.max(0, byStatus[one] - 1);
    }
  } else {
    const deadline = performance.now() + SEARCH_TIME;
    for await (const { statuses, next } of search(db, legsOf(db, filter), filter, { size: LARGEST_BATCH })) {
      for (const [id, one] of statuses) if (!excluded.has(id)) byStatus[one]++;
      complete = next === null;
      if (performance.now() > deadline) break;
    }
  }
  return { total: Object.values(byStatus).reduce((sum, count) => sum + count, 0), byStatus, complete, now };
}

async function* idsIn(db: Session, jobs: string[] | Counted) {
  if (Array.isArray(jobs)) return yield* batches(jobs, LARGEST_BATCH);
  const { except, ...filter } = jobs;
  const excluded = new Set(except);
  for await (const { statuses } of search(db, legsOf(db, filter), filter, { size: LARGEST_BATCH })) {
    yield [...statuses.keys()].filter((id) => !excluded.has(id));
  }
}

export async function previewDependents(db: Database, jobs: readonly JobId[] | CountQuery): Promise<Count> {
  const what = 'jobs.countDependents';
  return countDependentsOf(db, Array.isArray(jobs) ? validate(idList, jobs, what) : validate(countQuery, jobs, what));
}

/** Half of the time is for finding the jobs, so that some is left to follow them. */
export async function countDependentsOf(db: Database, jobs: string[] | Counted): Promise<Count> {
  const began = performance.now();
  const since = new Date(await readNow(db));
  const known: string[] = [];
  const found: Dependent[][] = [];
  let complete = true;
  for await (const ids of idsIn(db, jobs)) {
    complete = found.length === 0 || performance.now() < began + SEARCH_TIME / 2;
    if (!complete) break;
    known.push(...ids);
    found.push(await readDependents(db, ids, since));
  }
  const deadline = performance.now() + SEARCH_TIME / 2;
  const { value, exact } = await countDependents(db, { from: found.flat(), known, since, deadline });
  return { value, exact: exact && complete };
}
