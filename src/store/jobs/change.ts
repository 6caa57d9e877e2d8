import { isFinished, type JobStatus } from '../../model/status.ts';
import { idIn, idsOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { sql } from '../database/sql.ts';
import { recordPeriods } from '../schedules/record.ts';
import { mentionTask } from '../tasks.ts';
import { deleteJobs } from './delete.ts';
import { markEdges } from './dependencies.ts';
import { setTimers } from './timers.ts';
import { transition } from './transitions.ts';
import { readKeys, returnKeys, type Keyed } from './unique-keys.ts';
import { writerOf } from './writer.ts';

export interface Refusal {
  id: string;
  code: 'NOT_FOUND' | 'CONFLICT';
  message: string;
}

/** What became of each job that an operator asked to change. */
export interface Changed {
  changed: string[];
  refused: Refusal[];
}

export interface LockedJob {
  id: RowId;
  task: string;
  status: JobStatus;
  unique_key: string | null;
  schedule: string | null;
  attempt: number;
  server_id: RowId;
  claimed_at: Date;
  changed_at: Date;
  children: number;
  has_records: number;
  history_rows: number;
  has_steps: number;
  hasWaits: number;
  suspended: number;
}

export const LOCKED_JOB = sql`
  id, task, status, unique_key, schedule, attempt, server_id, claimed_at, changed_at, children, has_records, history_rows,
  has_steps, has_waits AS hasWaits, suspended`;

/** Locks the jobs, waiting for them, and sorts out those that are missing or that `objection` has a reason against. */
export async function lockJobs(tx: Transaction, ids: string[], objection: (job: LockedJob) => string | undefined) {
  const rows = await tx.rows<LockedJob>(sql`
    SELECT ${LOCKED_JOB} FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(ids)} FOR UPDATE`);
  const found = new Map(rows.map((row) => [String(row.id), row]));
  const accepted: LockedJob[] = [];
  const refused: Refusal[] = [];
  for (const id of ids) {
    const row = found.get(id);
    const reason = row && objection(row);
    if (!row) refused.push({ id, code: 'NOT_FOUND', message: `There is no job ${id}` });
    else if (reason) refused.push({ id, code: 'CONFLICT', message: `Job ${id} ${reason}` });
    else accepted.push(row);
  }
  return { accepted, refused };
}

/** The uniqueKeys that these jobs were given. It takes no lock, since keys are locked before jobs. */
export const keysOf = (tx: Transaction, ids: string[]) =>
  tx.rows<Keyed>(sql`
    SELECT task, unique_key AS uniqueKey FROM ${tx.tables.jobs} WHERE ${idIn(ids)} AND unique_key IS NOT NULL`);

/** Only these can be the successor of a job with the same uniqueKey. */
const waitingWithKey = (jobs: LockedJob[]) =>
  idsOf(jobs.filter((job) => job.status === 'waiting' && job.unique_key !== null));

/** The caller must have locked the uniqueKeys of these jobs. */
export async function cancel(tx: Transaction, ids: string[]): Promise<Changed> {
  const rows = await tx.rows<{ id: RowId }>(sql`
    SELECT id FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) STRAIGHT_JOIN ${tx.tables.tasks} ON name = task
    WHERE ${idIn(ids)} AND failure_blocks_key AND concurrency_key IS NOT NULL AND schedule IS NULL`);
  const ordered = new Set(rows.map((row) => row.id));
  const blocksKey = ({ id, status }: LockedJob) => status === 'failed' && ordered.has(id);
  const { accepted, refused } = await lockJobs(tx, ids, (job) =>
    isFinished(job.status) && job.status !== 'cancelled' && !blocksKey(job)
      ? `has already ended as ${job.status}`
      : undefined,
  );
  await returnKeys(writerOf(tx), waitingWithKey(accepted));
  transition(tx, 'abandon', accepted.filter(blocksKey));
  cancelLocked(tx, accepted, 'It was cancelled');
  return { changed: idsOf(accepted), refused };
}

/** A running job is only asked to stop. It keeps its slot and its keys until its handler has ended. */
export function cancelLocked(tx: Transaction, jobs: LockedJob[], reason: string): void {
  const running = jobs.filter((job) => job.status === 'running');
  if (running.length) {
    tx.later(
      sql`UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET cancel_requested = 1 WHERE ${idIn(idsOf(running))}`,
    );
  }
  const unstarted = jobs.filter(({ status }) => status === 'pending' || status === 'waiting');
  transition(tx, 'cancel', unstarted, { error: reason });
  for (const task of new Set(jobs.map((job) => job.task))) tx.later(mentionTask(tx.tables, task));
}

/** Lock order: keys, jobs. */
export async function remove(tx: Transaction, ids: string[]): Promise<Changed> {
  const keys = await readKeys(writerOf(tx), await keysOf(tx, ids));
  const { accepted, refused } = await lockJobs(tx, ids, ({ status }) =>
    status === 'running' ? 'is running: cancel it first' : undefined,
  );
  const holders = await returnKeys(writerOf(tx), waitingWithKey(accepted));
  const parents = accepted.filter((job) => job.children);
  if (parents.length) tx.later(markEdges(tx.tables, idsOf(parents), 'cancelled'));
  const callers = accepted.filter((job) => job.hasWaits);
  for (const statement of setTimers(tx.tables, callers, () => 0)) tx.later(statement);
  await recordPeriods(tx, idsOf(accepted.filter((job) => job.schedule !== null)));
  await deleteJobs(tx, accepted, [...keys.values(), ...holders]);
  return { changed: idsOf(accepted), refused };
}
