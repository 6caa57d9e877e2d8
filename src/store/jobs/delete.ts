import { groupBy } from '../../runtime/batches.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { join, sql } from '../database/sql.ts';
import { edgesInto } from './dependencies.ts';

/** Deletes locked jobs, with what other tables hold for them. */
export async function deleteJobs(tx: Transaction, rows: { id: RowId; has_records: number }[]): Promise<void> {
  if (rows.length === 0) return;
  const { jobs, history, keys, dependencies } = tx.tables;
  tx.later(sql`DELETE ${jobs} FROM ${jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(rows.map((row) => row.id))}`);

  const ids = rows.filter((row) => row.has_records).map((row) => row.id);
  if (ids.length === 0) return;
  // These are read first and then deleted by primary key, so that no scan can meet another job's locked row.
  // A locked key is being given to a new job, by a transaction that is waiting for this one.
  const [lines, owned, edges] = await Promise.all([
    tx.rows<{ id: RowId }>(sql`SELECT id FROM ${history} FORCE INDEX (job) WHERE ${idIn(ids, 'job_id')}`),
    tx.rows<{ kind: string; scope: string; name: string }>(sql`
      SELECT kind, scope, name FROM ${keys} FORCE INDEX (job) WHERE ${idIn(ids, 'job_id')}`),
    tx.rows<{ id: RowId }>(
      sql`SELECT DISTINCT child_id AS id FROM ${dependencies} FORCE INDEX (child) WHERE ${edgesInto(ids)}`,
    ),
  ]);
  if (lines.length)
    tx.later(sql`DELETE ${history} FROM ${history} FORCE INDEX (PRIMARY) WHERE ${idIn(lines.map((line) => line.id))}`);
  if (edges.length)
    tx.later(
      sql`DELETE ${dependencies} FROM ${dependencies} FORCE INDEX (child) WHERE ${edgesInto(edges.map((edge) => edge.id))}`,
    );
  if (owned.length === 0) return;

  const free = await tx.rows<(typeof owned)[number]>(sql`
    SELECT kind, scope, name FROM ${keys} FORCE INDEX (PRIMARY)
    WHERE (${anyKey(owned)}) AND ${idIn(ids, 'job_id')} FOR UPDATE SKIP LOCKED`);
  if (free.length) tx.later(sql`DELETE ${keys} FROM ${keys} FORCE INDEX (PRIMARY) WHERE ${anyKey(free)}`);
}

/** Matches these rows of the keys table by primary key. */
export function anyKey(keys: { kind: string; scope: string; name: string }[]) {
  const groups = [...groupBy(keys, (key) => `${key.kind} ${key.scope}`).values()];
  const terms = groups.map(
    (same) => sql`kind = ${same[0]!.kind} AND scope = ${same[0]!.scope} AND name IN (${same.map((key) => key.name)})`,
  );
  return join(terms, ' OR ');
}
