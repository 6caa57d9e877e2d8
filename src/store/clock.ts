import type { Session } from './database/session.ts';
import { NOW, sql } from './database/sql.ts';

/** The database's time, in milliseconds since 1970. */
export async function readNow(session: Session): Promise<number> {
  const [row] = await session.rows<{ now: Date }>(sql`SELECT ${NOW} AS now`);
  return row!.now.getTime();
}
