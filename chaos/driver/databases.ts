import { createConnection, type RowDataPacket } from 'mysql2/promise';
import { startPrivateDatabase, type PrivateDatabase } from '../../scripts/services/database.ts';
import { createFakeClock } from '../../scripts/services/fake-clock.ts';
import { newPassword } from '../../scripts/services/mysqld.ts';
import type { createScheduler as CreateScheduler } from '../../src/index.ts';
import { CLOCK_STEP, PACKET } from '../workload.ts';
import { trimBinaryLog } from './binary-log.ts';

export type Databases = Awaited<ReturnType<typeof startDatabases>>;

const SCHEMA = 'chaos';
const CATCH_UP_SECONDS = 300;

// The triggers let the database itself say when it heard from each server. They decide whether a reaping was fair.
const HEARD = 'INSERT INTO heartbeats SELECT NEW.name, UTC_TIMESTAMP(3) FROM DUAL';
const APP_TABLES = `
  USE ${SCHEMA};
  CREATE TABLE effects (id SERIAL, job_id BIGINT NOT NULL, mark VARCHAR(40) NOT NULL);
  CREATE TABLE orders (id SERIAL, ref VARCHAR(40) NOT NULL);
  CREATE TABLE probes (id SERIAL);
  CREATE TABLE heartbeats (server VARCHAR(40) NOT NULL, at DATETIME(3) NOT NULL);
  CREATE TRIGGER first_beat AFTER INSERT ON tickrow_servers FOR EACH ROW ${HEARD};
  CREATE TRIGGER next_beat AFTER UPDATE ON tickrow_servers FOR EACH ROW ${HEARD} WHERE NEW.heartbeat_at <> OLD.heartbeat_at`;

export type Query = <Row = RowDataPacket>(sql: string, values?: unknown[]) => Promise<Row[]>;

/** As root, past the proxies, and on a new connection, since the last may have died with its server. */
async function inSession<T>(url: string, work: (query: Query) => Promise<T>): Promise<T> {
  const options = { uri: url, timezone: 'Z', multipleStatements: true, allowPublicKeyRetrieval: true };
  const connection = await createConnection(options);
  connection.on('error', () => {});
  const query = async <Row>(sql: string, values?: unknown[]) => (await connection.query(sql, values))[0] as Row[];
  return work(query).finally(() => connection.end().catch(() => {}));
}

const query = ({ url }: PrivateDatabase, sql: string, values?: unknown[]) =>
  inSession(url, (send) => send(sql, values));

async function logPosition(server: PrivateDatabase) {
  const [row] = await query(server, server.flavor === 'mysql' ? 'SHOW BINARY LOG STATUS' : 'SHOW MASTER STATUS');
  return [row!.File as string, Number(row!.Position)];
}

const inWordsOf = ({ flavor }: PrivateDatabase, sql: string) =>
  flavor === 'mysql' ? sql.replace('CHANGE MASTER', 'CHANGE REPLICATION SOURCE').replaceAll('MASTER_', 'SOURCE_') : sql;

async function follow(replica: PrivateDatabase, primary: PrivateDatabase) {
  const { hostname, username, password } = new URL(primary.url);
  // MySQL gives up after ten tries by default, and one fault after another can outlast those.
  const options =
    replica.flavor === 'mysql' ? 'GET_SOURCE_PUBLIC_KEY = 1, SOURCE_RETRY_COUNT = 100000' : 'MASTER_USE_GTID = no';
  const sql = `
    SET GLOBAL read_only = 1;
    CHANGE MASTER TO MASTER_HOST = ?, MASTER_PORT = ?, MASTER_USER = ?, MASTER_PASSWORD = ?, MASTER_LOG_FILE = ?,
      MASTER_LOG_POS = ?, MASTER_CONNECT_RETRY = 1, ${options};
    START REPLICA`;
  await query(replica, inWordsOf(replica, sql), [
    hostname,
    primary.port,
    username,
    password,
    ...(await logPosition(primary)),
  ]);
}

