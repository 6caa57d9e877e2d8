import { groupBy } from '../../runtime/groups.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { join, NOW, sql } from '../database/sql.ts';
import { deleteBy } from '../database/statements.ts';
import { edgesInto } from './dependencies.ts';

interface OwnedKey {
  kind: string;
  scope: string;
  name: string;
  id: RowId;
}

/**
 * Deletes locked jobs that have ended, with what other tables hold for them. A job whose uniqueKey is locked is left
 * to the pruner: a host's transaction is about to lock its row, and under REPEATABLE READ a lock on a missing row
 * takes the gap, where it can hold up every insert.
 */
export async function deleteJobs(tx: Transaction, rows: { id: RowId; has_records: number }[]): Promise<void> {
  if (rows.length === 0) return;
  const { jobs } = tx.tables;
  const withRecords = rows.filter((row) => row.has_records).map((row) => row.id);
  const left = withRecords.length ? await deleteRecords(tx, withRecords) : undefined;
  const ids = (left?.size ? rows.filter((row) => !left.has(row.id)) : rows).map((row) => row.id);
  tx.later(deleteBy(jobs, 'PRIMARY', idIn(ids)));
  // One that was to be deleted as it succeeded has no outcome written.
  if (left?.size) {
    tx.later(sql`
      UPDATE ${jobs} FORCE INDEX (PRIMARY) SET status = 'done', changed_at = ${NOW}, error = NULL
      WHERE ${idIn([...left])} AND status = 'running'`);
  }
}

/** Rows are read first and then deleted by primary key, so that no scan can meet another job's locked row. */
async function deleteRecords(tx: Transaction, ids: RowId[]): Promise<Set<RowId>> {
  const { history, keys, dependencies } = tx.tables;
  const [lines, owned, edges] = await Promise.all([
    tx.rows<{ line: RowId; id: RowId }>(sql`
      SELECT id AS line, job_id AS id FROM ${history} FORCE INDEX (job) WHERE ${idIn(ids, 'job_id')}`),
    tx.rows<OwnedKey>(sql`
      SELECT kind, scope, name, job_id AS id FROM ${keys} FORCE INDEX (job) WHERE ${idIn(ids, 'job_id')}`),
    tx.rows<{ id: RowId }>(sql`
      SELECT DISTINCT child_id AS id FROM ${dependencies} FORCE INDEX (child) WHERE ${edgesInto(ids)}`),
  ]);
  const free = owned.length
    ? await tx.rows<OwnedKey>(sql`
        SELECT kind, scope, name, job_id AS id FROM ${keys} FORCE INDEX (PRIMARY)
        WHERE (${anyKey(owned)}) AND ${idIn(ids, 'job_id')} FOR UPDATE SKIP LOCKED`)
    : [];
  const left = new Set(owned.filter((key) => key.kind === 'unique').map((key) => key.id));
  for (const key of free) left.delete(key.id);

  const lineIds = lines.filter(({ id }) => !left.has(id)).map(({ line }) => line);
  const childIds = edges.map(({ id }) => id).filter((id) => !left.has(id));
  if (lineIds.length) tx.later(deleteBy(history, 'PRIMARY', idIn(lineIds)));
  if (childIds.length) tx.later(deleteBy(dependencies, 'child', edgesInto(childIds)));
  if (free.length) tx.later(deleteBy(keys, 'PRIMARY', anyKey(free)));
  return left;
}

/** Matches these rows of the keys table by primary key. */
export function anyKey(keys: Omit<OwnedKey, 'id'>[]) {
  const groups = [...groupBy(keys, (key) => `${key.kind} ${key.scope}`).values()];
  const terms = groups.map(
    (same) => sql`kind = ${same[0]!.kind} AND scope = ${same[0]!.scope} AND name IN (${same.map((key) => key.name)})`,
  );
  return join(terms, ' OR ');
}
