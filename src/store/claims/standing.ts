import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { sql } from '../database/sql.ts';
import type { Claim, Owner } from './fence.ts';

export type Standing = 'held' | 'cancelled' | 'lost';

/** Whether each of these claims still holds, and whether its job has been asked to stop. It takes no lock. */
export async function readStandings(tx: Transaction, owner: Owner, claims: Claim[]): Promise<Standing[]> {
  const rows = await tx.rows<{ id: RowId; claim: number; cancelled: number }>(sql`
    SELECT id, claim, cancel_requested AS cancelled FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY)
    WHERE ${idIn(claims.map((claim) => claim.id))} AND server_id = ${idOf(owner.id)} AND status IN ('running', 'done')`);
  const found = new Map(rows.map((row) => [row.id, row]));
  return claims.map(({ id, claim }) => {
    const row = found.get(id);
    return row?.claim !== claim ? 'lost' : row.cancelled ? 'cancelled' : 'held';
  });
}
