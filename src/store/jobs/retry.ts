import type { OnDependencyFailure } from '../../model/enqueue-options.ts';
import { DONE } from '../../model/outcome.ts';
import { isFinished } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { groupBy } from '../../runtime/groups.ts';
import { compareIds, idOf, idsOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { sql } from '../database/sql.ts';
import { deleteBy } from '../database/statements.ts';
import { addOpenJobs } from '../schedules/open-jobs.ts';
import { planRewinds, readBackingOff, rewind, type Rewind } from '../workflows/rewind.ts';
import { cancel, keysOf, lockJobs, type Changed, type LockedJob, type Refusal } from './change.ts';
import { edgesInto, insertEdges, lockParents, statusUnder, type Dependent } from './dependencies.ts';
import { writeHistory } from './history.ts';
import { transition } from './transitions.ts';
import { assignKeys, keyOf, lockKeys, type KeyRow } from './unique-keys.ts';
import { writerOf } from './writer.ts';

const NOT_RETRIED: Partial<Record<LockedJob['status'], string>> = {
  running: 'is running',
  waiting: 'is waiting for other jobs',
  skipped: 'records skipped periods: backfill its schedule to run them',
};

const CHILDREN_PER_BATCH = 1000;

interface Revival extends LockedJob, Dependent {
  id: string;
  key?: KeyRow & { newId: string };
  rewind?: Rewind;
}

type Family = Awaited<ReturnType<typeof readParents>>;

function objection(job: LockedJob, from: string | undefined): string | undefined {
  if (job.status !== 'pending' && !(job.status === 'waiting' && job.suspended)) return NOT_RETRIED[job.status];
  return from === undefined ? undefined : 'has not finished: cancel it first';
}

/**
 * Makes finished jobs due again with a fresh allowance of attempts, and pending ones due now. `from` names a step to
 * forget, with all after it. Lock order: keys, jobs, their parents, schedules, and then the same for their children.
 */
export async function retry(tx: Transaction, ids: string[], from?: string): Promise<Changed> {
  const keys = await lockKeys(writerOf(tx), await keysOf(tx, ids));
  const { accepted, refused } = await lockJobs(tx, ids, (job) => objection(job, from));
  const finished = accepted.filter((job) => isFinished(job.status));
  const [family, rewinds] = await Promise.all([readParents(tx, finished), planRewinds(tx, finished, from)]);
  const { revived, conflicts } = chooseRevivals(finished, keys, family, rewinds);
  await revive(tx, revived, family);
  for (const job of revived) if (job.rewind) await rewindSteps(tx, job.id, job.rewind);

  const due = await expedite(tx, accepted);
  return { changed: [...idsOf(revived), ...due.changed], refused: [...refused, ...conflicts, ...due.refused] };
}

/** Makes the unfinished ones due now. A suspended job has a backoff to end if it was woken during one. */
async function expedite(tx: Transaction, jobs: LockedJob[]): Promise<Changed> {
  const suspended = jobs.filter((job) => job.status === 'waiting');
  const backingOff = await readBackingOff(tx, idsOf(suspended));
  const resumed = suspended.filter((job) => backingOff.has(String(job.id)));
  const due = [...jobs.filter((job) => job.status === 'pending'), ...resumed];
  transition(tx, 'resume', resumed);
  transition(tx, 'expedite', due);
  const refused = idsOf(suspended)
    .filter((id) => !backingOff.has(id))
    .map((id): Refusal => ({
      id,
      code: 'CONFLICT',
      message: `Job ${id} is suspended: end its sleep, or send its notification`,
    }));
  return { changed: idsOf(due), refused };
}

/** Oldest first, so that a parent is back before its child is judged. It notes each choice in `keys` and `parents`. */
function chooseRevivals(
  finished: LockedJob[],
  keys: Map<string, KeyRow>,
  { parents, parentsOf }: Family,
  rewinds: Map<LockedJob, Rewind | string>,
) {
  const revived: Revival[] = [];
  const conflicts: Refusal[] = [];
  for (const job of finished.toSorted((a, b) => compareIds(a.id, b.id))) {
    const id = String(job.id);
    const refuse = (reason: string) => conflicts.push({ id, code: 'CONFLICT', message: `Job ${id} ${reason}` });
    const key = job.unique_key === null ? undefined : keys.get(keyOf({ task: job.task, uniqueKey: job.unique_key }));
    const edges = parentsOf.get(id) ?? [];
    const dependsOn = edges.map((edge) => String(edge.parent)).filter((one) => parents.has(one));
    const dependent = { dependsOn, onDependencyFailure: edges[0]?.policy };
    const status = statusUnder(dependent, parents);
    const wouldFail = edges[0]?.policy === 'fail' && dependsOn.some((one) => parents.get(one)!.status === 'failed');
    const rewind = rewinds.get(job);
    if (key?.taken) refuse(`has a uniqueKey that unfinished job ${key.jobId} now holds`);
    else if (status === 'cancelled') refuse('depends on a cancelled job: retry or remove that one first');
    else if (wouldFail) refuse('depends on a failed job: retry or remove that one first');
    else if (typeof rewind === 'string') refuse(rewind);
    else {
      revived.push({ ...job, ...dependent, id, rewind, key: key && { ...key, newId: id } });
      if (key) Object.assign(key, { taken: true, jobId: id });
      if (parents.has(id)) parents.get(id)!.status = status;
    }
  }
  return { revived, conflicts };
}

async function revive(tx: Transaction, revived: Revival[], { parents, parentsOf }: Family): Promise<void> {
  const { dependencies } = tx.tables;
  const succeeded = revived.filter((job) => job.status === 'done' && job.server_id !== 0);
  await keepSuccesses(tx, succeeded);
  for (const [status, group] of groupBy(revived, (job) => statusUnder(job, parents))) {
    transition(tx, status === 'waiting' ? 'reviveBlocked' : 'revive', group);
  }
  const keys = revived.flatMap((job) => job.key ?? []);
  await assignKeys(writerOf(tx), keys);

  const children = revived.filter((job) => parentsOf.has(job.id));
  if (children.length) tx.later(deleteBy(dependencies, 'child', sql`${edgesInto(idsOf(children))} AND step = 0`));
  await insertEdges(writerOf(tx), children, parents);
  for (const [name, group] of groupBy(revived, (job) => job.schedule)) if (name) addOpenJobs(tx, name, idsOf(group));
}

/** A child that refuses its retry stays as it is, and its step ends as it did. */
async function rewindSteps(tx: Transaction, id: string, plan: Rewind): Promise<void> {
  const { retried, dropped } = await rewind(tx, id, plan);
  for (const ids of batches(dropped, CHILDREN_PER_BATCH)) await cancel(tx, ids);
  for (const ids of batches(retried, CHILDREN_PER_BATCH)) await retry(tx, ids);
}

/** A parent that is gone no longer counts: whoever retries the child wants it run. */
async function readParents(tx: Transaction, children: LockedJob[]) {
  const edges = await tx.rows<{ parent: RowId; child: RowId; policy: OnDependencyFailure }>(sql`
    SELECT parent_id AS parent, child_id AS child, on_failure AS policy FROM ${tx.tables.dependencies} FORCE INDEX (child)
    WHERE ${edgesInto(idsOf(children))} AND step = 0`);
  const ids = edges.map((edge) => String(edge.parent));
  const parents = await lockParents(writerOf(tx), ids);
  return { parents, parentsOf: groupBy(edges, (edge) => String(edge.child)) };
}

/** A success is told by the job's own row, which is about to be overwritten. */
async function keepSuccesses(tx: Transaction, done: LockedJob[]): Promise<void> {
  if (done.length === 0) return;
  const servers = await tx.rows<{ id: RowId; name: string }>(sql`
    SELECT id, name FROM ${tx.tables.servers} WHERE id IN (${done.map((job) => idOf(job.server_id))})`);
  const entries = done.map((job) => ({
    job: { id: job.id, attempt: job.attempt, claimedAt: job.claimed_at, historyRows: job.history_rows },
    server: servers.find((server) => server.id === job.server_id)?.name ?? null,
    outcome: DONE,
    endedAt: job.changed_at,
  }));
  writeHistory(tx, entries);
}
