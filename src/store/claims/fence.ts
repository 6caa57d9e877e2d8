import type { JobStatus } from '../../model/status.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { sql } from '../database/sql.ts';

export interface Owner {
  id: RowId;
  name: string;
}

/** A server's hold on a job. `claim` rises with each of that server's claims, and fences every later write. */
export interface Claim {
  id: RowId;
  claim: number;
  attempt: number;
}

/** What the row of a report says, once it is locked and its claim holds. */
export interface HeldRow {
  status: JobStatus;
  cancelled: number;
  children: number;
  hasRecords: number;
  historyRows: number;
  claimedAt: Date;
}

const rowsOf = (claims: Claim[]) => idIn(claims.map(({ id }) => id));

/**
 * Locks the rows and reads one line for them all, which is enough when every claim holds and no row is special.
 * A later claim by the same server has a higher number, so the sums are equal only if each claim is.
 */
export async function lockTogether(tx: Transaction, owner: Owner, claims: Claim[]): Promise<HeldRow | undefined> {
  const [all] = await tx.rows<{ count: number; total: string; hasRecords: number }>(sql`
    SELECT COUNT(*) AS count, SUM(claim) AS total, MAX(has_records) AS hasRecords FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY)
    WHERE ${rowsOf(claims)} AND server_id = ${idOf(owner.id)} AND status = 'running' AND cancel_requested = 0 AND children = 0
    FOR UPDATE SKIP LOCKED`);
  const { count, total, hasRecords } = all!;
  if (count !== claims.length || Number(total) !== claims.reduce((sum, { claim }) => sum + claim, 0)) return undefined;
  return { status: 'running', cancelled: 0, children: 0, hasRecords, historyRows: 0, claimedAt: new Date(0) };
}

/** Locks the rows, and gives each one whose claim still holds. It never waits. */
export async function lockEach(
  tx: Transaction,
  owner: Owner,
  claims: Claim[],
): Promise<(HeldRow | 'locked' | 'lost')[]> {
  const locked = await tx.rows<HeldRow & { id: RowId; claim: number | null }>(sql`
    SELECT id, IF(server_id = ${idOf(owner.id)}, claim, NULL) AS claim, status, cancel_requested AS cancelled,
      children, has_records AS hasRecords, history_rows AS historyRows, claimed_at AS claimedAt
    FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${rowsOf(claims)} FOR UPDATE SKIP LOCKED`);
  const rows = new Map(locked.map((row) => [row.id, row]));
  // Whose a locked row is cannot be told: the lock may be that of this server's own claim, still on its way to commit.
  const missing = claims.filter((job) => !rows.has(job.id));
  const existing = missing.length
    ? await tx.rows<{ id: RowId }>(sql`SELECT id FROM ${tx.tables.jobs} WHERE ${rowsOf(missing)}`)
    : [];
  const busy = new Set(existing.map((row) => row.id));
  return claims.map((job) => {
    const row = rows.get(job.id);
    if (!row) return busy.has(job.id) ? 'locked' : 'lost';
    return row.claim === job.claim && (row.status === 'running' || row.status === 'done') ? row : 'lost';
  });
}
