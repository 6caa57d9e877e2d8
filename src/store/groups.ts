import type { z } from 'zod';
import type { groupOverride } from '../model/group.ts';
import type { Session } from './database/session.ts';
import { join, NOW, raw, sql, type Value } from './database/sql.ts';
import { deleteBy } from './database/statements.ts';

// What operators set for a task's groups. src/store/queue/group-limits.ts enforces it.

const PRUNE_BATCH = 1000;
export const NOTHING_SET = raw('NOT paused AND COALESCE(weight, concurrency, rate_max) IS NULL');

/** Writes the columns that have a value. A row that then says nothing is left for the pruner. */
async function write(db: Session, task: string, name: string, columns: Record<string, Value>): Promise<void> {
  const given = Object.entries(columns).filter(([, value]) => value !== undefined);
  if (given.length === 0) return;
  const assignments = given.map(([column, value]) => sql`${raw(column)} = ${value}`);
  await db.run(sql`
    INSERT INTO ${db.tables.groups} SET task = ${task}, name = ${name}, ${assignments}, starts_expire_at = ${NOW}
    ON DUPLICATE KEY UPDATE ${assignments}, starts_expire_at = COALESCE(starts_expire_at, ${NOW})`);
}

/** A field that is left out keeps its value. */
export function setGroup(db: Session, task: string, name: string, override: z.output<typeof groupOverride>) {
  const { weight, concurrency, rateLimit } = override;
  return write(db, task, name, {
    weight,
    concurrency,
    rate_max: rateLimit && rateLimit.max,
    rate_per_ms: rateLimit && rateLimit.per,
  });
}

/** A pause is left as it is. */
export const resetGroup = (db: Session, task: string, name: string) =>
  setGroup(db, task, name, { weight: null, concurrency: null, rateLimit: null });

/** Resuming also ends the group's holds. */
export async function pauseGroup(db: Session, task: string, name: string, paused: boolean): Promise<void> {
  await write(db, task, name, { paused });
  if (!paused) await endHolds(db, task, 'group', name);
}

export const endTaskHolds = (db: Session, task: string) => endHolds(db, task, 'task', '');

async function endHolds(db: Session, task: string, scope: 'task' | 'group', name: string): Promise<void> {
  await db.run(deleteBy(db.tables.holds, 'PRIMARY', sql`task = ${task} AND name = ${name} AND scope = ${scope}`));
}

/** Deletes a batch of the holds that have ended, and of the groups' rows that say nothing. Returns whether there may be more. */
export async function pruneGroups(db: Session): Promise<boolean> {
  const { groups, holds } = db.tables;
  const ended = await db.run(
    sql`DELETE FROM ${holds} WHERE held_until <= ${NOW} ORDER BY held_until LIMIT ${PRUNE_BATCH}`,
  );
  // A row that plain SQL made has no expiry.
  const spent = sql`(starts_expire_at IS NULL OR starts_expire_at <= ${NOW}) AND ${NOTHING_SET}`;
  // Read first, so that the delete locks by primary key, as a claim does.
  const rows = await db.rows<{ task: string; name: string }>(sql`
    SELECT task, name FROM ${groups} WHERE ${spent} LIMIT ${PRUNE_BATCH / 4}`);
  const each = rows.map(({ task, name }) => sql`task = ${task} AND name = ${name}`);
  if (rows.length) await db.run(deleteBy(groups, 'PRIMARY', sql`(${join(each, ' OR ')}) AND ${spent}`));
  return ended.affectedRows === PRUNE_BATCH || rows.length === PRUNE_BATCH / 4;
}
