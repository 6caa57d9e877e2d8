import { NO_GROUP, unpadded } from '../../model/group.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { collated, raw, sql } from '../database/sql.ts';
import { readGroups, type GroupSetting } from './group-limits.ts';
import { startable } from './position.ts';

// Finds the groups that have due jobs, from the jobs alone. So an enqueue locks no row of its group, and a plain INSERT
// needs nothing more than the column.

export interface ScanRequest {
  /** The last group that the scan before it reached. Without one it starts over. */
  after?: string;
  /** How many times to seek in the index. */
  seeks: number;
  /** The groups seem to be small, so one seek reads as many entries as all of them would. */
  wide: boolean;
}

export interface Found {
  /** `due` is Infinity for a group that has too many jobs to count. */
  groups: { name: string; due: number }[];
  settings: GroupSetting[];
  /** Where the next scan goes on, unless this one reached the end. */
  after?: string;
  /** How many of its seeks found something, or would have if it were not wide. */
  seeks: number;
  /** How many jobs joined NO_GROUP. */
  adopted: number;
}

/** Names compare as if padded with spaces, so one that starts with a tab or a line break sorts before the empty one. */
export const LOWEST_GROUP = '\0';

/** Each seek reads this many entries at most. The next starts at the last group among them, or past it if it had them all. */
const ROWS_PER_SEEK = 64;
const NEWEST = 100;
const ADOPTIONS = 200;

/** Reads without locks. What it resolves to does the rest, which needs the lock on the task's row. */
export async function scanGroups(tx: Transaction, task: string, { after, ...size }: ScanRequest) {
  const { jobs } = tx.tables;
  const [seeks, pageSize] = size.wide ? [1, size.seeks * ROWS_PER_SEEK] : [size.seeks, ROWS_PER_SEEK];
  const last = raw('@tickrow_group');
  // A GROUP BY could skip as these seeks do, but the optimizer may choose to read every entry instead.
  const pages = Array.from({ length: seeks }, (_, index) => {
    const start = index > 0 ? sql`> ${last}` : after === undefined ? sql`>= ${LOWEST_GROUP}` : sql`> ${after}`;
    const page = sql`(
      SELECT due_group AS name FROM ${jobs} FORCE INDEX (group_line) WHERE task = ${task} AND due_group ${start}
      ORDER BY due_group LIMIT ${pageSize}) AS page`;
    const rows = tx.rows<Found['groups'][number]>(
      sql`SELECT name, COUNT(*) AS due FROM ${page} GROUP BY name ORDER BY name`,
    );
    const lastTwo = sql`(SELECT DISTINCT name FROM ${page} ORDER BY name DESC LIMIT 2) AS last_two`;
    if (index < seeks - 1) tx.later(sql`SELECT MIN(name) INTO ${last} FROM ${lastTwo}`);
    return rows;
  });
  const [newest, head, ...read] = await Promise.all([
    // So that a new job need not wait for a long scan to come round.
    after === undefined
      ? []
      : tx.rows<{ name: string }>(sql`
          SELECT DISTINCT name FROM (SELECT task, due_group AS name FROM ${jobs} FORCE INDEX (PRIMARY) ORDER BY id DESC LIMIT ${NEWEST}) AS newest
          WHERE task = ${task} AND name IS NOT NULL`),
    tx.rows<{ id: RowId; name: string | null }>(sql`
      SELECT id, \`group\` AS name FROM ${jobs} FORCE INDEX (queue) WHERE status = 'pending' AND task = ${task} AND ${startable()}
      ORDER BY lane, lane_at, id LIMIT ${ADOPTIONS}`),
    ...pages,
  ]);

  const due = new Map(newest.map(({ name }) => [unpadded(name), Infinity]));
  let reached: string | undefined;
  let used = 0;
  for (const page of read) {
    const entries = page.reduce((sum, group) => sum + group.due, 0);
    used += Math.ceil(entries / ROWS_PER_SEEK);
    const full = entries === pageSize;
    reached = full ? (page.at(-2) ?? page[0])!.name : undefined;
    const counted = full && page.length > 1 ? page.slice(0, -1) : page;
    for (const { name, due: count } of counted) due.set(unpadded(name), count === pageSize ? Infinity : count);
  }

  return async (): Promise<Found> => {
    const [adopted, settings] = await Promise.all([
      adopt(tx, task, head),
      due.size || head.length ? readGroups(tx, task, [NO_GROUP, ...due.keys()]) : [],
    ]);
    if (adopted) due.set(NO_GROUP, Infinity);
    const groups = [...due].map(([name, count]) => ({ name, due: count }));
    return { groups, settings, after: reached, seeks: used, adopted };
  };
}

/**
 * A job whose group is NULL has no place in group_line, which is why it costs next to nothing there. Once it has to take
 * turns it joins NO_GROUP. Those at the head of the queue go first. If other groups fill that, it takes the newest ones
 * from the index, finished or not, so that it never reads the same job twice.
 */
async function adopt(tx: Transaction, task: string, head: { id: RowId; name: string | null }[]): Promise<number> {
  const { jobs } = tx.tables;
  const hidden = head.length === ADOPTIONS && head.every(({ name }) => name);
  const loose = hidden
    ? await tx.rows<{ id: RowId }>(sql`
        SELECT id FROM ${jobs} FORCE INDEX (group_line) WHERE task = ${collated(task)} AND due_group IS NULL AND due_lane IS NULL AND due_at IS NULL
        ORDER BY task DESC, due_group DESC, due_lane DESC, due_at DESC, id DESC LIMIT ${ADOPTIONS}`)
    : head.filter(({ name }) => name === null);
  if (loose.length === 0) return 0;
  const locked = await tx.rows<{ id: RowId }>(sql`
    SELECT id FROM ${jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(loose.map(({ id }) => id))} AND \`group\` IS NULL FOR UPDATE SKIP LOCKED`);
  tx.later(
    sql`UPDATE ${jobs} FORCE INDEX (PRIMARY) SET \`group\` = ${NO_GROUP} WHERE ${idIn(locked.map(({ id }) => id))}`,
  );
  return locked.length;
}
