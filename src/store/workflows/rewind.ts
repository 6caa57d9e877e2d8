import type { JobStatus } from '../../model/status.ts';
import type { StepRecord } from '../../model/step.ts';
import { groupBy } from '../../runtime/groups.ts';
import { idOf, idsOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { NOW, sql, type Sql } from '../database/sql.ts';
import type { LockedJob } from '../jobs/change.ts';
import { EDGE_STATES, edgesInto } from '../jobs/dependencies.ts';

// What a retry does to the steps of a job, whose row is locked.

const CALLERS_PER_READ = 1000;

type Step = Pick<StepRecord, 'name' | 'status' | 'number' | 'settled' | 'beganAfter' | 'followed'>;

export interface Rewind {
  /** Steps from this number on are forgotten, and run again under new keys. */
  forgetFrom?: number;
  /** Steps that go on where they were, with new attempts and their children retried. */
  reopen: number[];
}

async function readStepOrder(tx: Transaction, ids: RowId[]): Promise<Map<string, Step[]>> {
  if (ids.length === 0) return new Map();
  const rows = await tx.rows<Step & { id: RowId }>(sql`
    SELECT job_id AS id, name, status, number, settled, began_after AS beganAfter, followed FROM ${tx.tables.steps}
    WHERE job_id IN (${ids.map(idOf)})`);
  return groupBy(rows, (row) => String(row.id));
}

/** Those of these jobs that have a step which waits to be tried again. */
export async function readBackingOff(tx: Transaction, ids: RowId[]): Promise<Set<string>> {
  if (ids.length === 0) return new Set();
  const rows = await tx.rows<{ id: RowId }>(sql`
    SELECT DISTINCT job_id AS id FROM ${tx.tables.steps} WHERE job_id IN (${ids.map(idOf)}) AND status = 'retrying'`);
  return new Set(rows.map((row) => String(row.id)));
}

/** What a retry would do to each of these finished jobs, or the reason that it cannot. It changes nothing. */
export async function planRewinds(tx: Transaction, jobs: LockedJob[], from?: string) {
  const steps = await readStepOrder(tx, idsOf(jobs.filter((job) => job.has_steps)));
  const rewinds = new Map<LockedJob, Rewind | string>();
  for (const job of jobs.filter(({ has_steps }) => has_steps || from !== undefined)) {
    const plan = planRewind(job.status, steps.get(String(job.id)) ?? [], from);
    const reopens = typeof plan !== 'string' && job.hasWaits && plan.reopen.length > 0;
    const child = reopens && (await findStoppingChild(tx, job.id, plan.reopen));
    rewinds.set(job, child ? `has a child, job ${child}, that is still stopping: retry once that has ended` : plan);
  }
  return rewinds;
}

function planRewind(status: JobStatus, steps: Step[], from?: string): Rewind | string {
  const first = steps.find((step) => step.name === from);
  if (from !== undefined && !first) return `has no step ${JSON.stringify(from)}`;
  const forgetFrom = first?.number ?? (status === 'done' ? 1 : undefined);
  const kept = steps.filter((step) => step.number < (forgetFrom ?? Infinity));
  // A step that was cut short has no record, and only `followed` tells of it.
  const seenBy = (step: Step) => (step.followed && from === undefined ? step.settled! : step.beganAfter);
  const lastSeen = kept.reduce((last, step) => Math.max(last, seenBy(step)), first?.beganAfter ?? 0);
  const failed = kept.filter((step) => step.status === 'failed').sort((a, b) => a.settled! - b.settled!);
  const actedOn = failed.findLast((step) => step.settled! <= lastSeen);
  // Nothing has acted on these failures, so undoing them contradicts no later step. A refund may also have undone a step
  // that ran beside the one that it was for, and failed later.
  const unseen = failed.filter((step) => step.settled! > lastSeen && step.beganAfter >= (actedOn?.settled ?? 0));
  if (status === 'failed' && from === undefined && actedOn && unseen.length === 0) {
    const name = JSON.stringify(actedOn.name);
    return `went on after its step ${name} failed, perhaps to undo its work. Pass from: the step to run again, with all after it`;
  }
  return {
    forgetFrom,
    reopen: [...unseen, ...kept.filter((step) => step.settled === null)].map((step) => step.number),
  };
}

/**
 * Finds a child of these steps that was asked to stop and is still running, and so cannot be retried yet. It looks
 * through cancelled children too, since retrying those retries theirs.
 */
async function findStoppingChild(tx: Transaction, id: RowId, steps: number[]): Promise<RowId | undefined> {
  const { jobs, dependencies } = tx.tables;
  const callers = [id];
  for (let which = sql`step IN (${steps})`; callers.length; which = sql`step > 0`) {
    const rows = await tx.rows<{ id: RowId; running: number }>(sql`
      SELECT id, status = 'running' AS running FROM ${dependencies} FORCE INDEX (child) STRAIGHT_JOIN ${jobs} ON id = parent_id
      WHERE ${edgesInto(callers.splice(-CALLERS_PER_READ))} AND ${which}
        AND (status = 'running' AND cancel_requested OR status = 'cancelled' AND has_waits)`);
    for (const child of rows) {
      if (child.running) return child.id;
      callers.push(child.id);
    }
  }
  return undefined;
}

/** Returns the ids of the children that are to be retried, and of those that nothing waits for any more. */
export async function rewind(tx: Transaction, id: RowId, { forgetFrom, reopen }: Rewind) {
  const { jobs, steps, subscriptions, dependencies } = tx.tables;
  const mine = sql`job_id = ${idOf(id)}`;
  const edges = (which: Sql) => sql`state IN (${EDGE_STATES}) AND child_id = ${idOf(id)} AND ${which}`;
  const children = async (which: Sql, statuses: string[]) => {
    const rows = await tx.rows<{ id: RowId }>(sql`
      SELECT id FROM ${dependencies} FORCE INDEX (child) STRAIGHT_JOIN ${jobs} ON id = parent_id
      WHERE ${edges(which)} AND status IN (${statuses})`);
    return rows.map((row) => String(row.id));
  };
  const [retried, dropped] = await Promise.all([
    reopen.length ? children(sql`step IN (${reopen})`, ['failed', 'cancelled']) : [],
    forgetFrom ? children(sql`step >= ${forgetFrom}`, ['pending', 'waiting', 'running']) : [],
  ]);

  if (forgetFrom) {
    tx.later(sql`DELETE FROM ${steps} WHERE ${mine} AND number >= ${forgetFrom}`);
    tx.later(sql`DELETE FROM ${subscriptions} WHERE ${mine} AND step >= ${forgetFrom}`);
    tx.later(
      sql`DELETE edge FROM ${dependencies} AS edge FORCE INDEX (child) WHERE ${edges(sql`step >= ${forgetFrom}`)}`,
    );
    tx.later(
      sql`UPDATE ${jobs} SET generation = generation + 1, has_steps = IF(${forgetFrom > 1}, has_steps, 0) WHERE id = ${idOf(id)}`,
    );
  }
  if (reopen.length) {
    const runs = sql`kind IN ('step', 'transactionStep')`;
    tx.later(sql`
      UPDATE ${steps} SET status = IF(${runs}, 'retrying', 'waiting'), wake_at = IF(${runs}, ${NOW}, wake_at), tries = 0,
        settled = NULL, followed = 0, finished_at = NULL
      WHERE ${mine} AND number IN (${reopen})`);
    // They were dropped when the job ended.
    tx.later(sql`
      INSERT IGNORE INTO ${subscriptions} (notification, job_id, step)
      SELECT notification, job_id, number FROM ${steps} WHERE ${mine} AND kind = 'waitFor' AND status = 'waiting'`);
  }
  return { retried, dropped };
}
