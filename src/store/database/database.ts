import type { Connection } from './connection.ts';
import { DEADLOCK, errnoOf, isLockWait, isReadOnly, wasUndelivered } from './failure.ts';
import type { LockWaits, Try } from './lock-waits.ts';
import { FIRST_STATEMENT_BYTES } from './packet.ts';
import type { Pool } from './pool.ts';
import { now, sleep } from './real-time.ts';
import type { Changes, Database } from './session.ts';
import type { Sql } from './sql.ts';
import type { Tables } from './tables.ts';
import { transact } from './transaction.ts';

/** As long as MySQL's own default wait for a row lock. */
const LOCK_TIMEOUT = 50_000;
/** Each idle connection of a pool may turn out to be closed. */
const DELIVERY_TRIES = 6;

interface Wiring {
  pool: Pool<Connection>;
  tables: Tables;
  /** For a pool on which any number of calls may be blocked at once. */
  lockWaits?: LockWaits;
  /** Awaited before each use, unless it returns nothing. */
  gate?: () => Promise<unknown> | undefined;
  /** A connection reached a read-only server, so the others may well be on the old primary too. */
  onReadOnly: () => void;
}

function isPassing(error: unknown, tries: number, wait: boolean): boolean {
  if (isReadOnly(error)) return tries === 1;
  if (wasUndelivered(error)) return tries < DELIVERY_TRIES;
  return errnoOf(error) === DEADLOCK || (wait && isLockWait(error));
}

/** Runs statements on a pool, and repeats whatever the database refused for a passing reason. */
export function createDatabase({ pool, tables, lockWaits, gate, onReadOnly }: Wiring): Database {
  let latest: Connection | undefined;

  async function use<T>(
    work: (connection: Connection, nowait: boolean) => Promise<T>,
    { wait = true, quick = false } = {},
  ): Promise<T> {
    const opening = gate?.();
    if (opening) await opening;
    const once: Try<T> = async (start) => {
      let connection = await pool.acquire(quick);
      while (connection.doubtful && !(await connection.ping())) {
        pool.release(connection);
        connection = await pool.acquire(quick);
      }
      latest = connection;
      try {
        return await work(connection, start());
      } catch (error) {
        if (isReadOnly(error)) onReadOnly();
        throw error;
      } finally {
        pool.release(connection);
      }
    };
    const nextTry = lockWaits?.triesOf(once) ?? (() => once(() => false));
    const [began, { signal }] = [now(), pool];
    for (let tries = 1; ; tries++) {
      try {
        return await nextTry();
      } catch (error) {
        if (!isPassing(error, tries, wait) || now() - began > LOCK_TIMEOUT) throw error;
      }
      await sleep(Math.random() * Math.min(2 ** tries, 100));
      signal.throwIfAborted();
    }
  }
  const one = <Result>(statement: Sql) => use(async (connection) => (await connection.send([statement]))[0] as Result);

  return {
    tables,
    rows: one,
    run: one,
    transaction: (work, options) =>
      use((connection, nowait) => transact(connection, { tables, nowait }, work), options),
    facts: async () => latest?.facts ?? use(async (connection) => connection.facts),
    get maxStatementBytes() {
      return latest?.maxStatementBytes ?? FIRST_STATEMENT_BYTES;
    },
    insert: (statement) =>
      use(
        async (connection) => {
          const [{ insertId }] = (await connection.send([statement])) as [Changes];
          return { first: insertId, step: connection.facts.idStep };
        },
        { quick: true },
      ),
  };
}
