import type { Database } from '../database/session.ts';
import { EMPTY, raw, type Sql } from '../database/sql.ts';

const LATEST = raw('SET STATEMENT innodb_snapshot_isolation = OFF FOR ');

/**
 * What to put before a statement that must lock the latest version of a row, in a transaction that is not Tickrow's
 * own. MariaDB from 11.6 would roll that transaction back if the row had changed since its snapshot.
 */
export const latestRows = async (db: Database): Promise<Sql> => ((await db.facts()).snapshotIsolation ? LATEST : EMPTY);
