import { UNFINISHED, type JobStatus } from '../../model/status.ts';
import { idOf, type RowId } from '../database/ids.ts';
import type { Database } from '../database/session.ts';
import { EMPTY, NOW, sql } from '../database/sql.ts';
import { transition, type Change } from './transitions.ts';

// For `tickrow/testing`. These sort what they read, which suits a test's few rows and not a real backlog.

export interface UnfinishedRow {
  id: RowId;
  task: string;
  status: JobStatus;
  payload: string | null;
  runAt: Date;
  priority: number;
  uniqueKey: string | null;
  concurrencyKey: string | null;
  group: string | null;
}

/** Oldest first. */
export function readUnfinished(db: Database, task?: string): Promise<UnfinishedRow[]> {
  return db.rows(sql`
    SELECT id, task, status, payload, run_at AS runAt, priority, unique_key AS uniqueKey, concurrency_key AS concurrencyKey,
      NULLIF(\`group\`, '') AS \`group\`
    FROM ${db.tables.jobs} WHERE status IN (${UNFINISHED}) ${task === undefined ? EMPTY : sql`AND task = ${task}`} ORDER BY id`);
}

/** The task whose pending job is due first, of those that are not paused. With `early`, that job is made due now. */
export function firstDueTask(db: Database, tasks: string[], early: boolean): Promise<string | undefined> {
  return db.transaction(async (tx) => {
    const { jobs } = tx.tables;
    const [first] = await tx.rows<{ id: RowId; task: string; due: number; children: number; hasWaits: number }>(sql`
      SELECT id, task, run_at <= ${NOW} AS due, children, has_waits AS hasWaits FROM ${jobs}
      WHERE status = 'pending' AND task IN (SELECT name FROM ${tx.tables.tasks} WHERE name IN (${tasks}) AND NOT paused)
      ORDER BY run_at, id LIMIT 1`);
    if (!first || first.due) return first?.task;
    if (!early) return undefined;
    transition(tx, 'expedite', [first]);
    return first.task;
  });
}

/** Ends a task's holds, and makes its first delayed job due now. Returns whether it had either. */
export function skipDelay(db: Database, task: string): Promise<boolean> {
  return db.transaction(async (tx) => {
    if ((await tx.run(sql`DELETE FROM ${tx.tables.holds} WHERE task = ${task}`)).affectedRows) return true;
    const first = await tx.rows<Change>(sql`
      SELECT id, children, has_waits AS hasWaits FROM ${tx.tables.jobs}
      WHERE status = 'pending' AND task = ${task} AND run_at > ${NOW} ORDER BY run_at, id LIMIT 1`);
    transition(tx, 'expedite', first);
    return first.length > 0;
  });
}

/** Skips to the first timer of these tasks' suspended jobs, unless a job of a `startable` task is due before it. */
export function endFirstWait(db: Database, tasks: string[], startable: string[]): Promise<boolean> {
  return db.transaction(async (tx) => {
    const { jobs, timers, steps } = tx.tables;
    const unpaused = (names: string[]) =>
      sql`task IN (SELECT name FROM ${tx.tables.tasks} WHERE name IN (${names}) AND NOT paused)`;
    const [first] = await tx.rows<{ id: RowId; micros: number }>(sql`
      SELECT id, TIMESTAMPDIFF(MICROSECOND, ${NOW}, wake_at) AS micros FROM ${timers} JOIN ${jobs} ON id = job_id
      WHERE status = 'waiting' AND suspended AND ${unpaused(tasks)} AND wake_at > ${NOW}
        AND NOT EXISTS (SELECT 1 FROM ${jobs} WHERE status = 'pending' AND run_at <= wake_at AND ${unpaused(startable)})
      ORDER BY wake_at, id LIMIT 1`);
    if (!first) return false;
    for (const table of [timers, steps]) {
      tx.later(
        sql`UPDATE ${table} SET wake_at = wake_at - INTERVAL ${first.micros} MICROSECOND WHERE job_id = ${idOf(first.id)}`,
      );
    }
    return true;
  });
}
