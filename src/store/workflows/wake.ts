import { isFinished, type JobStatus } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { idIn, idOf, idsOf, type RowId } from '../database/ids.ts';
import type { Database, Transaction } from '../database/session.ts';
import { encodedBytes, join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { deleteBy } from '../database/statements.ts';
import type { Tables } from '../database/tables.ts';
import { cancelLocked, LOCKED_JOB, type LockedJob } from '../jobs/change.ts';
import { transition, transitionStatement } from '../jobs/transitions.ts';

// No wake-up is lost, because a job commits what it waits for before it looks whether that has happened. Whatever
// happens later finds the record, and wakes the job under its row's lock: a suspended one resumes, and a running one is
// marked `woken`, which turns its suspension into a replay. A job that is woken for nothing just suspends again.

const BATCH = 1000;

export interface Sleeper {
  id: RowId;
  task: string;
  status: JobStatus;
  suspended: number;
}

export const SLEEPER = sql`id, task, status, suspended`;

/** Wakes locked jobs. Returns the tasks that have a job to claim now. */
export function wake(tx: Transaction, jobs: Sleeper[]): string[] {
  const suspended = jobs.filter((job) => job.suspended && (job.status === 'waiting' || job.status === 'pending'));
  const running = jobs.filter((job) => job.status === 'running');
  transition(
    tx,
    'resume',
    suspended.map(({ id }) => ({ id, children: 0, hasWaits: 1 })),
  );
  if (running.length) {
    tx.later(sql`UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET woken = 1 WHERE ${idIn(idsOf(running))}`);
  }
  return [...new Set(suspended.map((job) => job.task))];
}

/** Wakes a job, waiting for its lock. */
export async function wakeJob(tx: Transaction, id: RowId): Promise<string[]> {
  return wake(
    tx,
    await tx.rows<Sleeper>(sql`SELECT ${SLEEPER} FROM ${tx.tables.jobs} WHERE id = ${idOf(id)} FOR UPDATE`),
  );
}

/** Locks those of these jobs that nobody else has locked. `reached` has their ids, and those of the jobs that are gone. */
async function lockSleepers(tx: Transaction, ids: RowId[]) {
  const select = (columns: Sql) =>
    sql`SELECT ${columns} FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(ids)}`;
  const [jobs, existing] = await Promise.all([
    tx.rows<Sleeper>(sql`${select(SLEEPER)} FOR UPDATE SKIP LOCKED`),
    tx.rows<{ id: RowId }>(select(sql`id`)),
  ]);
  const reached = new Set(ids);
  for (const { id } of existing) reached.delete(id);
  for (const { id } of jobs) reached.add(id);
  return { jobs, reached };
}

export interface Woken {
  tasks: string[];
  /** Whether it changed anything, so that another pass may find more. */
  progressed: boolean;
}

/** Milliseconds until the first timer is due, or NULL. */
export const nextTimerIn = (tables: Tables): Sql =>
  sql`TIMESTAMPDIFF(MICROSECOND, ${NOW}, (SELECT MIN(wake_at) FROM ${tables.timers})) DIV 1000`;

/** Acts on a batch of due timers: it wakes their jobs, and cancels the children of those that have ended. */
export function fireTimers(db: Database): Promise<Woken> {
  return db.transaction(async (tx) => {
    const { timers, subscriptions } = tx.tables;
    const due = await tx.rows<{ id: RowId }>(sql`
      SELECT job_id AS id FROM ${timers} FORCE INDEX (due) WHERE wake_at <= ${NOW} ORDER BY wake_at LIMIT ${BATCH}`);
    if (due.length === 0) return { tasks: [], progressed: false };
    const { jobs, reached } = await lockSleepers(
      tx,
      due.map(({ id }) => id),
    );
    const unfinished = jobs.filter((job) => !isFinished(job.status));
    const tasks = wake(tx, unfinished);

    const alive = new Set(unfinished.map((job) => job.id));
    const ended = [...reached].filter((id) => !alive.has(id));
    const { cancelled, stillOpen } = await cancelChildren(tx, ended);
    if (ended.length) tx.later(deleteBy(subscriptions, 'PRIMARY', sql`job_id IN (${ended.map(idOf)})`));
    // A child that was just cancelled needs its timer again, for its own children.
    const over = [...reached].filter((id) => !stillOpen.has(id) && !cancelled.has(id));
    if (over.length) tx.later(deleteBy(timers, 'PRIMARY', idIn(over, 'job_id')));
    return { tasks, progressed: over.length + cancelled.size > 0 };
  });
}

/** Cancels a batch of the unfinished children of jobs that have ended. `stillOpen` are the jobs that may have more. */
async function cancelChildren(tx: Transaction, callers: RowId[]) {
  if (callers.length === 0) return { cancelled: new Set<RowId>(), stillOpen: new Set<RowId>() };
  const { jobs, dependencies } = tx.tables;
  const edges = await tx.rows<{ id: RowId; caller: RowId }>(sql`
    SELECT parent_id AS id, child_id AS caller FROM ${dependencies} FORCE INDEX (child) STRAIGHT_JOIN ${jobs} ON id = parent_id
    WHERE state = 'waiting' AND child_id IN (${callers.map(idOf)}) AND step > 0
      AND (status IN ('pending', 'waiting') OR status = 'running' AND NOT cancel_requested) LIMIT ${BATCH}`);
  const locked = edges.length
    ? await tx.rows<LockedJob>(sql`
        SELECT ${LOCKED_JOB} FROM ${jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(idsOf(edges))} FOR UPDATE SKIP LOCKED`)
    : [];
  cancelLocked(tx, locked, 'The job that ran it has ended');
  const cancelled = new Set(locked.map((job) => job.id));
  const stillOpen =
    edges.length === BATCH ? callers : edges.flatMap(({ id, caller }) => (cancelled.has(id) ? [] : caller));
  return { cancelled, stillOpen: new Set(stillOpen) };
}

export const hasUndelivered = (tables: Tables): Sql =>
  sql`EXISTS (SELECT 1 FROM ${tables.notifications} FORCE INDEX (expiry) WHERE delivered = 0)`;

/** Joins a notification's subscriptions to their jobs. */
export const subscribersOf = ({ subscriptions, jobs }: Tables, name: string | Sql): Sql => sql`
  ${subscriptions} AS waiter FORCE INDEX (notification) STRAIGHT_JOIN ${jobs} AS sleeper FORCE INDEX (PRIMARY) ON sleeper.id = job_id
  WHERE notification = ${name}`;

/** Resumes a batch of a notification's suspended subscribers. It waits for no lock, and for no result before it writes. */
export async function resumeSubscribers(tx: Transaction, name: string) {
  const { subscriptions, jobs } = tx.tables;
  const subscribers = sql`${subscribersOf(tx.tables, name)} AND notified = 0`;
  const target = sql`(
      SELECT job_id AS found, step AS found_step FROM ${subscribers} AND suspended LIMIT ${BATCH} FOR UPDATE SKIP LOCKED) AS locked
    STRAIGHT_JOIN ${jobs} FORCE INDEX (PRIMARY) ON id = found
    STRAIGHT_JOIN ${subscriptions} FORCE INDEX (PRIMARY) ON job_id = found AND step = found_step`;
  const [seen, { affectedRows }] = await Promise.all([
    tx.rows<{ task: string }>(sql`SELECT task FROM ${subscribers} LIMIT ${BATCH + 1}`),
    tx.run(transitionStatement('resume', target, raw('TRUE'), { notified: 1 })),
  ]);
  // Each subscriber is two rows.
  return { tasks: [...new Set(seen.map(({ task }) => task))], missed: affectedRows !== 2 * seen.length };
}

/** Wakes a batch of the jobs that wait for these notifications. `unfinished` are the names that may have more. */
async function wakeSubscribers(tx: Transaction, names: string[]) {
  const { subscriptions } = tx.tables;
  const found = await tx.rows<{ id: RowId; step: number; name: string }>(sql`
    SELECT job_id AS id, step, notification AS name FROM ${subscriptions} FORCE INDEX (notification)
    WHERE notification IN (${names}) AND notified = 0 LIMIT ${BATCH}`);
  if (found.length === 0) return { tasks: [], woken: 0, unfinished: [] };
  const { jobs, reached } = await lockSleepers(tx, [...new Set(found.map(({ id }) => id))]);
  const woken = found.filter(({ id }) => reached.has(id));
  const rows = woken.map(({ id, step }) => sql`job_id = ${idOf(id)} AND step = ${step}`);
  if (rows.length) {
    tx.later(sql`UPDATE ${subscriptions} FORCE INDEX (PRIMARY) SET notified = 1 WHERE ${join(rows, ' OR ')}`);
  }
  const unfinished = found.length === BATCH ? names : found.flatMap(({ id, name }) => (reached.has(id) ? [] : name));
  return { tasks: wake(tx, jobs), woken: woken.length, unfinished };
}

/** Wakes the jobs that wait for a batch of new notifications, whoever inserted those. */
export function deliverNotifications(db: Database): Promise<Woken> {
  return db.transaction(async (tx) => {
    const { notifications } = tx.tables;
    const undelivered = await tx.rows<{ id: RowId; name: string }>(sql`
      SELECT id, name FROM ${notifications} FORCE INDEX (expiry) WHERE delivered = 0 LIMIT ${BATCH}`);
    const [batch] = batches(undelivered, BATCH, ({ name }) => encodedBytes(name));
    if (!batch) return { tasks: [], progressed: false };
    const { tasks, woken, unfinished } = await wakeSubscribers(
      tx,
      batch.map(({ name }) => name),
    );
    // The database ignores trailing spaces, which a plain INSERT can leave.
    const left = new Set(unfinished.map((name) => name.trimEnd()));
    // A repeat of a name may have the row locked in a host's transaction.
    const free = await tx.rows<{ id: RowId }>(sql`
      SELECT id FROM ${notifications} FORCE INDEX (id)
      WHERE ${idIn(idsOf(batch.filter(({ name }) => !left.has(name.trimEnd()))))} FOR UPDATE SKIP LOCKED`);
    tx.later(sql`UPDATE ${notifications} FORCE INDEX (id) SET delivered = 1 WHERE ${idIn(idsOf(free))}`);
    return { tasks, progressed: woken + free.length > 0 };
  });
}

/** Makes a job's sleep end now, and wakes the job. False if the step is not a sleep that is under way. */
export async function endSleep(tx: Transaction, id: RowId, name: string): Promise<boolean> {
  await wakeJob(tx, id);
  const { affectedRows } = await tx.run(sql`
    UPDATE ${tx.tables.steps} SET wake_at = LEAST(wake_at, ${NOW})
    WHERE job_id = ${idOf(id)} AND name = ${name} AND kind = 'sleep' AND status = 'waiting'`);
  return affectedRows > 0;
}
