import type { Notes, Outcome } from '../../model/outcome.ts';
import { batches } from '../../runtime/batches.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { NOW, sql, type Sql } from '../database/sql.ts';
import { byId, ROWS_PER_CASE } from '../database/statements.ts';

/** A job that snoozes or retries without end keeps only its latest rows. */
const ROWS_KEPT = 2000;
const TRIM_AT = 2500;

/** Something to add to the history of a locked job. */
export interface Entry {
  id: RowId;
  attempt: number;
  claimedAt: Date;
  server: string | null;
  /** How many rows it has so far. */
  historyRows: number;
  notes?: Notes;
  outcome?: Outcome;
  endedAt?: Date;
}

function rowsOf({ id, attempt, claimedAt, server, notes, outcome, endedAt }: Entry): Sql[] {
  const common = sql`${idOf(id)}, ${attempt}, ${server}, ${claimedAt}`;
  const rows = (notes?.lines ?? []).map(
    ({ offset, level, message, fields }) =>
      sql`(${common}, 'log', ${new Date(claimedAt.getTime() + offset)}, ${level}, ${message}, ${fields})`,
  );
  if (outcome) {
    const { kind, error } = outcome;
    rows.push(sql`(${common}, ${kind}, ${endedAt ?? NOW}, NULL, ${error?.message}, ${error && JSON.stringify(error)})`);
  }
  return rows;
}

/** Stores log lines, progress and how attempts ended. The jobs' rows must be locked. */
export function writeHistory(tx: Transaction, entries: Entry[]): void {
  const { jobs, history } = tx.tables;
  const written = entries.map((entry) => {
    const rows = rowsOf(entry);
    return { id: entry.id, rows, total: entry.historyRows + rows.length, progress: entry.notes?.progress };
  });
  const all = written.flatMap((job) => job.rows);
  for (const rows of batches(all, 5000, (row) => row.text.length)) {
    tx.later(sql`
      INSERT INTO ${history} (job_id, attempt, server, started_at, kind, recorded_at, level, message, detail) VALUES ${rows}`);
  }
  for (const job of written.filter(({ total }) => total > TRIM_AT)) {
    tx.later(sql`DELETE FROM ${history} WHERE job_id = ${idOf(job.id)} ORDER BY id LIMIT ${job.total - ROWS_KEPT}`);
    job.total = ROWS_KEPT;
  }
  for (const batch of batches(written, ROWS_PER_CASE)) {
    tx.later(sql`
      UPDATE ${jobs} FORCE INDEX (PRIMARY)
      SET history_rows = ${byId(batch, (job) => job.total)}, has_records = has_records OR history_rows > 0,
        progress = COALESCE(${byId(batch, (job) => job.progress)}, progress)
      WHERE ${idIn(batch.map((job) => job.id))}`);
  }
}
