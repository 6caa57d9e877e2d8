import { join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import type { WaitCause } from './group-limits.ts';

// A condition that the poll carries, so that a task whose groups are all blocked needs no claim and no scan.

/** The groups that have due jobs and cannot start one. */
export interface BlockedGroups {
  task: string;
  paused: string[];
  /** A server retries these by itself. One with a `cause` has long to wait, unless an operator ends that. */
  waiting: { name: string; cause?: WaitCause }[];
}

/** True only if a scan would find nothing new: what blocked the groups still does, and no other job can be due. */
export function isStillBlocked({ jobs, groups, holds }: Tables, { task, paused, waiting }: BlockedGroups): Sql {
  const none = (where: Sql) =>
    sql`(SELECT 1 FROM ${jobs} FORCE INDEX (group_line) WHERE task = ${task} AND ${where} LIMIT 1) IS NULL`;
  const all = (table: Sql, { length }: unknown[], where: Sql) =>
    length === 0
      ? []
      : sql`(SELECT COUNT(DISTINCT g.name) FROM ${table} AS g FORCE INDEX (PRIMARY) WHERE task = ${task} AND (${where})) = ${length}`;

  const held = waiting.filter(({ cause }) => cause === 'hold').map(({ name }) => name);
  const sameRates = waiting.flatMap(({ name, cause }) =>
    typeof cause === 'object'
      ? sql`g.name = ${name} AND rate_max <=> ${cause.max} AND rate_per_ms <=> ${cause.per} AND starts IS NOT NULL`
      : [],
  );
  const conditions = [
    none(sql`due_group NOT IN (${[...paused, ...waiting.map(({ name }) => name)]})`),
    none(raw('due_group IS NULL AND due_lane IS NULL')),
    all(groups, paused, sql`g.name IN (${paused}) AND g.paused`),
    all(groups, sameRates, join(sameRates, ' OR ')),
    all(holds, held, sql`g.name IN (${held}) AND scope = 'group' AND held_until > ${NOW}`),
  ];
  return join(conditions.flat(), ' AND ');
}
