// Finds work that has stalled although nothing has failed.
import { DAY, HOUR, MINUTE, SECOND } from '../../model/duration.ts';
import type { Census } from '../../store/admin/census.ts';
import { readJob } from '../../store/admin/job-record.ts';
import { readOutcomes } from '../../store/admin/outcomes.ts';
import {
  readIdleTasks,
  readRunningSince,
  readSlowestRuns,
  readWaitingHead,
  sampleWaiting,
  type StallWindow,
} from '../../store/admin/problems.ts';
import type { LaneHead } from '../../store/admin/queue-index.ts';
import { hasShortLived } from '../../store/admin/servers.ts';
import { compareIds, idsOf } from '../../store/database/ids.ts';
import type { Session } from '../../store/database/session.ts';
import type { TaskSummary } from '../cluster/api.ts';
import type { Server } from '../cluster/servers.ts';
import type { ExplanationCode } from '../jobs/api.ts';
import { explainPending } from '../jobs/explain.ts';

/** A server abandons a handler 30 s after its timeout, unless the handler blocks the process. */
const PAST_TIMEOUT = MINUTE;
/** Without a timeout, a job is judged by its task's recent successes, and is given a day if there are none. */
const TIMES_SLOWEST = 10;
const LEAST_ALLOWED = HOUR;
const STALLED_AFTER = MINUTE;
/** How long a new server, or a job that has just come back to the queue, has to start. */
const STARTS_WITHIN = 5 * SECOND;
const MOST_EXPLAINED = 20;

type Codes = ReadonlySet<ExplanationCode | undefined>;
const UNEXPLAINED: Codes = new Set(['READY', 'WAITING_TO_RUN_ALONE']);
const OF_GROUP_OR_KEY: Codes = new Set([
  'GROUP_PAUSED',
  'GROUP_HELD',
  'GROUP_CONCURRENCY_LIMIT',
  'GROUP_RATE_LIMIT',
  'KEY_LIMIT',
  'WAITING_IN_ORDER',
  'KEY_BLOCKED',
]);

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
  const justNow = new Date(census.now.getTime() - STARTS_WITHIN);
  const overdue = tasks.filter(({ paused, oldestDueAt }) => !paused && oldestDueAt && oldestDueAt < since);
  if (overdue.length === 0) return [];
  // A new server is given time to start, unless servers keep dying young, as in a crash loop.
  const restarting = live.some(({ startedAt }) => startedAt >= justNow) && (await hasShortLived(db, since));
  const withRoom = new Set(
    live
      .filter(({ state, running, concurrency }) => state === 'live' && running < concurrency)
      .filter(({ startedAt }) => restarting || startedAt < justNow)
      .map(({ name }) => name),
  );
  let late = overdue.filter(({ servers }) => servers.some((name) => withRoom.has(name)));
  // A task whose successes are deleted at once leaves no sign of progress but in the cluster's totals.
  const leavesNoSign = ({ options }: TaskSummary) => (options?.keep?.done ?? Infinity) < STALLED_AFTER;
  if (late.some(leavesNoSign) && (await readOutcomes(db, since, 60)).some(({ done }) => done > 0)) {
    late = late.filter((task) => !leavesNoSign(task));
  }

  const idle = await readIdleTasks(
    db,
    late.map(({ name }) => name),
    { since, justNow },
  );
  // Those that a limit probably explains come last, so that they cannot crowd out the others.
  const isLimited = ({ counts, options }: TaskSummary) => Number(counts.running.value > 0 || !!options?.rateLimit);
  const suspects = late.filter(({ name }) => idle.has(name)).sort((a, b) => isLimited(a) - isLimited(b));
  const stalled: string[] = [];
  for (const { name } of suspects.slice(0, MOST_EXPLAINED)) {
    if (await hasStartableJob(db, census.oldestDue.get(name)!, { since, justNow }, live)) stalled.push(name);
  }
  return stalled.sort();
}

/** Whether nothing explains the wait of a task's oldest job, or else of some other, since groups and keys wait apart. */
async function hasStartableJob(db: Session, oldest: LaneHead, window: StallWindow, live: Server[]): Promise<boolean> {
  async function explain(id: string) {
    const job = await readJob(db, id, false);
    return job?.status === 'pending' ? (await explainPending(db, job, live)).code : undefined;
  }
  const head = await readWaitingHead(db, oldest, window);
  const code = head === undefined ? undefined : await explain(head);
  if (UNEXPLAINED.has(code)) return true;
  if (!OF_GROUP_OR_KEY.has(code)) return false;
  for (const id of await sampleWaiting(db, oldest.task, window)) if (UNEXPLAINED.has(await explain(id))) return true;
  return false;
}
