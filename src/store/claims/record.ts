import { CANCELLED, type Notes, type Outcome } from '../../model/outcome.ts';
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

/** A server's hold on a job. `claim` is unique among that server's claims, and fences every later write. */
export interface Claim {
  id: RowId;
  claim: number;
  attempt: number;
  claimedAt: Date;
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

interface LockedRow {
  id: RowId;
  /** Null if another server has claimed it since. */
  claim: number | null;
  status: JobStatus;
  cancel_requested: number;
  has_children: number;
  has_records: number;
  history_rows: number;
}

const DONE: Outcome = { kind: 'done', status: 'done' };

/** Stores each report whose claim still holds. It locks by primary key and never waits for a job's row. */
export async function record(tx: Transaction, owner: Owner, reports: Report[]): Promise<Receipt[]> {
  if (reports.length === 0) return [];
  const { rows, busy } = await lockRows(
    tx,
    owner,
    reports.map((report) => report.job.id),
  );
  const endings: Ending[] = [];
  const entries: Entry[] = [];
  const discarded: LockedRow[] = [];

  const receipts = reports.map(({ job, outcome: reported, notes, discard }): Receipt => {
    const row = rows.get(job.id);
    if (!row) return { state: busy.has(job.id) ? 'locked' : 'lost' };
    // A row that is done under this claim was flipped by job.transaction, or by a commit that was never answered.
    const flipped = row.status === 'done';
    if (row.claim !== job.claim || (row.status !== 'running' && !flipped)) return { state: 'lost' };

    const outcome =
      reported &&
      (flipped ? (reported.kind === 'done' ? reported : DONE) : row.cancel_requested ? CANCELLED : reported);
    const hasChildren = row.has_children !== 0;
    if (discard && outcome?.kind === 'done' && !hasChildren) discarded.push(row);
    else {
      if (outcome && !flipped) endings.push({ id: job.id, outcome, hasChildren });
      const noted = outcome?.kind === 'done' || outcome?.kind === 'unstarted' ? undefined : outcome;
      if (noted || notes)
        entries.push({ ...job, server: owner.name, historyRows: row.history_rows, notes, outcome: noted });
    }
    return { state: 'stored', outcome, hasChildren };
  });

  writeEndings(tx, endings);
  writeHistory(tx, entries);
  await deleteJobs(tx, discarded);
  return receipts;
}

async function lockRows(tx: Transaction, owner: Owner, ids: RowId[]) {
  const locked = await tx.rows<LockedRow>(sql`
    SELECT id, IF(server_id = ${idOf(owner.id)}, claim, NULL) AS claim, status, cancel_requested, has_children, has_records, history_rows
    FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(ids)} FOR UPDATE SKIP LOCKED`);
  const rows = new Map<RowId, LockedRow>();
  for (const row of locked) rows.set(row.id, row);
  // Whose a locked row is cannot be told: the lock may be that of this server's own claim, still on its way to commit.
  const missing = rows.size < ids.length ? ids.filter((id) => !rows.has(id)) : [];
  const busy = missing.length
    ? await tx.rows<{ id: RowId }>(sql`SELECT id FROM ${tx.tables.jobs} WHERE ${idIn(missing)}`)
    : [];
  return { rows, busy: new Set(busy.map((row) => row.id)) };
}
