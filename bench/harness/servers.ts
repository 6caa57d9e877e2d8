import { once } from 'node:events';
import { createConnection } from 'node:net';
import { createScratchSchema, startPrivateDatabase } from '../../scripts/services/database.ts';
import { connect } from '../../scripts/services/mysqld.ts';
import { startPrivatePostgres } from '../../scripts/services/postgres.ts';
import { startPrivateRedis } from '../../scripts/services/redis.ts';
import { LOOPBACK } from '../../scripts/services/service.ts';

// Each SQL server gets 4 GiB of cache and 2 GiB of log, and every server syncs each commit to the disk.
const MYSQL = ['--innodb-buffer-pool-size=4G', '--innodb-flush-log-at-trx-commit=1', '--max-connections=500'];
const LOG_SIZE = { mariadb: '--innodb-log-file-size=2G', mysql: '--innodb-redo-log-capacity=2G' };
const POSTGRES = { shared_buffers: '4GB', max_wal_size: '2GB', synchronous_commit: 'on', fsync: 'on' };
const REDIS = ['--appendonly', 'yes', '--appendfsync', 'always', '--auto-aof-rewrite-percentage', '0'];

/** An empty place for one measurement's data. Disposing of it deletes the data. */
export interface Store extends AsyncDisposable {
  url: string;
}

export type StoreKind = 'mysql' | 'postgres' | 'redis';
export type Servers = ReturnType<typeof lazyServers>;
export type Sql = Awaited<ReturnType<typeof openSql>>;

/** One MySQL connection. */
export async function openSql(url: string) {
  const connection = await connect(url);
  connection.on('error', () => {}); // Dropping a schema kills the connections that use it.
  const rows = async <Row>(sql: string, values: unknown[] = []) => (await connection.query(sql, values))[0] as Row[];
  return {
    rows,
    /** The first column of the first row. */
    value: async (sql: string, values?: unknown[]) => Object.values((await rows<object>(sql, values))[0] ?? {})[0],
    [Symbol.asyncDispose]: async () => connection.destroy(),
  };
}

async function redisVersion(port: number) {
  const socket = createConnection(port, LOOPBACK).end('INFO server\r\n');
  return /redis_version:(\S+)/.exec(String(await once(socket, 'data')))?.[1];
}

/** The three servers, each started when it is first needed. With `mysqlUrl`, that server is used as it is. */
export function lazyServers(mysqlUrl?: string) {
  const started: { destroy(): Promise<void> }[] = [];
  const versions = new Set<string>();

  function lazily<Server extends { destroy(): Promise<void> }>(start: () => Promise<Server>) {
    let server: Promise<Server> | undefined;
    return () => (server ??= start().then((running) => (started.push(running), running)));
  }

  const mysql = lazily(async () => {
    const server = mysqlUrl
      ? { url: mysqlUrl, destroy: async () => {} }
      : await startPrivateDatabase({ flags: (flavor) => [...MYSQL, LOG_SIZE[flavor]] });
    await using sql = await openSql(server.url);
    const [number, mariadb] = String(await sql.value('SELECT VERSION()')).split(/-(MariaDB)?/);
    const isDurable = (await sql.value('SELECT @@innodb_flush_log_at_trx_commit')) === 1;
    versions.add(`${mariadb ?? 'MySQL'} ${number}${isDurable ? '' : ' (commits NOT durable)'}`);
    return server;
  });
  const postgres = lazily(async () => {
    const server = await startPrivatePostgres(POSTGRES);
    versions.add(`PostgreSQL ${(await server.query('SHOW server_version')).split(' ')[0]}`);
    return server;
  });

  const open: Record<StoreKind, () => Promise<{ url: string; drop(): Promise<void> }>> = {
    mysql: async () => createScratchSchema((await mysql()).url, 'bench'),
    postgres: async () => (await postgres()).createDatabase(),
    // Redis starts in a moment, so each measurement has its own, with an empty log.
    async redis() {
      const server = await startPrivateRedis({ flags: REDIS });
      versions.add(`Redis ${await redisVersion(server.port)}`);
      return { url: server.url, drop: server.destroy };
    },
  };

  return {
    /** The servers that have been used. */
    versions,
    async store(kind: StoreKind = 'mysql'): Promise<Store> {
      const { url, drop } = await open[kind]();
      return { url, [Symbol.asyncDispose]: drop };
    },
    [Symbol.asyncDispose]: async () => void (await Promise.all(started.map((server) => server.destroy()))),
  };
}
