import { randomUUID } from 'node:crypto';
import type { Declaration } from '../model/declaration.ts';
import { readStored } from '../model/json.ts';
import type { Connection } from './database/connection.ts';
import { idIn, idOf, type RowId } from './database/ids.ts';
import type { Changes, Database, Session } from './database/session.ts';
import { EMPTY, fromNow, NOW, sql, Sql } from './database/sql.ts';
import type { Tables } from './database/tables.ts';

/** A GET_LOCK, and which run of which database server granted it. */
export interface LifeLock {
  name: string;
  on: string;
  boot: number;
}

export interface Profile {
  name: string;
  host: string;
  tags: string[];
  concurrency: number;
  frozenAfter: number;
}

export interface Vitals {
  state: 'live' | 'stopping';
  running: number;
  memoryBytes: number;
  cpuPercent: number;
}

/** Takes a lock with a new name, which MySQL frees the moment that this connection goes. */
export async function takeLifeLock(connection: Connection): Promise<LifeLock> {
  const name = `tickrow:${randomUUID()}`;
  const [[uptime], [server]] = (await connection.send([
    sql`SHOW GLOBAL STATUS LIKE 'Uptime'`,
    sql`SELECT GET_LOCK(${name}, 0), CONCAT_WS(':', @@hostname, @@port, @@server_id) AS place, UNIX_TIMESTAMP() AS now`,
  ])) as [{ Value: string }[], { place: string; now: number }[]];
  return { name, on: server!.place, boot: server!.now - Number(uptime?.Value ?? 0) };
}

/** Adds the server's row: under a new id, or under its old one if the row was deleted while it lived. */
export async function register(
  connection: Connection,
  tables: Tables,
  lock: LifeLock,
  profile: Profile,
  declared: Declaration,
  id?: RowId,
) {
  const { name, host, tags, concurrency, frozenAfter } = profile;
  const [{ insertId }] = (await connection.send([
    sql`
      INSERT INTO ${tables.servers} (id, name, host, pid, tags, concurrency, frozen_after_ms, lock_name, locked_on, locked_boot, declared)
      VALUES (${id && idOf(id)}, ${name}, ${host}, ${process.pid}, ${JSON.stringify(tags)}, ${concurrency}, ${frozenAfter},
        ${lock.name}, ${lock.on}, ${lock.boot}, ${JSON.stringify(declared)})`,
  ])) as [Changes];
  return id ?? insertId;
}

/** Also brings back a server that was given up as lost. False if its row is gone. */
export async function beat(
  connection: Connection,
  tables: Tables,
  id: RowId,
  lock: LifeLock,
  vitals: Vitals,
): Promise<boolean> {
  const [{ affectedRows }] = (await connection.send([
    sql`
      UPDATE ${tables.servers}
      SET heartbeat_at = ${NOW}, ended_at = NULL, state = ${vitals.state}, running = ${vitals.running},
        memory_bytes = ${vitals.memoryBytes}, cpu_percent = ${vitals.cpuPercent},
        lock_name = ${lock.name}, locked_on = ${lock.on}, locked_boot = ${lock.boot}
      WHERE id = ${idOf(id)}`,
  ])) as [Changes];
  return affectedRows > 0;
}

export function redeclare(db: Database, id: RowId, declared: Declaration) {
  return db.run(sql`
    UPDATE ${db.tables.servers} SET declared = ${JSON.stringify(declared)}, revision = revision + 1 WHERE id = ${idOf(id)}`);
}

export interface ServerRow {
  id: RowId;
  name: string;
  revision: number;
  ended: number;
  heartbeatAt: Date;
  silentFor: number;
  frozenAfter: number;
  lockHeld: number;
  lockedOn: string;
  lockedBoot: number;
}

/** The servers that have not ended, and `also` whether it has or not. */
export function readServers(session: Session, also?: RowId): Promise<ServerRow[]> {
  return session.rows<ServerRow>(sql`
    SELECT id, name, revision, ended_at IS NOT NULL AS ended, heartbeat_at AS heartbeatAt,
      TIMESTAMPDIFF(MICROSECOND, heartbeat_at, ${NOW}) DIV 1000 AS silentFor, frozen_after_ms AS frozenAfter,
      IS_USED_LOCK(lock_name) IS NOT NULL AS lockHeld, locked_on AS lockedOn, locked_boot AS lockedBoot
    FROM ${session.tables.servers} WHERE ended_at IS NULL ${also === undefined ? EMPTY : sql`OR id = ${idOf(also)}`}`);
}

type Declarer = { id: RowId; declared: Declaration };

async function declarations(session: Session, where: Sql): Promise<Declarer[]> {
  const rows = await session.rows<{ id: RowId; declared: string }>(sql`
    SELECT id, declared FROM ${session.tables.servers} WHERE ${where} ORDER BY id`);
  return rows.map(({ id, declared }) => ({
    id,
    declared: { tasks: [], schedules: [], ...readStored<Declaration>(declared) },
  }));
}

export const declarationsOf = async (session: Session, ids: RowId[]) =>
  ids.length ? declarations(session, idIn(ids)) : [];

/** Of the servers that are firing schedules, oldest first. It does not rely on a reaper, since none may be left. */
export const liveDeclarations = (session: Session) =>
  declarations(
    session,
    sql`ended_at IS NULL AND state = 'live' AND (heartbeat_at > ${fromNow(-5000)} OR IS_USED_LOCK(lock_name))`,
  );

/** Marks a server as ended. With `heartbeatAt`, only if it has not been heard from since. */
export function endServer(
  db: Database,
  id: RowId,
  declared: Declaration | undefined,
  heartbeatAt?: Date,
): Promise<boolean> {
  const pinned = (declared?.tasks ?? []).filter(([, task]) => task.pinned).map(([name]) => name);
  return db.transaction(async (tx) => {
    const { affectedRows } = await tx.run(sql`
      UPDATE ${tx.tables.servers} SET ended_at = ${NOW}, running = 0, state = ${heartbeatAt ? 'lost' : 'stopped'}
      WHERE id = ${idOf(id)} ${heartbeatAt ? sql`AND ended_at IS NULL AND heartbeat_at = ${heartbeatAt}` : EMPTY}`);
    if (affectedRows && pinned.length) {
      tx.later(sql`
        UPDATE ${tx.tables.tasks} SET pinned_seen_at = GREATEST(pinned_seen_at, ${heartbeatAt ?? NOW}) WHERE name IN (${pinned})`);
    }
    return affectedRows > 0;
  });
}

export function forgetServers(db: Database, olderThan: number) {
  return db.run(sql`DELETE FROM ${db.tables.servers} WHERE ended_at < ${fromNow(-olderThan)} LIMIT 1000`);
}
