import { batches } from '../../runtime/batches.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';

/**
 * Enqueues the `onFailure` job of each of these jobs, which the same transaction has just failed. It reads the task's
 * row, so it holds whichever server fails the job. A report that fails is not reported.
 */
export const reportFailures = ({ jobs, tasks }: Tables, ids: RowId[]): Sql => sql`
  INSERT INTO ${jobs} (task, payload, reports_failure)
  SELECT on_failure, JSON_OBJECT('id', CAST(failed.id AS CHAR), 'task', failed.task, 'error', failed.error, 'schedule', failed.schedule,
    'period', CONCAT(REPLACE(failed.period, ' ', 'T'), 'Z')), 1
  FROM ${jobs} AS failed FORCE INDEX (PRIMARY) STRAIGHT_JOIN ${tasks} ON name = failed.task
  WHERE ${idIn(ids, 'failed.id')} AND on_failure <> failed.task AND NOT failed.reports_failure`;

/** Makes a report's new children part of it. Otherwise each one's failure would start another report, without end. */
export async function extendReport(tx: Transaction, caller: RowId, children: string[]): Promise<void> {
  const { jobs } = tx.tables;
  const [report] = await tx.rows(sql`SELECT 1 FROM ${jobs} WHERE id = ${idOf(caller)} AND reports_failure`);
  if (!report) return;
  for (const ids of batches(children, 5000)) {
    tx.later(sql`UPDATE ${jobs} FORCE INDEX (PRIMARY) SET reports_failure = 1 WHERE ${idIn(ids)}`);
  }
}
