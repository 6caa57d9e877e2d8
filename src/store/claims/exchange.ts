import { idIn, idOf } from '../database/ids.ts';
import type { Database, Transaction } from '../database/session.ts';
import { NOW, sql } from '../database/sql.ts';
import { admit, enterGate } from './gate.ts';
import { pick, type Answer, type Ask } from './pick.ts';
import { record, type Owner, type Receipt, type Report } from './record.ts';

export interface Exchange {
  owner: Owner;
  /** This server's number for the claims made here. */
  claim: number;
  reports: Report[];
  asks: Ask[];
  /** Told what is about to commit, since the answer to the commit may never come. */
  beforeCommit(exchanged: Exchanged): void;
}

export interface Exchanged {
  /** One for each report. */
  receipts: Receipt[];
  /** One for each ask. */
  answers: Answer[];
  claimedAt: Date;
}

const NOTHING: Answer = { jobs: [], more: false };

/**
 * The one path by which a job starts and ends. It stores the outcomes of finished jobs, selects the next ones
 * FOR UPDATE, flips them from pending to running, and commits: two round trips, for tasks without limits.
 * Every lock is taken with SKIP LOCKED, so it has no lock order to keep, and no user code runs in it.
 */
export function exchange(db: Database, request: Exchange): Promise<Exchanged> {
  const { owner, claim, reports, asks } = request;
  return db.transaction(async (tx) => {
    const [receipts, picks, gates, { paused, now }] = await Promise.all([
      record(tx, owner, reports),
      Promise.all(asks.map(async (ask) => (ask.gate ? undefined : pick(tx, ask)))),
      Promise.all(asks.map(async (ask) => ask.gate && enterGate(tx, ask.task))),
      readState(tx, asks),
    ]);
    // After the outcomes, so that the slots and keys which they give up count as free.
    const answers = await Promise.all(
      asks.map(async (ask, index) =>
        ask.gate ? admit(tx, ask, ask.gate, gates[index]) : paused.includes(ask.task) ? NOTHING : picks[index]!,
      ),
    );

    const ids = answers.flatMap((answer) => answer.jobs.map((job) => job.id));
    if (ids.length) {
      tx.later(sql`
        UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY)
        SET status = 'running', server_id = ${idOf(owner.id)}, claim = ${claim}, attempt = attempt + 1,
          claimed_at = ${NOW}, changed_at = ${NOW}, held = 0, unopposed = 0, cancel_requested = 0
        WHERE ${idIn(ids)}`);
    }
    const exchanged = { receipts, answers, claimedAt: now };
    request.beforeCommit(exchanged);
    return exchanged;
  });
}

async function readState(tx: Transaction, asks: Ask[]): Promise<{ paused: string[]; now: Date }> {
  if (asks.length === 0) return { paused: [], now: new Date(0) };
  const rows = await tx.rows<{ name: string; paused: number; now: Date }>(sql`
    SELECT name, paused, ${NOW} AS now FROM ${tx.tables.tasks} WHERE name IN (${asks.map((ask) => ask.task)})`);
  // A task whose row someone deleted waits until it has been declared again.
  const paused = asks.map((ask) => ask.task).filter((task) => rows.find((row) => row.name === task)?.paused !== 0);
  return { paused, now: rows[0]?.now ?? new Date(0) };
}
