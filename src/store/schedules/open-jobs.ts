import { UNFINISHED } from '../../model/status.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { sql } from '../database/sql.ts';
import type { ScheduleRow } from './rows.ts';

/** Makes these jobs count toward the schedule's `overlap`. */
export function addOpenJobs(tx: Transaction, name: string, ids: string[]): void {
  const { schedules, jobs } = tx.tables;
  tx.later(sql`UPDATE ${schedules} SET open_jobs = CONCAT_WS(',', open_jobs, ${ids.join()}) WHERE name = ${name}`);
  // The first open job may have been made with its key free. These can be older, so it must now wait for its turn.
  const first = sql`SELECT CAST(SUBSTRING_INDEX(open_jobs, ',', 1) AS UNSIGNED) FROM ${schedules} WHERE name = ${name}`;
  tx.later(sql`UPDATE ${jobs} SET unopposed = 0 WHERE id = (${first}) AND unopposed`);
}

/** For each schedule, the ids of its unfinished jobs. */
export async function readOpenJobs(tx: Transaction, schedules: ScheduleRow[]): Promise<string[][]> {
  const listed = schedules.map(({ openJobs }) => [...new Set(openJobs?.match(/\d+/g))]);
  if (listed.every((ids) => ids.length === 0)) return listed;
  const rows = await tx.rows<{ id: RowId }>(sql`
    SELECT id FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(listed.flat())} AND status IN (${UNFINISHED})`);
  const unfinished = new Set(rows.map((row) => String(row.id)));
  return listed.map((ids) => ids.filter((id) => unfinished.has(id)));
}
