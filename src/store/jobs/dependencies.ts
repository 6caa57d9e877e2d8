import type { JobStatus } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { compareIds, deleteBy, idIn, idOf, type RowId } from '../database/ids.ts';
import type { Database, Transaction } from '../database/session.ts';
import { NOW, raw, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import { lockStatuses } from './unique-keys.ts';
import type { Writer } from './writer.ts';

// A parent that ends only writes the news on its edges, and `settle` takes it to the children later. So ten thousand
// parents can finish at once without queueing for their one child's row.

export const PARENT_GONE = 'A job that it depends on was cancelled or removed';
const NEWS = raw(`state IN ('succeeded', 'abandoned')`);
/** One child can have 100,000 edges with news, and a pass that outran its deadline would never get through them. */
const NEWS_PER_PASS = 1000;

type Parents = ReadonlyMap<string, JobStatus>;

/** Locks the parents, so that none can end before its new edges are there to see. */
export async function lockParents(writer: Writer, ids: string[]): Promise<Parents> {
  const parents = await lockStatuses(writer, [...new Set(ids)].sort(compareIds), raw('FOR UPDATE'));
  for (const batch of batches([...parents.keys()], 5000)) {
    await writer.write(sql`
      UPDATE ${writer.tables.jobs} FORCE INDEX (PRIMARY) SET has_children = 1 WHERE id IN (${batch.map(idOf)})`);
  }
  return parents;
}

function edgeTo(parent: JobStatus | undefined) {
  return parent === 'done' ? 'met' : parent === 'cancelled' || parent === 'skipped' ? 'broken' : 'waiting';
}

export function statusUnder(parentIds: string[], parents: Parents): 'pending' | 'waiting' | 'cancelled' {
  const edges = new Set(parentIds.map((id) => edgeTo(parents.get(id))));
  return edges.has('broken') ? 'cancelled' : edges.has('waiting') ? 'waiting' : 'pending';
}

export async function insertEdges(writer: Writer, children: { id: string; dependsOn: string[] }[], parents: Parents) {
  const edges = children.flatMap(({ id, dependsOn }) =>
    dependsOn.map((parent) => sql`(${idOf(parent)}, ${idOf(id)}, ${edgeTo(parents.get(parent))})`),
  );
  for (const batch of batches(edges, 10_000)) {
    await writer.write(sql`INSERT INTO ${writer.tables.dependencies} (parent_id, child_id, state) VALUES ${batch}`);
  }
}

/** Matches the edges into these children, by the index that starts with `state`. */
export const edgesInto = (childIds: RowId[]): Sql =>
  sql`state IN ('succeeded', 'abandoned', 'waiting', 'met', 'broken') AND child_id IN (${childIds.map(idOf)})`;

/** For the transaction that ends these parents, which holds their rows. */
export const tellChildren = (tables: Tables, parentIds: RowId[], news: 'succeeded' | 'abandoned'): Sql => sql`
  UPDATE ${tables.dependencies} FORCE INDEX (PRIMARY) SET state = ${news}
  WHERE parent_id IN (${parentIds.map(idOf)}) AND state = 'waiting'`;

/** For the transaction that makes these parents unfinished again. A child that is still waiting waits for them anew. */
export const reopenEdges = (tables: Tables, parentIds: RowId[]): Sql => sql`
  UPDATE ${tables.dependencies} FORCE INDEX (PRIMARY) SET state = 'waiting'
  WHERE parent_id IN (${parentIds.map(idOf)}) AND state IN ('succeeded', 'met')`;

export const hasNews = (tables: Tables): Sql =>
  sql`EXISTS (SELECT 1 FROM ${tables.dependencies} FORCE INDEX (child) WHERE ${NEWS})`;

/** Takes a batch of news to the children, passing over locked ones. Gives how many children it reached. */
export function settle(db: Database): Promise<number> {
  return db.transaction(async (tx) => {
    const { jobs, dependencies } = tx.tables;
    const news = await tx.rows<{ id: RowId; gone: number }>(sql`
      SELECT child_id AS id, NOT EXISTS (SELECT 1 FROM ${jobs} WHERE id = child_id) AS gone
      FROM ${dependencies} FORCE INDEX (child) WHERE ${NEWS} LIMIT ${NEWS_PER_PASS}`);
    if (news.length === 0) return 0;
    const gone = news.filter((edge) => edge.gone).map((edge) => edge.id);
    if (gone.length) tx.later(deleteBy(dependencies, 'child', edgesInto(gone)));
    const children = await tx.rows<Child>(sql`
      SELECT id, status, has_children FROM ${jobs} FORCE INDEX (PRIMARY)
      WHERE ${idIn([...new Set(news.map((edge) => edge.id))])} FOR UPDATE SKIP LOCKED`);
    if (children.length) await release(tx, children);
    return children.length + gone.length;
  });
}

interface Child {
  id: RowId;
  status: JobStatus;
  has_children: number;
}

async function release(tx: Transaction, children: Child[]): Promise<void> {
  const { jobs, dependencies } = tx.tables;
  const ids = children.map((child) => child.id);
  tx.later(sql`
    UPDATE ${dependencies} FORCE INDEX (child) SET state = IF(state = 'succeeded', 'met', 'broken')
    WHERE ${NEWS} AND child_id IN (${ids.map(idOf)}) LIMIT ${NEWS_PER_PASS}`);
  const has = (state: string) =>
    sql`(SELECT 1 FROM ${dependencies} FORCE INDEX (child) WHERE state = ${state} AND child_id = job.id LIMIT 1) IS NOT NULL`;
  const waiting = await tx.rows<Child & { broken: number; open: number }>(sql`
    SELECT id, has_children, ${has('broken')} AS broken, ${has('waiting')} OR ${has('succeeded')} OR ${has('abandoned')} AS open
    FROM ${jobs} AS job FORCE INDEX (PRIMARY) WHERE ${idIn(ids)} AND status = 'waiting'`);

  const free = waiting.filter((child) => !child.broken && !child.open).map((child) => child.id);
  if (free.length) {
    tx.later(sql`
      UPDATE ${jobs} FORCE INDEX (PRIMARY) SET status = 'pending', changed_at = ${NOW}, run_at = GREATEST(run_at, ${NOW})
      WHERE ${idIn(free)}`);
  }
  markCancelled(
    tx,
    waiting.filter((child) => child.broken),
    PARENT_GONE,
  );
}

/** Cancels locked jobs that are not running, and so in time their children. */
export function markCancelled(tx: Transaction, rows: Pick<Child, 'id' | 'has_children'>[], reason: string): void {
  if (rows.length === 0) return;
  tx.later(sql`
    UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET status = 'cancelled', changed_at = ${NOW}, held = 0, error = ${reason}
    WHERE ${idIn(rows.map((row) => row.id))}`);
  const parents = rows.filter((row) => row.has_children).map((row) => row.id);
  if (parents.length) tx.later(tellChildren(tx.tables, parents, 'abandoned'));
}
