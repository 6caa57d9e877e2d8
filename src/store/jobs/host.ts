import type { Knex } from 'knex';
import type { Connection } from 'mysql2';
import { TickrowError } from '../../model/errors.ts';
import { translate } from '../database/failure.ts';
import type { Session } from '../database/session.ts';
import type { Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import type { OrmTransaction } from './orm.ts';

/** A knex transaction, a mysql2 connection of either flavour, or an ORM's transaction behind `query`. Never a pool. */
export type HostTransaction = KnexTransaction | OrmTransaction;

// Not the whole type, whose own `query` would keep TypeScript from inferring the parameter of a recipe's.
type KnexTransaction = Pick<Knex.Transaction, 'executionPromise' | 'isCompleted'>;

export type Query = (statement: Sql) => Promise<unknown>;

interface Shapes {
  isTransaction?: boolean;
  client?: Knex.Client;
  query?: unknown;
  then?: unknown;
  connection?: Shapes;
  getConnection?: unknown;
  threadId?: unknown;
  createQueryRunner?: unknown;
  getDialect?: unknown;
  '@instanceof'?: symbol;
  queryRunner?: unknown;
}

// Undoes whatever the host's options would do to a statement or a result. Without `values`, a `queryFormat` would be
// handed an array, and would find a value for `:length`.
const PLAIN = {
  values: {},
  namedPlaceholders: false,
  rowsAsArray: false,
  nestTables: false,
  typeCast: (_field: unknown, next: () => unknown) => next(),
};

function refuse(problem: string): never {
  throw new TickrowError('INVALID_ARGUMENT', `transaction: ${problem}`);
}

const onDriver = (connection: Connection, { text }: Sql) =>
  new Promise((resolve, reject) => {
    connection.query({ sql: text, ...PLAIN }, (error, result) => (error ? reject(translate(error)) : resolve(result)));
  });

function onKnex(trx: Knex.Transaction): Query {
  return async (statement) => {
    const connection = (await (trx.client as Knex.Client).acquireConnection()) as Connection;
    // knex hands out the connection even after the transaction has ended, when it may be someone else's.
    if (trx.isCompleted()) refuse('it has already been committed or rolled back');
    return onDriver(connection, statement);
  };
}

/** How to reach the driver under this transaction, or nothing if it is an ORM's. Throws if it is no transaction. */
export function driverOf(transaction: HostTransaction): Query | undefined {
  const host = Object(transaction) as Shapes;
  if (typeof transaction === 'function' && host.client) {
    if (!host.isTransaction) refuse('this is a knex instance: pass the trx of knex.transaction()');
    return onKnex(transaction as Knex.Transaction);
  }
  const isTypeOrmPool = host['@instanceof'] === Symbol.for('EntityManager') && !host.queryRunner;
  if (host.getConnection || host.createQueryRunner || host.getDialect || isTypeOrmPool) {
    refuse('this is a pool, whose statements do not share a transaction: pass the transaction’s own connection');
  }
  const driver = [host.connection, host].find((candidate) => typeof candidate?.threadId === 'number');
  if (driver && typeof host.query === 'function') return (statement) => onDriver(driver as Connection, statement);
  if (host.then) refuse('this is a promise: await it first');
  if (typeof host.query !== 'function') {
    refuse('expected a knex transaction, a mysql2 connection, or { query(sql, values) }');
  }
  return undefined;
}

export function knexSession(trx: Knex.Transaction, tables: Tables): Session {
  return { tables, rows: onKnex(trx), run: onKnex(trx) } as Session;
}
