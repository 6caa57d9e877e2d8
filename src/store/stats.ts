import type { Outcomes } from '../model/counts.ts';
import type { Database, Transaction } from './database/session.ts';
import { fromNow, NOW, sql } from './database/sql.ts';

/** Adds to the counts of the current ten seconds. */
export function addCounts(tx: Transaction, { done, failed, retried, reaped }: Outcomes): void {
  tx.later(sql`
    INSERT INTO ${tx.tables.stats} (bucket, done, failed, retried, reaped)
    VALUES (UTC_TIMESTAMP() - INTERVAL SECOND(UTC_TIMESTAMP()) % 10 SECOND, ${done}, ${failed}, ${retried}, ${reaped})
    ON DUPLICATE KEY UPDATE done = done + ${done}, failed = failed + ${failed}, retried = retried + ${retried}, reaped = reaped + ${reaped}`);
}

/** Notes that a job of each of these schedules has just ended so. Gives those that were locked, to be tried again. */
export async function noteEndings(tx: Transaction, status: 'done' | 'failed', names: string[]): Promise<string[]> {
  if (names.length === 0) return [];
  const { schedules } = tx.tables;
  const select = sql`SELECT name FROM ${schedules} FORCE INDEX (PRIMARY) WHERE name IN (${names})`;
  const [all, locked] = await Promise.all([
    tx.rows<{ name: string }>(select),
    tx.rows<{ name: string }>(sql`${select} FOR UPDATE SKIP LOCKED`),
  ]);
  const mine = new Set(locked.map((row) => row.name));
  const column = status === 'done' ? sql`last_success_at` : sql`last_failure_at`;
  tx.later(sql`UPDATE ${schedules} FORCE INDEX (PRIMARY) SET ${column} = ${NOW} WHERE name IN (${[...mine]})`);
  return all.map((row) => row.name).filter((name) => !mine.has(name));
}

export function forgetCounts(db: Database, olderThan: number) {
  return db.run(sql`DELETE FROM ${db.tables.stats} WHERE bucket < ${fromNow(-olderThan)} LIMIT 10000`);
}
