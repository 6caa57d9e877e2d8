import { idIn, idsOf, type RowId } from '../database/ids.ts';
import type { Database, Transaction } from '../database/session.ts';
import { fromNow, NOW, sql } from '../database/sql.ts';
import { deleteBy } from '../database/statements.ts';
import type { Tables } from '../database/tables.ts';
import { newMark, type Writer } from '../jobs/writer.ts';
import { resumeSubscribers } from './wake.ts';

const PRUNE_BATCH = 1000;

export interface NewNotification {
  name: string;
  /** JSON. */
  data: string | null;
  /** Milliseconds, or null for ever. */
  keep: number | null;
}

const insertStatement = ({ notifications }: Tables, { name, data, keep }: NewNotification, mark = 1) => sql`
  INSERT /* tickrow:notify */ INTO ${notifications} (name, data, expires_at, mark)
  VALUES (${name}, ${data}, ${keep === null ? null : fromNow(keep)}, ${mark}) ON DUPLICATE KEY UPDATE id = id`;

/** False if there already is one of that name. It touches no job, so a host's open transaction holds up none. */
export async function insertNotification(writer: Writer, notification: NewNotification): Promise<boolean> {
  const { notifications } = writer.tables;
  // Not every driver tells whether a row was inserted.
  const mark = newMark();
  const inserting = writer.write(insertStatement(writer.tables, notification, mark));
  if (writer.shared) await inserting;
  const [row] = await writer.rows<{ job: unknown }>(sql`
    SELECT CAST(mark AS CHAR) AS job FROM ${notifications} FORCE INDEX (PRIMARY) WHERE name = ${notification.name} LIMIT 1 FOR UPDATE`);
  return String(row?.job) === String(mark);
}

export interface Notified {
  created: boolean;
  /** Those whose jobs wait for it. */
  tasks: string[];
  /** Some of those jobs were not resumed. */
  missed: boolean;
}

/** Stores a notification, and in the same round trip resumes the first jobs that are suspended for it. The poller wakes any others. */
async function notify(tx: Transaction, notification: NewNotification): Promise<Notified> {
  const [{ insertId }, resumed] = await Promise.all([
    tx.run(insertStatement(tx.tables, notification)),
    resumeSubscribers(tx, notification.name),
  ]);
  return { created: insertId !== 0, ...resumed };
}

export const notifyNow = (db: Database, notification: NewNotification): Promise<Notified> =>
  db.transaction(async (tx) => (await Promise.all([notify(tx, notification), tx.commit()]))[0]);

/** Fails with `LOCK_WAIT` if an open transaction has a notification of this name. */
export function notifyIfFree(tx: Transaction, notification: NewNotification): Promise<Notified> {
  tx.later(sql`SELECT 1 FROM ${tx.tables.notifications} WHERE name = ${notification.name} FOR UPDATE NOWAIT`);
  return notify(tx, notification);
}

/** Deletes a batch of expired notifications that no job has yet to read. Returns how many. */
export function pruneNotifications(db: Database): Promise<number> {
  return db.transaction(async (tx) => {
    const { notifications, subscriptions } = tx.tables;
    const expired = await tx.rows<{ id: RowId }>(sql`
      SELECT id FROM ${notifications} AS notice FORCE INDEX (expiry) WHERE delivered = 1 AND expires_at <= ${NOW}
        AND (SELECT 1 FROM ${subscriptions} FORCE INDEX (notification) WHERE notification = notice.name LIMIT 1) IS NULL
      LIMIT ${PRUNE_BATCH} FOR UPDATE SKIP LOCKED`);
    if (expired.length) tx.later(deleteBy(notifications, 'id', idIn(idsOf(expired))));
    return expired.length;
  });
}
