import { openSql } from './servers.ts';

const CHUNK = 100_000;
const DIGITS = `(${Array.from({ length: 10 }, (_, digit) => `SELECT ${digit} AS d`).join(' UNION ALL ')})`;

interface Copies {
  table: string;
  /** Picks the one row to copy, which the public API has made. */
  where: string;
  count: number;
  /** SQL for the columns that differ from copy to copy. `numbers.n` counts from 0. */
  vary?: Record<string, string>;
}

/** Fills a table with copies of one of its rows. It asks the database for the columns, so it follows the schema. */
export async function copyRow(url: string, { table, where, count, vary = {} }: Copies): Promise<void> {
  await using sql = await openSql(url);
  const columns = await sql.rows<{ name: string }>(
    `SELECT column_name AS name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?
     AND extra NOT LIKE '%auto_increment%' AND COALESCE(generation_expression, '') = ''`,
    [table],
  );
  const names = columns.map(({ name }) => `\`${name}\``).join();
  await sql.rows(`CREATE TEMPORARY TABLE original SELECT ${names} FROM ${table} WHERE ${where} LIMIT 1`);
  if ((await sql.value('SELECT COUNT(*) FROM original')) !== 1) throw new Error(`No row of ${table} has ${where}`);
  await sql.rows(
    `CREATE TEMPORARY TABLE counter (n INT PRIMARY KEY)
     SELECT a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d AS n
     FROM ${[...'abcde'].map((alias) => `${DIGITS} ${alias}`).join()} ORDER BY n`,
  );
  const values = columns.map(({ name }) => vary[name] ?? `original.\`${name}\``).join();
  for (let done = 0; done < count; done += CHUNK) {
    await sql.rows(
      `INSERT INTO ${table} (${names}) SELECT ${values}
       FROM original, (SELECT n + ${done} AS n FROM counter WHERE n < ${count - done}) numbers`,
    );
  }
}

/** Copies one job until there are `total` like it. */
export const copyJob = (url: string, id: string, total: number) =>
  copyRow(url, { table: 'tickrow_jobs', where: `id = ${id}`, count: total - 1 });
