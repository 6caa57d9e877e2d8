import { createHash } from 'node:crypto';
import { addRecord, createRecord, retrying, WAIT_BRIEFLY } from '../../migrations/003/runner.ts';
import { MIGRATIONS } from '../../migrations/index.ts';
import { TickrowError } from '../model/errors.ts';
import type { Connection } from './database/connection.ts';
import { errnoOf, LOCK_WAIT, NO_SUCH_TABLE } from './database/failure.ts';
import type { Database } from './database/session.ts';
import { raw, sql, type Sql } from './database/sql.ts';
import { tablesOf } from './database/tables.ts';

const LOCK_SECONDS = 600;

/** The migrations that this version has and the database lacks. One from a later version is no concern. */
export async function missingMigrations(db: Database): Promise<string[]> {
  const applied = await db
    .transaction((tx) => tx.rows<{ name: string }>(sql`SELECT name FROM ${db.tables.migrations}`))
    .catch((error: unknown) => (errnoOf(error) === NO_SUCH_TABLE ? [] : Promise.reject(error as Error)));
  return Object.keys(MIGRATIONS).filter((name) => !applied.some((row) => row.name === name));
}

/** The statements that apply these migrations and record it. All of them may be run again. */
export async function migrationStatements(tablePrefix: string, names = Object.keys(MIGRATIONS)): Promise<Sql[]> {
  const record = tablesOf(tablePrefix).migrations.text;
  const statements = [WAIT_BRIEFLY, createRecord(record)];
  const collect = async (text: string) => statements.push(text);
  for (const name of names) {
    await MIGRATIONS[name]!.up({ userParams: { tablePrefix }, collecting: true, raw: collect });
    statements.push(addRecord(record, name));
  }
  return statements.map(raw);
}

/** Applies what is missing, one process at a time. MySQL frees the lock if this process dies half-way. */
export async function migrate(
  db: Database,
  tablePrefix: string,
  connect: () => Promise<Connection>,
): Promise<string[]> {
  if ((await missingMigrations(db)).length === 0) return [];
  const connection = await connect();
  try {
    await lock(connection, tablePrefix);
    const names = await missingMigrations(db);
    if (names.length === 0) return [];
    const statements = await migrationStatements(tablePrefix, names);
    if (names.length === Object.keys(MIGRATIONS).length) await refuseForeignTables(connection, tablePrefix, statements);
    for (const statement of statements) await alter(connection, statement);
    return names;
  } finally {
    connection.close();
  }
}

async function lock(connection: Connection, tablePrefix: string): Promise<void> {
  // Lock names are shared by all schemas of a server, and hold at most 64 characters.
  const hash = createHash('sha256').update(`${connection.facts.schemaName}.${tablePrefix}`).digest('hex');
  const [rows] = await connection.send([
    sql`SELECT GET_LOCK(${`tickrow:migrate:${hash.slice(0, 40)}`}, ${LOCK_SECONDS}) AS got`,
  ]);
  if ((rows as { got: number }[])[0]!.got !== 1) {
    const problem = `Another process has been migrating Tickrow’s tables for ${LOCK_SECONDS} s`;
    throw new TickrowError('TIMEOUT', `${problem}: try again when it has finished`);
  }
}

/** IF NOT EXISTS would adopt a table of the host's. One from a migration that was cut short has Tickrow's comment. */
async function refuseForeignTables(connection: Connection, tablePrefix: string, statements: Sql[]): Promise<void> {
  const [tables] = (await connection.send([
    sql`
      SELECT table_name AS name, table_comment AS comment FROM information_schema.tables
      WHERE table_schema = DATABASE() AND table_name LIKE ${`${tablePrefix}%`}`,
  ])) as [{ name: string; comment: string }[]];
  for (const { name, comment } of tables) {
    const create = statements.find(({ text }) => text.startsWith(`CREATE TABLE IF NOT EXISTS \`${name}\``));
    if (create && !create.text.endsWith(`COMMENT='${comment}'`)) {
      throw new TickrowError('CONFLICT', `The table ${name} is not one that Tickrow made: choose another tablePrefix`);
    }
  }
}

async function alter(connection: Connection, statement: Sql): Promise<void> {
  await retrying(() => connection.send([statement])).catch((error: unknown) => {
    if (errnoOf(error) !== LOCK_WAIT) throw error;
    const problem =
      'An open transaction, such as a backup, has kept Tickrow from migrating its tables for over a minute';
    throw new TickrowError('TIMEOUT', `${problem}: try again when it has ended`, { errno: LOCK_WAIT });
  });
}
