import type { Knex } from 'knex';
import type { Connection, ResultSetHeader } from 'mysql2';
import { TickrowError } from '../../model/errors.ts';
import { translate } from '../database/failure.ts';
import { AUTOCOMMIT, IN_TRANSACTION, onDriver, PLAIN } from '../database/host-driver.ts';
import type { Session } from '../database/session.ts';
import { sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import type { OrmTransaction } from './orm.ts';

/** A knex transaction, a mysql2 or mariadb connection, or an ORM's transaction behind `query`. Never a pool. */
export type HostTransaction = KnexTransaction | OrmTransaction;

// Not the whole type, whose own `query` would keep TypeScript from inferring the parameter of a recipe's.
type KnexTransaction = Pick<Knex.Transaction, 'executionPromise' | 'isCompleted'>;

type Query = (statement: Sql) => Promise<unknown>;

/** The driver's connection under a host's transaction. */
export interface HostDriver {
  query: Query;
  /** Whether no transaction is open on it after all. */
  commitsEachStatement(): Promise<boolean>;
}

/** A connection of the `mariadb` package, with promises or with callbacks. */
interface MariadbConnection {
  query(options: object, values: undefined, callback: (error: unknown, result: unknown) => void): unknown;
  info: { status: number };
}

const isAutocommit = (status: number) => (status & (IN_TRANSACTION | AUTOCOMMIT)) === AUTOCOMMIT;
const NOTHING = sql`DO 0`;

interface Shapes {
  isTransaction?: boolean;
  client?: Knex.Client;
  query?: unknown;
  then?: unknown;
  connection?: Shapes;
  getConnection?: unknown;
  threadId?: unknown;
  serverVersion?: unknown;
  createQueryRunner?: unknown;
  getDialect?: unknown;
  '@instanceof'?: symbol;
  queryRunner?: unknown;
}

function refuse(problem: string): never {
  throw new TickrowError('INVALID_ARGUMENT', `transaction: ${problem}`);
}

const isMariadb = (host: object): host is MariadbConnection => typeof (host as Shapes).serverVersion === 'function';

function onMysql2(connection: Connection): HostDriver {
  const query: Query = (statement) => onDriver(connection, statement);
  return {
    query,
    commitsEachStatement: async () => isAutocommit(((await query(NOTHING)) as ResultSetHeader).serverStatus),
  };
}

function onMariadb(connection: MariadbConnection): HostDriver {
  const query: Query = ({ text }) =>
    new Promise((resolve, reject) => {
      const options = { sql: text, ...PLAIN, values: undefined, metaAsArray: false, insertIdAsNumber: false };
      const sent = connection.query(options, undefined, (error, result) =>
        error ? reject(translate(error)) : resolve(result),
      );
      (sent as Partial<Promise<unknown>> | undefined)
        ?.then?.(resolve, (error) => reject(translate(error)))
        .catch(reject);
    });
  return { query, commitsEachStatement: () => query(NOTHING).then(() => isAutocommit(connection.info.status)) };
}

function onKnex(trx: Knex.Transaction): Query {
  return async (statement) => {
    const connection = (await (trx.client as Knex.Client).acquireConnection()) as Connection;
    // knex hands out the connection even after the transaction has ended, when it may be someone else's.
    if (trx.isCompleted()) refuse('it has already been committed or rolled back');
    return isMariadb(connection) ? onMariadb(connection).query(statement) : onDriver(connection, statement);
  };
}

/** How to reach the driver under this transaction, or nothing if it is an ORM's. Throws if it is no transaction. */
export function driverOf(transaction: HostTransaction): HostDriver | undefined {
  const host = Object(transaction) as Shapes;
  if (typeof transaction === 'function' && host.client) {
    if (!host.isTransaction) refuse('this is a knex instance: pass the trx of knex.transaction()');
    return { query: onKnex(transaction as Knex.Transaction), commitsEachStatement: async () => false };
  }
  const isTypeOrmPool = host['@instanceof'] === Symbol.for('EntityManager') && !host.queryRunner;
  if (host.getConnection || host.createQueryRunner || host.getDialect || isTypeOrmPool) {
    refuse('this is a pool, whose statements do not share a transaction: pass the transaction’s own connection');
  }
  if (isMariadb(host)) return onMariadb(host);
  const driver = [host.connection, host].find((candidate) => typeof candidate?.threadId === 'number');
  if (driver && typeof host.query === 'function') return onMysql2(driver as Connection);
  if (host.then) refuse('this is a promise: await it first');
  if (typeof host.query !== 'function') {
    refuse('expected a knex transaction, a mysql2 or mariadb connection, or { query(sql, values) }');
  }
  return undefined;
}

/** Calls `listener` once the transaction has committed, if it is knex's. No other tells, so the poller finds their writes. */
export function afterCommit(transaction: HostTransaction, listener: () => void): void {
  if ('executionPromise' in transaction) transaction.executionPromise.then(listener).catch(() => {});
}

export function knexSession(trx: Knex.Transaction, tables: Tables): Session {
  return { tables, rows: onKnex(trx), run: onKnex(trx) } as Session;
}
