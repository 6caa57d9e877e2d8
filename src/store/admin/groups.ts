import { NO_GROUP } from '../../model/group.ts';
import { PARKED_LANE } from '../../model/lane.ts';
import type { RateLimit } from '../../model/rate-limit.ts';
import type { Session } from '../database/session.ts';
import { EMPTY, join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { NOTHING_SET } from '../groups.ts';
import { startable } from '../queue/position.ts';
import { holdsText } from './job-rows.ts';
import { byQueueIndex } from './queue-index.ts';

export interface GroupRow {
  name: string;
  /** Its due jobs, those that wait for a key included. */
  backlog: number;
  running: number;
  /** How long the oldest of them has been due, in milliseconds. */
  lag: number | null;
  paused: boolean;
  heldUntil: Date | null;
  weight: number;
  /** Its overrides. */
  concurrency: number | null;
  rateLimit: RateLimit | null;
}

export interface GroupQuery {
  /** Part of the name, in any letter case. */
  search?: string;
  sort?: 'backlog' | 'lag';
  limit: number;
  offset?: number;
}

type Listed = Record<'backlog' | 'running' | 'paused' | 'weight', unknown> &
  Pick<GroupRow, 'name' | 'lag' | 'heldUntil' | 'concurrency'> & { max: number | null; per: number };

const IS_DUE = sql`status = 'pending' AND lane_at <= ${NOW}`;

/** Counts by group the jobs that `from` reads. */
const tally = (name: Sql, due: Sql, at: Sql, running: Sql, from: Sql) => sql`
  SELECT ${name} AS name, SUM(${due}) AS due, SUM(${running}) AS running, MIN(IF(${due}, ${at}, NULL)) AS oldest,
    NULL AS held_until FROM ${from} GROUP BY 1`;

/** Selects that between them count each pending and running job once. A backlog is counted in an index, not row by row. */
async function talliesOf(db: Session, task: string): Promise<Sql[]> {
  const lines = sql`${db.tables.jobs} FORCE INDEX (group_line) WHERE task = ${task}`;
  const grouped = sql`${lines} AND due_group IS NOT NULL`;
  const [has] = await db.rows<{ grouped: number | null; ungrouped: number | null }>(sql`
    SELECT (SELECT 1 FROM ${grouped} LIMIT 1) AS grouped,
      (SELECT 1 FROM ${lines} AND due_group IS NULL AND due_lane IS NULL LIMIT 1) AS ungrouped`);

  const queue = (where: Sql) => sql`${byQueueIndex(db)} WHERE task = ${task} AND (${where})`;
  const cannotStart = queue(sql`status = 'running' OR status = 'pending' AND lane >= ${PARKED_LANE}`);
  const ungrouped = queue(
    sql`status = 'pending' AND ${startable()} ${has!.grouped ? sql`AND \`group\` IS NULL` : EMPTY}`,
  );
  const [laneAt, dueAt, none] = [raw('lane_at'), raw('due_at'), raw('0')];
  return [
    tally(sql`COALESCE(\`group\`, ${NO_GROUP})`, IS_DUE, laneAt, sql`status = 'running'`, cannotStart),
    ...(has!.grouped ? [tally(raw('due_group'), sql`due_at <= ${NOW}`, dueAt, none, grouped)] : []),
    ...(has!.ungrouped ? [tally(sql`${NO_GROUP}`, IS_DUE, laneAt, none, ungrouped)] : []),
  ];
}

/** The groups that have a pending or running job, a setting or a hold. Its cost grows with the task's pending jobs. */
export async function listGroups(db: Session, task: string, query: GroupQuery): Promise<GroupRow[]> {
  const { groups, holds } = db.tables;
  const { search, sort = 'backlog', limit, offset = 0 } = query;
  const order = raw(sort === 'lag' ? '`lag` DESC, backlog DESC, name' : 'backlog DESC, `lag` DESC, name');
  const rows = await db.rows<Listed>(sql`
    SELECT found.*, paused, COALESCE(weight, 1) AS weight, concurrency, rate_max AS max, rate_per_ms AS per FROM (
      SELECT name, SUM(due) AS backlog, SUM(running) AS running, MAX(held_until) AS heldUntil,
        TIMESTAMPDIFF(MICROSECOND, MIN(oldest), ${NOW}) DIV 1000 AS \`lag\`
      FROM (
        ${join(await talliesOf(db, task), ' UNION ALL ')}
        UNION ALL SELECT name, 0, 0, NULL, NULL FROM ${groups} WHERE task = ${task} AND NOT (${NOTHING_SET})
        UNION ALL SELECT name, 0, 0, NULL, held_until FROM ${holds} WHERE task = ${task} AND scope = 'group' AND held_until > ${NOW}
      ) AS parts ${search ? sql`WHERE ${holdsText(raw('name'), search)}` : EMPTY}
      GROUP BY name ORDER BY ${order} LIMIT ${limit} OFFSET ${offset}
    ) AS found LEFT JOIN ${groups} AS settings ON task = ${task} AND settings.name = found.name ORDER BY ${order}`);
  return rows.map(({ max, per, ...row }) => ({
    ...row,
    backlog: Number(row.backlog),
    running: Number(row.running),
    paused: row.paused === 1,
    weight: Number(row.weight),
    rateLimit: max === null ? null : { max, per },
  }));
}
