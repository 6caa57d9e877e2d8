import type { JobStatus } from '../model/status.ts';
import { utc } from '../model/text.ts';
import { countDependents, readDependents } from '../store/admin/dependents.ts';
import { readNow } from '../store/clock.ts';
import type { Context } from '../store/context.ts';
import { idsOf } from '../store/database/ids.ts';
import type { Transaction } from '../store/database/session.ts';
import { cancel, keysOf, lockJobs, remove, type Changed } from '../store/jobs/change.ts';
import { retry } from '../store/jobs/retry.ts';
import { releaseDependents } from '../store/jobs/dependents.ts';
import { lockKeys, readKeys } from '../store/jobs/unique-keys.ts';
import { writerOf } from '../store/jobs/writer.ts';
import { fireTimers } from '../store/workflows/wake.ts';

// Keys are locked before jobs. So each operation's keys are locked here, before the check of its preconditions.
const OPERATIONS = {
  retry: { apply: retry, takeKeys: lockKeys },
  cancel: { apply: cancel, takeKeys: readKeys },
  remove: { apply: remove, takeKeys: readKeys },
};

export type Verb = keyof typeof OPERATIONS;

/** What the caller expects of each job, and how to change it. */
export interface ChangeOptions {
  /** For a retry: the first step to forget. */
  from?: string;
  ifStatus?: readonly JobStatus[];
  /** In milliseconds. */
  ifUnchangedSince?: number;
}

export interface BatchResult {
  changed: string[];
  /** With the status that each has now. */
  refused: (Changed['refused'][number] & { status: JobStatus | 'gone' })[];
  /** How many of `changed` are still running, and were only asked to stop. */
  stopping: number;
  /** How many jobs were cancelled in turn. */
  dependents: number;
}

/** Says how a job differs from what the caller expects, if it does. */
export function mismatch({ ifStatus, ifUnchangedSince = Infinity }: ChangeOptions, status: JobStatus, changedAt: Date) {
  if (ifStatus && !ifStatus.includes(status)) return `is ${status} now, not ${ifStatus.join(' or ')}`;
  if (changedAt.getTime() > ifUnchangedSince) return `has changed meanwhile: it is ${status} since ${utc(changedAt)}`;
  return undefined;
}

const endsAtOnce = (verb: Verb, status: JobStatus) =>
  verb === 'cancel' ? status === 'pending' || status === 'waiting' : verb === 'remove' && status !== 'running';

async function checkAndApply(tx: Transaction, verb: Verb, ids: string[], options: ChangeOptions) {
  const { apply, takeKeys } = OPERATIONS[verb];
  await takeKeys(writerOf(tx), await keysOf(tx, ids));
  const statuses = new Map<string, JobStatus>();
  const [checked, began] = await Promise.all([
    lockJobs(tx, ids, (job) => {
      statuses.set(String(job.id), job.status);
      return mismatch(options, job.status, job.changed_at);
    }),
    readNow(tx),
  ]);
  const since = new Date(began);
  // Before the change, since a removal takes the job's edges with it. A running job takes none along until it stops.
  const linked = checked.accepted.filter((job) => endsAtOnce(verb, job.status) && (job.children || job.hasWaits));
  const dependents = await readDependents(tx, idsOf(linked), since);
  const applied = checked.accepted.length
    ? await apply(tx, idsOf(checked.accepted), options.from)
    : { changed: [], refused: [] };
  const changed = new Set(applied.changed);
  return {
    since,
    dependents,
    hasCallers: linked.some((job) => job.hasWaits),
    jobs: checked.accepted.filter(({ id }) => changed.has(String(id))),
    refused: [...checked.refused, ...applied.refused].map((refusal) => ({
      ...refusal,
      status: statuses.get(refusal.id) ?? ('gone' as const),
    })),
  };
}

/** Changes a batch of about 1,000 jobs at most, in one transaction. Each must be as expected once its row is locked. */
export async function changeBatch(
  { store, signals }: Context,
  verb: Verb,
  ids: string[],
  options: ChangeOptions,
): Promise<BatchResult> {
  const db = store.client;
  const { jobs, refused, since, dependents, hasCallers } = await db.transaction((tx) =>
    checkAndApply(tx, verb, ids, options),
  );
  const inTurn = await countDependents(db, { from: dependents, known: idsOf(jobs), since });
  // Servers would do this too, but none may be running, and the caller expects to see the other jobs follow.
  if (verb !== 'retry') while ((hasCallers && (await fireTimers(db)).progressed) || (await releaseDependents(db)));
  if (verb === 'cancel' || hasCallers) signals.cancelled();
  signals.changed();

  return {
    changed: idsOf(jobs),
    refused,
    stopping: jobs.filter(({ status }) => status === 'running').length,
    dependents: inTurn.value,
  };
}
