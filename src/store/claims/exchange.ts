import { idIn, idOf } from '../database/ids.ts';
import type { Database, Transaction } from '../database/session.ts';
import { NOW, sql } from '../database/sql.ts';
import type { Owner } from './fence.ts';
import { admit, enterGate } from './gate.ts';
import { pick, type Answer, type Ask } from './pick.ts';
import { record, type Receipt, type Report } from './record.ts';

export interface Exchange {
  owner: Owner;
  /** This server's number for the claims made here. */
  claim: number;
  reports: Report[];
  asks: Ask[];
  /** Inserts jobs ahead of the selects, so that they can be stored and claimed by one commit. */
  insert?: (tx: Transaction) => Promise<string[]>;
  /** Told what is about to commit, since the answer to the commit may never come. */
  beforeCommit(exchanged: Exchanged): void;
}

export interface Exchanged {
  /** One for each report. */
  receipts: Receipt[];
  /** One for each ask. */
  answers: Answer[];
  inserted?: string[];
}

/**
 * The one path by which a job starts and ends. It stores the outcomes of finished jobs, selects the next ones
 * FOR UPDATE, flips them from pending to running, and commits: two round trips, for tasks without limits.
 * Every lock is taken with SKIP LOCKED, so it has no lock order to keep, and no user code runs in it.
 */
export function exchange(db: Database, request: Exchange): Promise<Exchanged> {
  const { owner, claim, reports, asks } = request;
  return db.transaction(async (tx) => {
    const recording = record(tx, owner, reports);
    const [receipts, inserted, ...answers] = await Promise.all([
      recording,
      request.insert?.(tx),
      ...asks.map(async (ask) => {
        if (!ask.gate) return pick(tx, ask);
        // After the outcomes, so that the slots and keys which they give up count as free.
        const [row] = await Promise.all([enterGate(tx, ask.task), recording]);
        return admit(tx, ask, ask.gate, row);
      }),
    ]);

    const ids = answers.flatMap((answer) => answer.jobs.map((job) => job.id));
    if (ids.length) {
      tx.later(sql`
        UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY)
        SET status = 'running', server_id = ${idOf(owner.id)}, claim = ${claim}, attempt = attempt + 1,
          claimed_at = ${NOW}, changed_at = claimed_at, held = 0, unopposed = 0, cancel_requested = 0
        WHERE ${idIn(ids)}`);
    }
    const exchanged = { receipts, answers, inserted };
    request.beforeCommit(exchanged);
    return exchanged;
  });
}
