import { isRefusal, wasRefused } from '../database/failure.ts';
import type { Database, Transaction } from '../database/session.ts';
import type { Sql } from '../database/sql.ts';
import { isFailedAssertion } from './assertion.ts';
import { canClaimAtOnce, claimAtOnce, CLAIMED_AT } from './claim-at-once.ts';
import {
  claimSelected,
  selectNext,
  type Claimant,
  type ClaimRequest,
  type ClaimResult,
  type Selection,
} from './claim.ts';
import { complete, needsRead, type Completion, type CompletionResult } from './complete.ts';
import { selectWithinLimits } from './limits.ts';

/** What one transaction is to do for a server. */
export interface Exchange {
  claimant: Claimant;
  completions: Completion[];
  requests: ClaimRequest[];
  /** A write that makes jobs due, so that one commit stores and claims them. A row that stays locked fails it. */
  first?: (tx: Transaction) => Promise<unknown>;
}

export type ExchangeResult =
  /** One result for each completion and request. `fellBack` says that it had to run again, reading first. */
  | {
      state: 'committed';
      completed: CompletionResult[];
      claimed: ClaimResult[];
      /** What `first` resolved to. */
      written?: unknown;
      fellBack: boolean;
    }
  | { state: 'rolledBack'; error: unknown }
  /** The COMMIT was sent and got no response. It may even take effect later. */
  | { state: 'uncertain'; error: unknown };

export interface ExchangeUnderWay {
  /** Resolves early if the jobs were selected in a round trip of their own, so that the next claim can start past them. */
  selected: Promise<ClaimResult[]>;
  /** It never rejects. */
  result: Promise<ExchangeResult>;
}

/** What a transaction has issued, and has yet to await. */
interface Work {
  completing: Promise<CompletionResult[]>;
  writing?: Promise<unknown>;
  claiming: Promise<ClaimResult[]>;
}

const readsRunning = ({ limits }: ClaimRequest) => limits?.concurrency !== undefined || limits?.keys !== undefined;

/** Any other outcome may leave a job in its key's line. */
const isSuccessSoFar = ({ outcome }: Completion) => !outcome || outcome.kind === 'succeed';

export const takesOneTrip = (requests: ClaimRequest[]) => requests.every(canClaimAtOnce);

/**
 * The one path by which a job starts and ends. It stores the outcomes of finished jobs, selects the next ones
 * FOR UPDATE, flips them from pending to running, and commits. It never waits for a job's row, so it has no lock order
 * to keep, and no user code runs in it.
 *
 * It first assumes that every claim holds and that no selected job needs a decision, which lets it send everything in
 * one round trip. If the database finds otherwise it rolls back, and runs again reading each row before it writes.
 */
export function exchange(db: Database, { claimant, completions, requests, first }: Exchange): ExchangeUnderWay {
  let onSelected!: (results: ClaimResult[]) => void;
  const selected = new Promise<ClaimResult[]>((resolve) => (onSelected = resolve));
  let commitSent = false;
  let fellBack = false;
  const addsHold = completions.some(({ outcome }) => outcome?.hold);
  /** The slots and keys that the outcomes give up must count as free, and their holds must count. */
  const claimsLast = addsHold || requests.some((request) => request.limits);

  const select = (tx: Transaction) =>
    Promise.all(requests.map((request) => (request.limits ? selectWithinLimits : selectNext)(tx, request)));

  function claimAfter(tx: Transaction, selections: Selection[]) {
    const { results, written } = claimSelected(tx, claimant, requests, selections);
    onSelected(results);
    return written;
  }

  const write = (tx: Transaction, readsFirst: boolean, at?: Sql) => ({
    completing: awaitedLater(complete(tx, claimant.server, completions, readsFirst, at)),
    writing: first && awaitedLater(first(tx)),
  });

  async function commit(tx: Transaction, { completing, claiming, writing }: Work): Promise<ExchangeResult> {
    commitSent = true;
    const [completed, claimed, written] = await Promise.all([completing, claiming, writing, tx.commit()]);
    return { state: 'committed', completed, claimed, written, fellBack };
  }

  /**
   * Running jobs cost far more to read once this transaction has written to their part of an index. The outcomes get the
   * claim's time, so that no job seems to start before the one that it follows has ended.
   */
  function claimThenWrite(tx: Transaction) {
    const ending = completions.filter(({ outcome }) => outcome);
    return commit(tx, { claiming: claimAtOnce(tx, claimant, requests, ending), ...write(tx, false, CLAIMED_AT) });
  }

  /** The next claim waits for this selection alone, so it goes before the slow writes. */
  async function selectThenWrite(tx: Transaction) {
    const selections = await select(tx);
    return commit(tx, { ...write(tx, false), claiming: claimAfter(tx, selections) });
  }

  async function writeThenClaim(tx: Transaction, readsFirst: boolean, atOnce: boolean) {
    const writes = write(tx, readsFirst);
    if (claimsLast && readsFirst) await writes.completing;
    const claiming = awaitedLater(atOnce ? claimAtOnce(tx, claimant, requests) : claimAfter(tx, await select(tx)));
    if (readsFirst) await writes.completing;
    return commit(tx, { ...writes, claiming });
  }

  function run(tx: Transaction, optimistic: boolean): Promise<ExchangeResult> {
    commitSent = false;
    const readsFirst = !optimistic || completions.some(needsRead);
    const atOnce = requests.length === 0 || (optimistic && takesOneTrip(requests));
    if (readsFirst || first) return writeThenClaim(tx, readsFirst, atOnce);
    if (atOnce && requests.some(readsRunning) && completions.every(isSuccessSoFar)) return claimThenWrite(tx);
    return atOnce || claimsLast ? writeThenClaim(tx, false, atOnce) : selectThenWrite(tx);
  }

  async function runToEnd(optimistic: boolean): Promise<ExchangeResult> {
    commitSent = false;
    try {
      return await db.transaction((tx) => run(tx, optimistic), { wait: !optimistic && !first });
    } catch (error) {
      fellBack = optimistic && isFailedAssertion(error);
      if (fellBack) return runToEnd(false);
      return { state: commitSent && !wasRefused(error) && !isRefusal(error) ? 'uncertain' : 'rolledBack', error };
    }
  }
  return { selected, result: runToEnd(!addsHold) };
}

/** Statements that share a round trip fail together, and only the first of them to be awaited throws. */
function awaitedLater<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}
