import type { JobStatus } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { compareIds, idOf, type RowId } from '../database/ids.ts';
import { raw, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import { lockStatuses } from './unique-keys.ts';
import type { Writer } from './writer.ts';

export const PARENT_GONE = 'A job that it depends on was cancelled or removed';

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