async function catchUp(replica: PrivateDatabase, primary: PrivateDatabase) {
  const sql = inWordsOf(replica, `SELECT MASTER_POS_WAIT(?, ?, ${CATCH_UP_SECONDS}) AS events`);
  const [row] = await query(replica, sql, await logPosition(primary));
  if ((row!.events ?? -1) >= 0) return;
  const [status] = await query(replica, 'SHOW REPLICA STATUS');
  throw new Error(`The replica did not catch up: ${status?.Last_SQL_Error || status?.Last_IO_Error}`);
}

const flagsOf = (id: number) => [
  ...[`--server-id=${id}`, '--log-bin=binlog', '--relay-log=relay', '--binlog-format=ROW', '--max-binlog-size=32M'],
  ...['--innodb-buffer-pool-size=512M', `--max-allowed-packet=${PACKET}`],
];

interface Setup {
  /** Their clock can be stepped. */
  withClock: boolean;
  /** Of the release that is to make the tables. */
  createScheduler: typeof CreateScheduler;
}

/** A private primary and its replica, with durable commits, and an account that has rights on one schema only. */
export async function startDatabases(
  defer: (undo: () => Promise<unknown>) => void,
  { withClock, createScheduler }: Setup,
) {
  const clock = withClock ? await createFakeClock() : undefined;
  if (withClock && !clock)
    throw new Error('Stepping the database’s clock needs libfaketime, and a database outside Docker');
  if (clock) defer(clock.remove);
  let ahead = false;
  const start = async (id: number) => {
    const server = await startPrivateDatabase({ flags: flagsOf(id), env: clock?.env });
    defer(server.destroy);
    return server;
  };
  let [primary, replica] = await Promise.all([start(1), start(2)]);
  await follow(replica, primary);

  const password = newPassword();
  const appUrl = () => `mysql://app:${password}@${new URL(primary.url).host}/${SCHEMA}?allowPublicKeyRetrieval=true`;
  await query(primary, `CREATE DATABASE ${SCHEMA}; CREATE USER app IDENTIFIED BY ?; GRANT ALL ON ${SCHEMA}.* TO app`, [
    password,
  ]);
  const migrator = createScheduler({ database: appUrl(), logger: false });
  await migrator.migrate().finally(() => migrator.stop());
  await query(primary, APP_TABLES);

  /** MariaDB's replica stops if it reconnects between two events of one statement, unless its thread is a new one. */
  async function startPrimary() {
    await primary.start();
    if (primary.flavor === 'mariadb') await query(replica, 'STOP REPLICA IO_THREAD; START REPLICA IO_THREAD');
  }

  const session = <T>(work: (query: Query) => Promise<T>) => inSession(`${primary.url}/${SCHEMA}`, work);
  return {
    password,
    appUrl,
    version: (await query(primary, 'SELECT VERSION() AS version'))[0]!.version as string,
    primary: () => primary,
    replica: () => replica,
    session,
    rows: <Row>(sql: string) => session((send) => send<Row>(sql)),

    /** Commits a row as the app does, binary log and all. Root could write to a read-only server, and break replication. */
    probe: () => inSession(appUrl(), (send) => send('INSERT INTO probes VALUES ()')),

    /** Puts their clock `CLOCK_STEP` ahead of the machine's, or right again. By default it does whichever is a step. */
    async stepClock(forward = !ahead) {
      ahead = forward;
      await clock?.setOffset(ahead ? CLOCK_STEP : 0);
      return forward;
    },

    /** Kills the primary as soon as `when` resolves, and starts it again. */
    async crash(when?: () => Promise<unknown>) {
      const [log] = await query(primary, 'SELECT @@log_bin_index AS path');
      await when?.();
      await primary.kill();
      if (primary.flavor === 'mariadb') await trimBinaryLog(log!.path);
      await startPrimary();
    },

    restart: () => primary.stop().then(startPrimary),

    /** Promotes the replica once it has every commit. The old primary stays up and read-only, and follows the new one. */
    async failOver(redirect: (url: string) => void) {
      await catchUp(replica, primary);
      await query(primary, 'SET GLOBAL read_only = 1');
      await catchUp(replica, primary);
      await query(replica, 'STOP REPLICA; RESET REPLICA ALL');
      [primary, replica] = [replica, primary];
      await follow(replica, primary);
      await query(primary, 'SET GLOBAL read_only = 0');
      redirect(appUrl());
    },
  };
}
