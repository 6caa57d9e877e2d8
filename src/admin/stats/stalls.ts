// Finds work that has stalled although nothing has failed.
import { DAY, HOUR, MINUTE, SECOND } from '../../model/duration.ts';
import type { Census } from '../../store/admin/census.ts';
import { readJob } from '../../store/admin/job-record.ts';
import { readOutcomes } from '../../store/admin/outcomes.ts';
import { readIdleHeads, readRunningSince, readSlowestRuns } from '../../store/admin/problems.ts';
import { hasShortLived } from '../../store/admin/servers.ts';
import { compareIds, idsOf } from '../../store/database/ids.ts';
import type { Session } from '../../store/database/session.ts';
import type { TaskSummary } from '../cluster/api.ts';
import type { Server } from '../cluster/servers.ts';
import { explainPending } from '../jobs/explain.ts';

/** A server abandons a handler 30 s after its timeout, unless the handler blocks the process. */
const PAST_TIMEOUT = MINUTE;
/** Without a timeout, a job is judged by its task's recent successes, and is given a day if there are none. */
const TIMES_SLOWEST = 10;
const LEAST_ALLOWED = HOUR;
const STALLED_AFTER = MINUTE;
/** How long a job that was just reaped has to start again. */
const RESTARTS_WITHIN = 5 * SECOND;
const MOST_EXPLAINED = 20;

/** The ids of the jobs that have been running for far longer than they should. */
export async function findStuckJobs(db: Session, { now }: Census, tasks: TaskSummary[]): Promise<string[]> {
  const timeouts = new Map(tasks.map(({ name, options }) => [name, options?.timeout]));
  const running = await readRunningSince(db, new Date(now.getTime() - PAST_TIMEOUT));
  const ageOf = ({ since }: { since: Date }) => now.getTime() - since.getTime();
  const untimed = running.filter((job) => timeouts.get(job.task) === undefined && ageOf(job) > LEAST_ALLOWED);
  const slowest = await readSlowestRuns(db, [...new Set(untimed.map(({ task }) => task))]);

  function allowed(task: string): number {
    const [timeout, usual] = [timeouts.get(task), slowest.get(task)];
    if (timeout !== undefined) return timeout + PAST_TIMEOUT;
    return usual === undefined ? DAY : Math.max(LEAST_ALLOWED, TIMES_SLOWEST * usual);
  }
  return idsOf(running.filter((job) => ageOf(job) > allowed(job.task))).sort(compareIds);
}

/** The tasks that have started nothing for a minute, though a job was due, a slot is free and no limit applies. */
export async function findStalledTasks(db: Session, census: Census, live: Server[], tasks: TaskSummary[]) {
  const since = new Date(census.now.getTime() - STALLED_AFTER);
  const overdue = tasks.filter(({ paused, oldestDueAt }) => !paused && oldestDueAt && oldestDueAt < since);
  if (overdue.length === 0) return [];
  // A new server is given time to start, unless servers keep dying young, as in a crash loop.
  const restarting = live.some(({ startedAt }) => startedAt >= since) && (await hasShortLived(db, since));
  const withRoom = new Set(
    live
      .filter(({ state, running, concurrency }) => state === 'live' && running < concurrency)
      .filter(({ startedAt }) => restarting || startedAt < since)
      .map(({ name }) => name),
  );
  let late = overdue.filter(({ servers }) => servers.some((name) => withRoom.has(name)));
  // A task whose successes are deleted at once leaves no sign of progress but in the cluster's totals.
  const leavesNoSign = ({ options }: TaskSummary) => (options?.keep?.done ?? Infinity) < STALLED_AFTER;
  if (late.some(leavesNoSign) && (await readOutcomes(db, since, 60)).some(({ done }) => done > 0)) {
    late = late.filter((task) => !leavesNoSign(task));
  }

  const heads = late.map(({ name }) => census.oldestDue.get(name)!);
  const reapedSince = new Date(census.now.getTime() - RESTARTS_WITHIN);
  const stalled: string[] = [];
  for (const id of (await readIdleHeads(db, heads, since, reapedSince)).slice(0, MOST_EXPLAINED)) {
    const job = await readJob(db, id, false);
    if (job?.status !== 'pending') continue;
    const { code } = await explainPending(db, job, live);
    if (code === 'READY' || code === 'WAITING_TO_RUN_ALONE') stalled.push(job.task);
  }
  return stalled.sort();
}
