import type { Outcomes } from '../../model/counts.ts';
import type { Session } from '../database/session.ts';
import { sql } from '../database/sql.ts';

export interface OutcomeRow extends Outcomes {
  /** How many steps after `from` it begins. */
  place: number;
}

/** Sums the stats table in steps of whole seconds. A step in which nothing happened has no row. */
export function readOutcomes(db: Session, from: Date, seconds: number): Promise<OutcomeRow[]> {
  return db.rows(sql`
    SELECT TIMESTAMPDIFF(SECOND, ${from}, bucket) DIV ${seconds} AS place,
      CAST(SUM(done) AS SIGNED) AS done, CAST(SUM(failed) AS SIGNED) AS failed,
      CAST(SUM(retried) AS SIGNED) AS retried, CAST(SUM(reaped) AS SIGNED) AS reaped
    FROM ${db.tables.stats} WHERE bucket >= ${from} GROUP BY place`);
}
