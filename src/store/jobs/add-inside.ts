import type { ResultSetHeader } from 'mysql2';
import type { Changes } from '../database/session.ts';
import { EMPTY, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import type { Store } from '../store.ts';
import { addJobs, addJobsWith, isPlain, takesOneStatement, type Enqueued } from './add.ts';
import { driverOf, type HostTransaction, type Query } from './host.ts';
import type { NewJob } from './insert.ts';
import { latestRows } from './latest.ts';
import { ormWriter, type OrmTransaction } from './orm.ts';
import { idsFrom, type Writer } from './writer.ts';

const [IN_TRANSACTION, AUTOCOMMIT] = [1, 2];

function driverWriter(query: Query, tables: Tables, prefix: Sql): Writer {
  const write: Query = (statement) => query(sql`${prefix}${statement}`);
  return {
    tables,
    shared: true,
    rows: write as Writer['rows'],
    write,
    async insert(statement, count) {
      const { insertId } = (await query(statement)) as Changes;
      if (count === 1) return [String(insertId)];
      const [{ step }] = (await query(sql`SELECT @@auto_increment_increment AS step LIMIT 1`)) as [{ step: unknown }];
      return idsFrom(insertId, Number(step), count);
    },
  };
}

async function commitsEachStatement(query: Query): Promise<boolean> {
  const { serverStatus } = (await query(sql`DO 0`)) as ResultSetHeader;
  return (serverStatus & (IN_TRANSACTION | AUTOCOMMIT)) === AUTOCOMMIT;
}

/** Adds the jobs in the host's transaction, under any isolation level, character set and driver options. */
export async function addJobsInside(store: Store, transaction: HostTransaction, jobs: NewJob[]): Promise<Enqueued[]> {
  const tables = await store.ready();
  const query = driverOf(transaction);
  // With no transaction open the jobs commit at once anyway, and only one of Tickrow's own makes that all or nothing.
  const mayBeOutside = query && typeof transaction !== 'function' && !takesOneStatement(jobs);
  if (mayBeOutside && (await commitsEachStatement(query))) return addJobs(store.client, jobs);

  const prefix = jobs.every(isPlain) ? EMPTY : await latestRows(store.client);
  const writer = query ? driverWriter(query, tables, prefix) : ormWriter(transaction as OrmTransaction, tables, prefix);
  return addJobsWith(writer, jobs);
}
