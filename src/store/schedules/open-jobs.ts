import { aheadOfExtras, PRIORITY, type OpenJob } from '../../model/overlap.ts';
import { UNFINISHED } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { idIn, idsOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { sql } from '../database/sql.ts';
import { updateSchedule, type ScheduleRow } from './rows.ts';

const IDS_PER_STATEMENT = 5000;

/** Lists these jobs as the schedule's, so that its next period knows of them. */
export function listOpenJobs(tx: Transaction, name: string, ids: string[]): void {
  const { schedules, jobs } = tx.tables;
  updateSchedule(tx, name, { open_jobs: sql`CONCAT_WS(',', open_jobs, ${ids.join()})` });
  // The first open job may have been made with its key free. These can be older, so it must now wait for its turn.
  const first = sql`SELECT CAST(SUBSTRING_INDEX(open_jobs, ',', 1) AS UNSIGNED) FROM ${schedules} WHERE name = ${name}`;
  tx.later(sql`UPDATE ${jobs} SET unopposed = 0 WHERE id = (${first}) AND unopposed`);
}

/** For a schedule's jobs that have been retried. Live periods take turns with them, and go first. */
export function addOpenJobs(tx: Transaction, name: string, ids: string[]): void {
  tx.later(sql`UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET priority = ${PRIORITY.extra} WHERE ${idIn(ids)}`);
  listOpenJobs(tx, name, ids);
}

interface OpenJobRow extends Pick<OpenJob, 'task' | 'priority'> {
  id: RowId;
  running: number;
  started: number;
  period: Date;
  runAt: Date;
  createdAt: Date;
}

/** For each schedule, its unfinished jobs. A workflow counts as running while it waits, since it keeps its turn. */
export async function readOpenJobs(tx: Transaction, schedules: ScheduleRow[]): Promise<OpenJob[][]> {
  const listed = schedules.map(({ openJobs }) => [...new Set(openJobs?.match(/\d+/g))]);
  const reads = batches(listed.flat(), IDS_PER_STATEMENT).map((ids) =>
    tx.rows<OpenJobRow>(sql`
      SELECT id, task, status = 'running' OR started AND has_waits AS running, server_id <> 0 AS started, priority,
        COALESCE(period, run_at) AS period, run_at AS runAt, created_at AS createdAt
      FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(ids)} AND status IN (${UNFINISHED})`),
  );
  const unfinished = new Map((await Promise.all(reads)).flat().map((row) => [String(row.id), openJobOf(row)]));
  return listed.map((ids) => ids.flatMap((id) => unfinished.get(id) ?? []));
}

const openJobOf = (row: OpenJobRow): OpenJob => ({
  ...row,
  id: String(row.id),
  running: row.running === 1,
  started: row.started === 1,
  period: row.period.getTime(),
  runAt: row.runAt.getTime(),
  createdAt: row.createdAt.getTime(),
});

/** Moves the live periods that are waiting to start ahead of the schedule's extra jobs. */
export function putLiveFirst(tx: Transaction, open: OpenJob[]): void {
  const runAt = aheadOfExtras(open);
  const behind = open.filter((job) => job.priority !== PRIORITY.extra && !job.started && job.runAt > runAt);
  if (behind.length === 0) return;
  tx.later(sql`
    UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET run_at = ${new Date(runAt)}
    WHERE ${idIn(idsOf(behind))} AND server_id = 0 AND run_at <= changed_at`);
}
