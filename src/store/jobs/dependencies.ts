import type { OnDependencyFailure } from '../../model/enqueue-options.ts';
import { TickrowError } from '../../model/errors.ts';
import { isFinished } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { groupBy } from '../../runtime/groups.ts';
import { compareIds, idIn, idOf, idsOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { EMPTY, raw, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import { lockById, type LockedById } from './lock.ts';
import type { Writer } from './writer.ts';

export const PARENT_GONE = 'A job that it depends on was cancelled or removed';

/** The transaction that ends a parent writes to each of its edges, and other outcomes wait with it. */
const MOST_CHILDREN = 100_000;

type Parents = ReadonlyMap<string, LockedById>;

/** Locks the parents, so that none can end before its new edges are there to see. */
export const lockParents = (writer: Writer, ids: string[]) =>
  lockById(writer, [...new Set(ids)].sort(compareIds), raw('FOR UPDATE'));

/** Counts new children on their locked parents. `parentIds` names a parent once for each. */
export async function addChildren(writer: Writer, parentIds: string[], parents: Parents): Promise<void> {
  const added = [...groupBy(parentIds, (id) => id)].map(([id, edges]) => ({ id, count: edges.length }));
  for (const { id, count } of added) {
    const parent = parents.get(id);
    if (!parent) {
      throw new TickrowError('NOT_FOUND', `dependsOn: there is no job ${id}. It may have been pruned or removed`);
    }
    if (parent.status !== 'done' && parent.children + count > MOST_CHILDREN) {
      const advice = 'Let its handler enqueue them, or put a layer of jobs between';
      throw new TickrowError('TOO_LARGE', `dependsOn: at most 100,000 jobs can wait for job ${id}. ${advice}`);
    }
  }
  for (const [count, alike] of groupBy(added, (parent) => parent.count)) {
    for (const batch of batches(idsOf(alike), 5000)) {
      await writer.write(sql`
        UPDATE ${writer.tables.jobs} FORCE INDEX (PRIMARY) SET children = children + ${count} WHERE id IN (${batch.map(idOf)})`);
    }
  }
}

/** What a job depends on. */
export interface Dependent {
  dependsOn?: string[];
  onDependencyFailure?: OnDependencyFailure;
}

/** A failed parent's edge is only marked, so that the child fails by a transition, with its consequences. */
function edgeTo(parent: LockedById | undefined, policy: OnDependencyFailure = 'wait') {
  if (!parent || !isFinished(parent.status)) return 'waiting';
  if (parent.status === 'done' || policy === 'run') return 'met';
  return parent.status !== 'failed' ? 'broken' : policy === 'fail' ? 'abandoned' : 'waiting';
}

export function statusUnder(
  { dependsOn = [], onDependencyFailure }: Dependent,
  parents: Parents,
): 'pending' | 'waiting' | 'cancelled' {
  const edges = new Set(dependsOn.map((id) => edgeTo(parents.get(id), onDependencyFailure)));
  return edges.has('broken') ? 'cancelled' : edges.has('waiting') || edges.has('abandoned') ? 'waiting' : 'pending';
}

async function writeEdges(writer: Writer, edges: Sql[]): Promise<void> {
  for (const batch of batches(edges, 10_000)) {
    await writer.write(
      sql`INSERT INTO ${writer.tables.dependencies} (parent_id, child_id, state, on_failure, step) VALUES ${batch}`,
    );
  }
}

export function insertEdges(writer: Writer, children: (Dependent & { id: string })[], parents: Parents) {
  const edges = children.flatMap(({ id, dependsOn = [], onDependencyFailure: policy = 'wait' }) =>
    dependsOn.map(
      (parent) => sql`(${idOf(parent)}, ${idOf(id)}, ${edgeTo(parents.get(parent), policy)}, ${policy}, 0)`,
    ),
  );
  return writeEdges(writer, edges);
}

/** Makes a step depend on the jobs that it has just enqueued. In this table those are its parents. */
export function linkChildren(writer: Writer, caller: RowId, step: number, ids: string[]) {
  return writeEdges(
    writer,
    ids.map((id) => sql`(${idOf(id)}, ${idOf(caller)}, 'waiting', 'run', ${step})`),
  );
}

/** Marks the edges of those new jobs that were inserted as cancelled, since no transition will. */
export async function markCancelledAtOnce(tx: Transaction, ids: string[]): Promise<void> {
  for (const batch of batches(ids, 5000)) {
    const cancelled = await tx.rows<{ id: RowId }>(sql`
      SELECT id FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(batch)} AND status = 'cancelled'`);
    if (cancelled.length) tx.later(markEdges(tx.tables, idsOf(cancelled), 'cancelled'));
  }
}

export const EDGE_STATES = ['succeeded', 'abandoned', 'waiting', 'met', 'broken'];

/** Matches the edges into these children, by the index that starts with `state`. */
export const edgesInto = (childIds: RowId[]): Sql =>
  sql`state IN (${EDGE_STATES}) AND child_id IN (${childIds.map(idOf)})`;

/** As `edgesInto`, for children that are gone. The jobs that their steps are running stay linked until they are cancelled. */
export const spentEdgesInto = (childIds: RowId[]): Sql =>
  sql`${edgesInto(childIds)} AND NOT (state = 'waiting' AND step > 0)`;

/** For the transaction that ends these parents, which holds their rows. `releaseDependents` acts on the marks. */
export function markEdges(tables: Tables, parentIds: RowId[], ending: 'done' | 'failed' | 'cancelled'): Sql {
  const mark = ending === 'done' ? sql`'succeeded'` : sql`IF(on_failure = 'run', 'succeeded', 'abandoned')`;
  return sql`
    UPDATE ${tables.dependencies} FORCE INDEX (PRIMARY) SET state = ${mark}
    WHERE parent_id IN (${parentIds.map(idOf)}) AND state = 'waiting' ${ending === 'failed' ? sql`AND on_failure <> 'wait'` : EMPTY}`;
}

/** For the transaction that makes these parents unfinished again. A child that is still waiting waits for them anew. */
export const reopenEdges = (tables: Tables, parentIds: RowId[]): Sql => sql`
  UPDATE ${tables.dependencies} FORCE INDEX (PRIMARY) SET state = 'waiting'
  WHERE parent_id IN (${parentIds.map(idOf)}) AND state IN ('succeeded', 'met')`;
