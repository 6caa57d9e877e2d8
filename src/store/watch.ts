import { PARKED_LANE } from '../model/lane.ts';
import { FINISHED } from '../model/status.ts';
import { idOf, type RowId } from './database/ids.ts';
import type { Session } from './database/session.ts';
import { join, raw, sql, type Sql } from './database/sql.ts';
import { subscribersOf } from './workflows/wake.ts';

// Waits inside the database, for `pickup: 'instant'`. One statement sleeps a millisecond at a time until a condition
// holds. Its connection is READ UNCOMMITTED, or it would see the same snapshot throughout. So it sees rows that may
// never commit, and tells the committed ones by being able to lock them.

export const LONGEST_WATCH = 400;
const NEWEST = 100;

/** Makes a subquery depend on the step, so that it is run again for each. */
const EACH_STEP = raw('id + step > 0');

/** Resolves to `found`, which is read once one of the conditions holds, or to nothing after `ms`. */
async function watch<Found>(db: Session, conditions: Sql[], ms: number, found = raw('1')): Promise<Found | undefined> {
  const [row] = await db.rows<{ found: Found }>(sql`
    SELECT /* tickrow:watch */ ${found} AS found
    FROM JSON_TABLE(CONCAT('[0', REPEAT(',0', ${Math.round(ms)}), ']'), '$[*]' COLUMNS (step FOR ORDINALITY)) AS steps
    WHERE IF(SLEEP(0.001 * (step > 1)) = 0, ${join(conditions, ' OR ')}, 0) LIMIT 1`);
  return row?.found;
}

/** With a 0, because a single id would be read only once, as a constant. */
const among = (ids: RowId[]) => sql`id IN (0, ${ids.map(idOf)})`;
const BY_ID = { jobs: raw('FORCE INDEX (PRIMARY)'), notifications: raw('FORCE INDEX (id)') };
const anyRow = ({ tables }: Session, name: keyof Feeds, where: Sql, lock = sql``) =>
  sql`EXISTS (SELECT 1 FROM ${tables[name]} ${BY_ID[name]} WHERE ${where} AND ${EACH_STEP} ${lock})`;
const SKIP_LOCKED = raw('FOR UPDATE SKIP LOCKED');

/** Resolves to true once one of these jobs has finished, and to false after `ms`. */
export async function watchForEnd(db: Session, ids: RowId[], ms: number): Promise<boolean> {
  const ended = sql`${among(ids)} AND status IN (${FINISHED})`;
  // The first test spares running jobs the lock.
  const committed = sql`${anyRow(db, 'jobs', ended)} AND ${anyRow(db, 'jobs', ended, SKIP_LOCKED)}`;
  return (await watch(db, [committed], ms)) !== undefined;
}

/** How far a watcher has read a table. */
export interface Feed {
  last: RowId;
  /** Rows of interest that had not committed. */
  open: RowId[];
}

export type Feeds = Record<'jobs' | 'notifications', Feed>;

export interface Arrival {
  feed: keyof Feeds;
  id: RowId;
  task: string | null;
  lane: number | null;
  /** Null for a row that is of no interest. */
  committed: number | null;
}

/**
 * Resolves once there is a newer row or an open one has committed: to the task of the newest job if that is new and
 * due, or of a job that waits for a new notification, or else to null. After a while it resolves to nothing.
 */
export function watchForArrivals(db: Session, feeds: Feeds): Promise<string | null | undefined> {
  const conditions = (['jobs', 'notifications'] as const).flatMap((name) => {
    const { last, open } = feeds[name];
    const newer = anyRow(db, name, sql`id > ${idOf(last)}`);
    return open.length ? [newer, anyRow(db, name, among(open), SKIP_LOCKED)] : [newer];
  });
  const newest = sql`(
    SELECT IF(status = 'pending' AND lane < ${PARKED_LANE}, task, NULL) FROM ${db.tables.jobs} FORCE INDEX (PRIMARY)
    WHERE id > ${idOf(feeds.jobs.last)} AND ${EACH_STEP} ORDER BY id DESC LIMIT 1)`;
  const notified = sql`(
    SELECT (SELECT task FROM ${subscribersOf(db.tables, raw('notice.name'))} LIMIT 1) FROM ${db.tables.notifications} AS notice ${BY_ID.notifications}
    WHERE id > ${idOf(feeds.notifications.last)} AND ${EACH_STEP} ORDER BY id DESC LIMIT 1)`;
  return watch(db, conditions, LONGEST_WATCH, sql`COALESCE(${newest}, ${notified})`);
}

/** The newest rows and the open ones. Of interest are undelivered notifications, and the pending jobs of these tasks. */
export function readArrivals(db: Session, feeds: Feeds, tasks: string[]): Promise<Arrival[]> {
  const select = (name: keyof Feeds, columns: Sql, ofInterest: Sql) => {
    const [table, { last, open }] = [db.tables[name], feeds[name]];
    const committed = sql`EXISTS (SELECT 1 FROM ${table} WHERE id = seen.id ${SKIP_LOCKED})`;
    return sql`(
      SELECT ${name} AS feed, id, ${columns}, IF(${ofInterest}, ${committed}, NULL) AS committed
      FROM ${table} AS seen ${BY_ID[name]} WHERE id > ${idOf(last)} OR ${among(open.length ? open : [0])}
      ORDER BY id DESC LIMIT ${NEWEST})`;
  };
  return db.rows(sql`
    ${select('jobs', sql`task, lane`, sql`status = 'pending' AND task IN (${tasks})`)}
    UNION ALL ${select('notifications', sql`NULL, NULL`, sql`NOT delivered`)}`);
}
