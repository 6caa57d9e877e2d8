import { batchingFor } from '../model/batching.ts';
import { TickrowError } from '../model/errors.ts';
import { Connection, type Timeouts } from './database/connection.ts';
import { createDatabase } from './database/database.ts';
import { LockWaits } from './database/lock-waits.ts';
import { Pool } from './database/pool.ts';
import type { Database } from './database/session.ts';
import { readSettings, type DatabaseOption, type Settings } from './database/settings.ts';
import { sql } from './database/sql.ts';
import { tablesOf, type Tables } from './database/tables.ts';
import { migrate, missingMigrations } from './migrate.ts';

const CLIENT: Timeouts = { response: 30, serverIdle: 30, clientIdle: 25 };
const ENGINE: Timeouts = { response: 15, serverIdle: 10, clientIdle: 7 };
const MIGRATOR: Timeouts = { response: 3600, serverIdle: 60, clientIdle: 50 };

/** Tickrow's connections to one schema. None is opened until it is needed. */
export interface Store {
  /** For what the host asks: enqueueing and administration. Its first use checks or migrates the schema. */
  client: Database;
  /** For locks, which expire if they cannot be renewed in time. Its first use is as `client`'s. */
  leases: Database;
  /** The same connections as `leases`, for locks that are in none of Tickrow's tables. */
  bare: Database;
  /** For claims, outcomes and schedules, which no amount of use by the host may hold up. */
  engine: Database;
  /** For `watch.ts`: READ UNCOMMITTED, with a connection for the server and one for `jobs.wait`. */
  watching: Database;
  settings: Settings;
  /** Resolves once the schema is current, to the tables under their full names. */
  ready(): Promise<Tables>;
  /** Applies the missing migrations, and names them. */
  migrate(): Promise<string[]>;
  /** A connection outside the pools. */
  connect(timeouts: Timeouts, aborted?: AbortSignal): Promise<Connection>;
  /** Closes every pooled connection once it is free. Later work opens new ones. */
  renew(): void;
  /** A connection reached a read-only server, so all may be on an old primary. Renews them, and tells `onFailover`. */
  failedOver(): void;
  /** For whoever else keeps connections. */
  onFailover: Set<() => void>;
  /** Fails what the engine's connections are doing, and a migration, which could wait minutes for its lock. */
  abortEngine(): void;
  /** Fails the watches under way. */
  abortWatches(): void;
}

export function openStore(options: {
  database: DatabaseOption;
  tablePrefix: string;
  migrate: boolean;
  concurrency?: number;
}): Store {
  const { tablePrefix } = options;
  const settings = readSettings(options.database);
  const connect = async (timeouts: Timeouts, aborted?: AbortSignal) =>
    Connection.open(await settings.access(), timeouts, aborted);
  const client = { pool: new Pool(3, () => connect(CLIENT), 1), lockWaits: new LockWaits() };
  const leases = { pool: new Pool(2, () => connect(CLIENT)), lockWaits: new LockWaits() };
  const enginePool = new Pool(batchingFor(options.concurrency ?? 1).connections, (aborted) => connect(ENGINE, aborted));
  const watchPool = new Pool(2, async (aborted) => {
    const connection = await connect(ENGINE, aborted);
    await connection.send([sql`SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED`]);
    return connection;
  });
  const renew = () => [client.pool, leases.pool, enginePool, watchPool].forEach((pool) => pool.renew());
  const onFailover = new Set([renew]);
  const failedOver = () => onFailover.forEach((listener) => listener());
  const shared = { tables: tablesOf(tablePrefix), onReadOnly: failedOver };
  const unchecked = createDatabase({ ...shared, ...client });
  let migrator: Connection | undefined;
  const applyMigrations = () =>
    migrate(unchecked, tablePrefix, async () => (migrator = await connect(MIGRATOR, enginePool.signal)));

  let preparing: Promise<Tables> | undefined;
  let prepared = false;
  async function prepare() {
    if (options.migrate) await applyMigrations();
    else if ((await missingMigrations(unchecked)).length) {
      const message = `The ${tablePrefix}* tables are missing or out of date, and migrate is false: run \`tickrow migrate\``;
      throw new TickrowError('SCHEMA_MISSING', message);
    }
    prepared = true;
    return tablesOf(tablePrefix, (await settings.access()).database);
  }
  const ready = () =>
    (preparing ??= prepare().catch((error: unknown) => {
      preparing = undefined;
      throw error;
    }));

  const gate = () => (prepared ? undefined : ready());

  return {
    client: createDatabase({ ...shared, ...client, gate }),
    leases: createDatabase({ ...shared, ...leases, gate }),
    bare: createDatabase({ ...shared, ...leases }),
    engine: createDatabase({ ...shared, pool: enginePool }),
    watching: createDatabase({ ...shared, pool: watchPool, gate }),
    abortWatches: () => watchPool.abort(),
    settings,
    ready,
    migrate: applyMigrations,
    connect,
    renew,
    failedOver,
    onFailover,
    abortEngine() {
      enginePool.abort();
      migrator?.destroy(new TickrowError('STOPPED', 'The scheduler stopped before the tables were migrated'));
    },
  };
}
