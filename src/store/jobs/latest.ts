import type { Session } from '../database/session.ts';
import { EMPTY, raw, sql, type Sql } from '../database/sql.ts';

const asked = new WeakMap<Session, Promise<Sql>>();

async function ask(db: Session): Promise<Sql> {
  const found = await db.rows(sql`SHOW VARIABLES LIKE 'innodb_snapshot_isolation'`);
  return found.length ? raw('SET STATEMENT innodb_snapshot_isolation = OFF FOR ') : EMPTY;
}

/**
 * What to put before a statement that must lock the latest version of a row, in a transaction that is not Tickrow's
 * own. MariaDB from 11.6 would roll that transaction back if the row had changed since its snapshot.
 */
export function latestRows(db: Session): Promise<Sql> {
  let prefix = asked.get(db);
  if (!prefix) {
    asked.set(db, (prefix = ask(db)));
    prefix.catch(() => asked.delete(db));
  }
  return prefix;
}
