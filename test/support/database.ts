import mysql from 'mysql2/promise';
import { createScratchSchema, startPrivateDatabase, type PrivateDatabase } from '../../scripts/services/database.ts';
import type { Flags } from '../../scripts/services/mysqld.ts';
import { cleanup } from './cleanup.ts';

export { cleanup };

export type Schema = Awaited<ReturnType<typeof createSchema>>;

/** The mysql2 options that say the same as a URL. */
export function optionsOf(url: string) {
  const { hostname, port, username, password, pathname } = new URL(url);
  return {
    host: hostname,
    port: Number(port || 3306),
    user: decodeURIComponent(username),
    password: decodeURIComponent(password),
    database: pathname.slice(1),
  };
}

/** An empty schema on the tests' server, or on a private one. It is dropped after the test. */
export async function createSchema(server?: { url: string }) {
  const {
    name,
    url,
    drop: dropSchema,
  } = await createScratchSchema(server?.url ?? process.env.TICKROW_TEST_SERVER!, 'test');
  const pool = mysql.createPool({ uri: url, timezone: 'Z', supportBigNumbers: true, connectionLimit: 5 });

  // pool.end() rejects if a connection has died, which fault tests see to.
  const disconnect = () => pool.end().catch(() => {});
  let dropped: Promise<void> | undefined;
  const drop = () => (dropped ??= disconnect().then(dropSchema));
  // A private server may be down by then, and its data goes with it anyway.
  cleanup(server ? disconnect : drop);

  /** Rows for a SELECT, else the result header. It runs on a pool, and reads and writes dates as UTC. */
  const query = async (sql: string, values?: unknown[]): Promise<any> => (await pool.query(sql, values))[0];
  return { name, url, options: optionsOf(url), query, drop };
}

/** A durable server that this test may reconfigure, stop, kill and restart. Pass it to `createSchema`. */
export async function startDatabase(options?: { flags?: Flags }): Promise<PrivateDatabase> {
  const server = await startPrivateDatabase(options);
  cleanup(server.destroy);
  return server;
}
