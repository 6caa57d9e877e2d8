import mysql from 'mysql2/promise';

/** `waiting` and `hasUnfinished` for a queue that is one MySQL table. Rows that are there already do not count. */
export async function probeTable(url: string, table: string, unfinished: string) {
  const connection = await mysql.createConnection({ uri: url, rowsAsArray: true });
  const value = async (sql: string) => ((await connection.query(sql))[0] as number[][])[0]?.[0];
  const after = await value(`SELECT COALESCE(MAX(id), 0) FROM ${table}`);
  const rows = `${table} FORCE INDEX (PRIMARY) WHERE id > ${after} AND ${unfinished}`;
  return {
    waiting: async () => Number(await value(`SELECT COUNT(*) FROM ${rows}`)),
    hasUnfinished: async () => (await value(`SELECT 1 FROM ${rows} ORDER BY id DESC LIMIT 1`)) === 1,
  };
}
