import type { TaskSettings } from '../../model/task.ts';
import { idNotIn, idOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { collated, EMPTY, join, raw, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';

// The key_line index lists the unfinished and failed jobs of each key: one that has started, then the others by id, then
// those that failed. So whose turn it is follows from the jobs' own rows, and no transition has to pass a key on.

const STARTED = 0;
const FAILED = 2;

/** A subquery for `column` of the first job in a key's line. */
export const firstOfKey = ({ jobs }: Tables, task: string, key: Sql, column: Sql, where = EMPTY): Sql => sql`(
  SELECT ${column} FROM ${jobs} AS line FORCE INDEX (key_line) WHERE task = ${collated(task)} AND open_key = ${key} ${where}
  ORDER BY task, open_key, key_rank, id LIMIT 1)`;

/**
 * For a row of the jobs table: false only if its key is sure to be free for it. That is so if it has not started, is
 * first in its key's line, and has no failed job to block it. A schedule's jobs do not go by id. `ending` count as done.
 */
export function waitsForKey(tables: Tables, task: string, ordered: TaskSettings['ordered'], ending: RowId[]): Sql {
  const first = (where?: Sql) => firstOfKey(tables, task, sql`${tables.jobs}.concurrency_key`, raw('id'), where);
  const anyFailed = sql`EXISTS (SELECT 1 FROM ${tables.jobs} AS failed FORCE INDEX (queue) WHERE status = 'failed' AND task = ${task})`;
  const blocked = sql`OR ${anyFailed} AND ${first(sql`AND key_rank = ${FAILED}`)} IS NOT NULL`;
  return sql`(started OR schedule IS NOT NULL OR NOT id <=> ${first(sql`AND ${idNotIn(ending)}`)} ${ordered && ordered.onFailure !== 'continue' ? blocked : EMPTY})`;
}

/**
 * Selects, as `found`, the job that each key belongs to. A failed job comes before one that has not started, unless it
 * never ran and is the later of the two.
 */
export function ownersOfKeys(
  tables: Tables,
  task: string,
  keys: string[],
  { onFailure }: NonNullable<TaskSettings['ordered']>,
) {
  const wanted = join(
    keys.map((key) => sql`SELECT ${collated(key)} AS key_name`),
    ' UNION ALL ',
  );
  const first = (column: Sql, where?: Sql) => firstOfKey(tables, task, raw('key_name'), column, where);
  const id = raw('id');
  if (onFailure === 'continue') {
    return sql`SELECT ${first(id)} AS found FROM (${wanted}) AS wanted LIMIT ${keys.length}`;
  }
  // The LIMIT keeps the subqueries from being merged into each place that names them.
  return sql`
    SELECT IF(NOT front.started AND (failed.started OR failed.id < front.id), failed.id, front.id) AS found FROM (
      SELECT ${first(id)} AS front_id, ${first(id, sql`AND key_rank = ${FAILED}`)} AS failed_id FROM (${wanted}) AS wanted LIMIT ${keys.length}
    ) AS ends STRAIGHT_JOIN ${tables.jobs} AS front ON front.id = front_id LEFT JOIN ${tables.jobs} AS failed ON failed.id = failed_id
    LIMIT ${keys.length}`;
}

/** The pending jobs whose turn it is, of these ordered keys. */
export const frontsOfKeys = (...args: Parameters<typeof ownersOfKeys>): Sql => sql`
  FROM (${ownersOfKeys(...args)}) AS owners STRAIGHT_JOIN ${args[0].jobs} FORCE INDEX (PRIMARY) ON id = found WHERE status = 'pending'`;

/** The workflows that are under way with these keys, oldest first. A schedule's key stays with one while it waits. */
export const workflowsOfKeys = ({ jobs }: Tables, task: string, keys: string[]): Sql => sql`
  FROM ${jobs} FORCE INDEX (key_line)
  WHERE task = ${collated(task)} AND open_key IN (${keys.map(collated)}) AND key_rank = ${STARTED} AND has_waits ORDER BY id`;

export interface OrderedKey {
  id: RowId;
  task: string;
  key: string;
}

/** The ordered keys of a job, and of the jobs whose steps it was run by. */
export async function keysOfAncestors(session: Session, id: RowId): Promise<OrderedKey[]> {
  const { jobs, tasks, dependencies } = session.tables;
  const held: OrderedKey[] = [];
  for (let next: RowId | null | undefined = id; next;) {
    const [row]: (OrderedKey & { ordered: number; caller: RowId | null })[] = await session.rows(sql`
      SELECT id, task, concurrency_key AS \`key\`, JSON_EXTRACT(options, '$.ordered') IS NOT NULL AS ordered,
        (SELECT child_id FROM ${dependencies} WHERE parent_id = id AND step > 0 LIMIT 1) AS caller
      FROM ${jobs} LEFT JOIN ${tasks} ON name = task WHERE id = ${idOf(next)}`);
    if (row?.ordered) held.push(row);
    next = row?.caller;
  }
  return held;
}
