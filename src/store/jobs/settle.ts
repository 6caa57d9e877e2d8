import type { JobStatus } from '../../model/status.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Database, Transaction } from '../database/session.ts';
import { NOW, raw, sql, type Sql } from '../database/sql.ts';
import { deleteBy } from '../database/statements.ts';
import type { Tables } from '../database/tables.ts';
import { edgesInto, PARENT_GONE, tellChildren } from './dependencies.ts';

// A parent that ends only writes the news on its edges, and `settle` takes it to the children later. So ten thousand
// parents can finish at once without queueing for their one child's row.

const NEWS = raw(`state IN ('succeeded', 'abandoned')`);
/** One child can have 100,000 edges with news, and a pass that outran its deadline would never get through them. */
const NEWS_PER_PASS = 1000;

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
      SELECT id, status, children FROM ${jobs} FORCE INDEX (PRIMARY)
      WHERE ${idIn([...new Set(news.map((edge) => edge.id))])} FOR UPDATE SKIP LOCKED`);
    if (children.length) await release(tx, children);
    return children.length + gone.length;
  });
}

interface Child {
  id: RowId;
  status: JobStatus;
  children: number;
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
    SELECT id, children, ${has('broken')} AS broken, ${has('waiting')} OR ${has('succeeded')} OR ${has('abandoned')} AS open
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
export function markCancelled(tx: Transaction, rows: Pick<Child, 'id' | 'children'>[], reason: string): void {
  if (rows.length === 0) return;
  tx.later(sql`
    UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET status = 'cancelled', changed_at = ${NOW}, held = 0, error = ${reason}
    WHERE ${idIn(rows.map((row) => row.id))}`);
  const parents = rows.filter((row) => row.children).map((row) => row.id);
  if (parents.length) tx.later(tellChildren(tx.tables, parents, 'abandoned'));
}
