import { CANCELLED, DONE, type Notes, type Outcome } from '../../model/outcome.ts';
import type { RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { deleteJobs } from '../jobs/delete.ts';
import { writeHistory, type Entry } from '../jobs/history.ts';
import { writeEndings, type Ending } from './endings.ts';
import { lockEach, lockTogether, type Claim, type Owner } from './fence.ts';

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

/** Stores each report whose claim still holds. It locks by primary key and never waits for a job's row. */
export async function record(tx: Transaction, owner: Owner, reports: Report[]): Promise<Receipt[]> {
  if (reports.length === 0) return [];
  const succeeded = reports.every(({ outcome, notes }) => outcome?.kind === 'done' && !notes);
  const claims = reports.map(({ job }) => job);
  const common = succeeded ? await lockTogether(tx, owner, claims) : undefined;
  const rows = common ? undefined : await lockEach(tx, owner, claims);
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
    const hasChildren = row.children > 0;
    if (discard && outcome?.kind === 'done' && !hasChildren) {
      discarded.push({ id: job.id, has_records: row.hasRecords });
    } else {
      if (outcome && !flipped) endings.push({ id: job.id, outcome, hasChildren });
      const noted = outcome?.kind === 'done' || outcome?.kind === 'unstarted' ? undefined : outcome;
      if (noted || notes) {
        entries.push({ ...row, id: job.id, attempt: job.attempt, server: owner.name, notes, outcome: noted });
      }
    }
    return { state: 'stored', outcome, hasChildren };
  });

  writeEndings(tx, endings);
  writeHistory(tx, entries);
  await deleteJobs(tx, discarded);
  return receipts;
}
