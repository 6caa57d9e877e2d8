import { idOf } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { NOW, raw, sql } from '../database/sql.ts';
import { readTaskSettings } from '../tasks.ts';
import { lockJobs, type Changed, type LockedJob } from './change.ts';
import { runAtOf, type NewJob } from './insert.ts';

/** What is undefined stays as it is. */
export type JobUpdate = Partial<Pick<NewJob, 'payload' | 'validated' | 'runAt' | 'delay' | 'priority'>>;

function objection(job: LockedJob, { payload, runAt, delay, priority }: JobUpdate): string | undefined {
  if (job.status === 'running' || job.status === 'done') return `is ${job.status}, so it cannot be changed`;
  if (job.status === 'skipped') return 'records skipped periods, so it cannot be changed';
  if (payload !== undefined && job.has_steps) return 'has steps on record, which were run with its present payload';
  if ((runAt ?? delay) !== undefined && job.suspended) {
    return 'is waiting at a step: end its sleep, send its notification, or retry it to end a backoff';
  }
  if (priority !== undefined && job.schedule !== null) return 'is a period of a schedule, which sets its priority';
  return undefined;
}

/** Changes a job that is not running or done. Its status stays as it is. */
export async function updateJob(tx: Transaction, id: string, update: JobUpdate): Promise<Changed> {
  const { accepted, refused } = await lockJobs(tx, [id], (job) => objection(job, update));
  const [job] = accepted;
  if (!job) return { changed: [], refused };
  if (update.priority && (await readTaskSettings(tx, [job.task])).get(job.task)?.ordered) {
    const message = `Job ${id} is of an ordered task, so it takes no priority`;
    return { changed: [], refused: [{ id, code: 'CONFLICT', message }] };
  }

  const { payload, validated = false, priority, delay } = update;
  const columns = Object.entries({
    ...(payload !== undefined && { payload, validated, deferred_at: null }),
    priority,
    run_at: delay === 0 ? NOW : runAtOf(update),
    // These put a pending job in the lane of its new time and priority. A later period may then take its key first.
    ...(job.status === 'pending' && { changed_at: NOW, held: 0, unopposed: 0 }),
  }).flatMap(([name, value]) => (value === undefined ? [] : sql`${raw(name)} = ${value}`));
  if (columns.length) tx.later(sql`UPDATE ${tx.tables.jobs} SET ${columns} WHERE id = ${idOf(id)}`);
  return { changed: [id], refused };
}
