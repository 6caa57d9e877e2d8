import { CANCELLED, DONE, type Notes, type Outcome } from '../../model/outcome.ts';
import type { JobStatus } from '../../model/status.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { sql } from '../database/sql.ts';
import { deleteJobs } from '../jobs/delete.ts';
import { writeHistory, type Entry } from '../jobs/history.ts';
import { writeEndings, type Ending } from './endings.ts';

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

/** What a server has to store about a job that it claimed. Without an outcome, the handler is still running. */
export interface Report {
  job: Claim;
  outcome?: Outcome;
  notes?: Notes;
  /** Delete the job if it succeeded. */
  discard?: boolean;
}

export type Receipt =
  /** Someone has the row locked: report again. */
  | { state: 'locked' }
  /** The claim no longer holds, and nothing was written. */
  | { state: 'lost' }
  /** `outcome` is the one that stands, which a cancellation overrides. */
  | { state: 'stored'; outcome?: Outcome; hasChildren: boolean };

/** What the row of a report says, once it is locked and its claim holds. */
interface HeldRow {
  status: JobStatus;
  cancelled: number;
  hasChildren: number;
  hasRecords: number;
  historyRows: number;
  claimedAt: Date;
}

/** Stores each report whose claim still holds. It locks by primary key and never waits for a job's row. */
export async function record(tx: Transaction, owner: Owner, reports: Report[]): Promise<Receipt[]> {
  if (reports.length === 0) return [];
  const succeeded = reports.every(({ outcome, notes }) => outcome?.kind === 'done' && !notes);
  const common = succeeded ? await lockTogether(tx, owner, reports) : undefined;
  const rows = common ? undefined : await lockEach(tx, owner, reports);
  const endings: Ending[] = [];
  const entries: Entry[] = [];
  const discarded: { id: RowId; has_records: number }[] = [];

  const receipts = reports.map(({ job, outcome: reported, notes, discard }, index): Receipt => {
    const row = common ?? rows![index]!;
    if (typeof row === 'string') return { state: row };
    // It was flipped by job.transaction, or by a commit that was never answered.
    const flipped = row.status === 'done';
    const outcome =
      reported && (flipped ? (reported.kind === 'done' ? reported : DONE) : row.cancelled ? CANCELLED : reported);
    const hasChildren = row.hasChildren !== 0;
    if (discard && outcome?.kind === 'done' && !hasChildren)
      discarded.push({ id: job.id, has_records: row.hasRecords });
    else {
      if (outcome && !flipped) endings.push({ id: job.id, outcome, hasChildren });
      const noted = outcome?.kind === 'done' || outcome?.kind === 'unstarted' ? undefined : outcome;
      if (noted || notes)
        entries.push({ ...row, id: job.id, attempt: job.attempt, server: owner.name, notes, outcome: noted });
    }
    return { state: 'stored', outcome, hasChildren };
  });

  writeEndings(tx, endings);
  writeHistory(tx, entries);
  await deleteJobs(tx, discarded);
  return receipts;
}

const idsOf = (reports: Report[]) => idIn(reports.map((report) => report.job.id));

/**
 * Locks the rows and reads one line for them all, which is enough when every claim holds and no row is special.
 * A later claim by the same server has a higher number, so the sums are equal only if each claim is.
 */
async function lockTogether(tx: Transaction, owner: Owner, reports: Report[]): Promise<HeldRow | undefined> {
  const [all] = await tx.rows<{ count: number; claims: string; hasRecords: number }>(sql`
    SELECT COUNT(*) AS count, SUM(claim) AS claims, MAX(has_records) AS hasRecords FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY)
    WHERE ${idsOf(reports)} AND server_id = ${idOf(owner.id)} AND status = 'running' AND cancel_requested = 0 AND has_children = 0
    FOR UPDATE SKIP LOCKED`);
  const { count, claims, hasRecords } = all!;
  if (count !== reports.length || Number(claims) !== reports.reduce((sum, { job }) => sum + job.claim, 0))
    return undefined;
  return { status: 'running', cancelled: 0, hasChildren: 0, hasRecords, historyRows: 0, claimedAt: new Date(0) };
}

async function lockEach(tx: Transaction, owner: Owner, reports: Report[]): Promise<(HeldRow | 'locked' | 'lost')[]> {
  const locked = await tx.rows<HeldRow & { id: RowId; claim: number | null }>(sql`
    SELECT id, IF(server_id = ${idOf(owner.id)}, claim, NULL) AS claim, status, cancel_requested AS cancelled,
      has_children AS hasChildren, has_records AS hasRecords, history_rows AS historyRows, claimed_at AS claimedAt
    FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idsOf(reports)} FOR UPDATE SKIP LOCKED`);
  const rows = new Map(locked.map((row) => [row.id, row]));
  // Whose a locked row is cannot be told: the lock may be that of this server's own claim, still on its way to commit.
  const missing = reports.filter(({ job }) => !rows.has(job.id));
  const existing = missing.length
    ? await tx.rows<{ id: RowId }>(sql`SELECT id FROM ${tx.tables.jobs} WHERE ${idsOf(missing)}`)
    : [];
  const busy = new Set(existing.map((row) => row.id));
  return reports.map(({ job }) => {
    const row = rows.get(job.id);
    if (!row) return busy.has(job.id) ? 'locked' : 'lost';
    return row.claim === job.claim && (row.status === 'running' || row.status === 'done') ? row : 'lost';
  });
}
