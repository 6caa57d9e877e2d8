import { PARKED_LANE } from '../../model/lane.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Database } from '../database/session.ts';
import { NOW, sql } from '../database/sql.ts';

const PROMOTION_BATCH = 1000;

/** Moves parked jobs whose time has come up to their own lanes. Gives how many, for each task. */
export function promote(db: Database, tasks: string[]): Promise<number[]> {
  return db.transaction(async (tx) => {
    const { jobs } = tx.tables;
    const due = await Promise.all(
      tasks.map((task) =>
        tx.rows<{ id: RowId }>(sql`
          SELECT id FROM ${jobs} FORCE INDEX (queue)
          WHERE status = 'pending' AND task = ${task} AND lane = ${PARKED_LANE} AND lane_at <= ${NOW}
          ORDER BY lane_at LIMIT ${PROMOTION_BATCH} FOR UPDATE SKIP LOCKED`),
      ),
    );
    const ids = due.flat().map((row) => row.id);
    if (ids.length) tx.later(sql`UPDATE ${jobs} FORCE INDEX (PRIMARY) SET changed_at = ${NOW} WHERE ${idIn(ids)}`);
    return due.map((rows) => rows.length);
  });
}
