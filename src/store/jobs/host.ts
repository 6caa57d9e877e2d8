import { randomInt } from 'node:crypto';
import type { Knex } from 'knex';
import type { Connection } from 'mysql2';
import { TickrowError } from '../../model/errors.ts';
import { translate } from '../database/failure.ts';
import type { Changes, Session } from '../database/session.ts';
import { sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import { idsFrom, type Writer } from './writer.ts';

/** A knex transaction, a mysql2 connection of either flavour, or an ORM's transaction behind `query`. Never a pool. */
export type HostTransaction = Knex.Transaction | { query(sql: string, values: never[]): unknown };

type Query = (statement: Sql) => Promise<unknown>;

interface Shapes {
  isTransaction?: boolean;
  client?: Knex.Client;
  query?: unknown;
  connection?: Shapes;
  getConnection?: unknown;
  threadId?: unknown;
  createQueryRunner?: unknown;
  getDialect?: unknown;
  '@instanceof'?: symbol;
  queryRunner?: unknown;
}

// Undoes whatever the host's options would do to a result.
const PLAIN = { rowsAsArray: false, nestTables: false, typeCast: (_field: unknown, next: () => unknown) => next() };

function refuse(problem: string): never {
  throw new TickrowError('INVALID_ARGUMENT', `transaction: ${problem}`);
}

const rejectTranslated = (error: unknown) => Promise.reject(translate(error));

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
function driverOf(transaction: HostTransaction): Query | undefined {
  const host = Object(transaction) as Shapes;
  if (typeof transaction === 'function' && host.client) {
    if (!host.isTransaction) refuse('this is a knex instance: pass the trx of knex.transaction()');
    return onKnex(transaction);
  }
  const isTypeOrmPool = host['@instanceof'] === Symbol.for('EntityManager') && !host.queryRunner;
  if (host.getConnection || host.createQueryRunner || host.getDialect || isTypeOrmPool) {
    refuse('this is a pool, whose statements do not share a transaction: pass the transaction’s own connection');
  }
  if (typeof host.query !== 'function')
    refuse('expected a knex transaction, a mysql2 connection, or { query(sql, values) }');
  const driver = [host.connection, host].find((candidate) => typeof candidate?.threadId === 'number');
  return driver && ((statement) => onDriver(driver as Connection, statement));
}

export const checkHostTransaction = (transaction: HostTransaction): void => void driverOf(transaction);

export function knexSession(trx: Knex.Transaction, tables: Tables): Session {
  return { tables, rows: onKnex(trx), run: onKnex(trx) } as Session;
}

function driverWriter(query: Query, tables: Tables): Writer {
  return {
    tables,
    shared: true,
    rows: query as Writer['rows'],
    write: query,
    async insert(statement, count) {
      const { insertId } = (await query(statement)) as Changes;
      if (count === 1) return [String(insertId)];
      const [{ step }] = (await query(sql`SELECT @@auto_increment_increment AS step`)) as [{ step: unknown }];
      return idsFrom(insertId, Number(step), count);
    },
  };
}

/** ORMs answer a SELECT with rows, `[rows, …]` or `{ rows }`. */
function rowsOf(answer: unknown): unknown[] {
  const rows = Array.isArray(answer)
    ? Array.isArray(answer[0])
      ? answer[0]
      : answer
    : (answer as { rows?: unknown } | null)?.rows;
  return Array.isArray(rows) ? rows : refuse('query must resolve to the rows of a SELECT');
}

// Each ORM reports an insert in its own way, and LAST_INSERT_ID() may be that of another call in the same transaction.
function ormWriter(host: Exclude<HostTransaction, Knex.Transaction>, tables: Tables): Writer {
  const write = ({ text }: Sql) => (async () => host.query(text, []))().catch(rejectTranslated);
  const rows = async <Row>(statement: Sql) => rowsOf(await write(statement)) as Row[];
  return {
    tables,
    shared: true,
    rows,
    write,
    newMark: () => randomInt(2 ** 47, 2 ** 48),
    async insert(statement, count, mark) {
      await write(statement);
      const found = await rows<{ job: unknown }>(sql`
        SELECT CAST(id AS CHAR) AS job FROM ${tables.jobs} FORCE INDEX (PRIMARY)
        WHERE claim = ${mark} ORDER BY id DESC LIMIT ${count}`);
      if (found.length !== count || found[0]!.job === undefined)
        refuse('query must run each statement in the one open transaction, and resolve to its rows as objects');
      return found.map(({ job }) => String(job)).reverse();
    },
  };
}

export function hostWriter(transaction: HostTransaction, tables: Tables): Writer {
  const query = driverOf(transaction);
  return query ? driverWriter(query, tables) : ormWriter(transaction as Parameters<typeof ormWriter>[0], tables);
}
