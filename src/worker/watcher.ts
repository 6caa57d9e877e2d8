import { SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import { batches } from '../runtime/batches.ts';
import type { Owner } from '../store/claims/fence.ts';
import { record } from '../store/claims/record.ts';
import { readStandings } from '../store/claims/standing.ts';
import type { Database } from '../store/database/session.ts';
import type { Attempt } from './attempt.ts';

export const WATCH_INTERVAL = SECOND;

/** Looks after running jobs: aborts those that were cancelled or reaped, and stores what they have reported. */
export async function watch(db: Database, owner: Owner, running: ReadonlySet<Attempt>): Promise<void> {
  for (const attempts of batches([...running], 1000)) {
    const reports = attempts.flatMap((job) => {
      const notes = job.journal?.take();
      return notes ? { job, notes } : [];
    });
    const restore = ({ job, notes }: (typeof reports)[number]) => job.journal!.restore(notes);
    const [standings, receipts] = await db
      .transaction((tx) => Promise.all([readStandings(tx, owner, attempts), record(tx, owner, reports)]))
      .catch((error: unknown) => {
        reports.forEach(restore);
        throw error;
      });
    reports.filter((_, index) => receipts[index]!.state === 'locked').forEach(restore);

    attempts.forEach((attempt, index) => {
      if (attempt.outcome || attempt.committed || standings[index] === 'held') return;
      attempt.abort(
        standings[index] === 'cancelled'
          ? new TickrowError('CANCELLED', 'The job was cancelled')
          : new TickrowError('CLAIM_LOST', 'This server no longer holds the job, which may be running elsewhere'),
      );
    });
  }
}
