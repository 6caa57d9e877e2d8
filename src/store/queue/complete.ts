import { TickrowError } from '../../model/errors.ts';
import { CANCELLED, DONE, OUTCOMES, type Outcome, type Output } from '../../model/outcome.ts';
import { errorText } from '../../model/recorded-error.ts';
import type { JobStatus } from '../../model/status.ts';
import type { StepWrite } from '../../model/step.ts';
import { groupBy } from '../../runtime/groups.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Session, Transaction } from '../database/session.ts';
import { EMPTY, fromNow, join, NOW, sql, type Sql } from '../database/sql.ts';
import { deleteJobs, lockUniqueKeys } from '../jobs/delete.ts';
import { hasLongLog, isLongLog, shortenLog, writeHistory, type AttemptRow } from '../jobs/history.ts';
import { consequencesOf, transition, transitionStatement, type Change } from '../jobs/transitions.ts';
import { checkpointStatements, flagsAfter, type Checkpoint, type StepFlags } from '../workflows/steps.ts';
import { failIf } from './assertion.ts';
import { addHolds } from './holds.ts';

export interface Server {
  id: RowId;
  name: string;
}

/** A server's hold on a job, and what the row said when the server last saw it. */
export interface Claim extends AttemptRow, StepFlags {
  /** Rises with each of that server's claims. With the server's id, it fences every later write. */
  claim: number;
  claimedAt: string;
  children: number;
  hasRecords: number;
}

/** What a server has to store about a job that it claimed. Without an outcome, the handler is still running. */
export interface Completion {
  task: string;
  job: Claim;
  outcome?: Outcome;
  output?: Output;
  steps?: StepWrite[];
  /** Delete the job if it succeeded. */
  discard?: boolean;
  /** Its row is known to be locked or changed, so that assuming otherwise would only cost a rollback. */
  changed?: boolean;
  /** It went into a commit that got no response. */
  uncertain?: boolean;
}

export type CompletionResult =
  /** Someone has the row locked: send it again. */
  | { state: 'locked' }
  /** The claim no longer holds, and nothing was written. */
  | { state: 'lost' }
  /** `outcome` is the one that stands, which a cancellation overrides. */
  | { state: 'stored'; outcome?: Outcome; children: number; historyRows: number };

type Stored = Extract<CompletionResult, { state: 'stored' }>;

/** A locked row whose claim holds. Without a status, it is as the server last saw it. */
type Row = Claim & { status?: JobStatus; cancelRequested?: number; woken?: number; hasLines?: boolean };

export const needsRead = ({ job, output, discard, changed, uncertain }: Completion) =>
  changed || uncertain || isLongLog(output) || (discard && job.hasRecords > 0);

/** Stores each completion whose claim still holds, as of `at`. It locks by primary key, and never waits for a job's row. */
export async function complete(
  tx: Transaction,
  server: Server,
  completions: Completion[],
  readFirst: boolean,
  at = NOW,
): Promise<CompletionResult[]> {
  if (completions.length === 0) return [];
  if (!readFirst && tx.facts.mariadb && succeedAtOnce(tx, server, completions, at)) {
    return completions.map(() => SUCCEEDED);
  }
  const mayHaveKeys = completions.flatMap(({ job, discard }) => (discard && job.hasRecords ? job.id : []));
  const keyed = mayHaveKeys.length ? await lockUniqueKeys(tx, mayHaveKeys) : [];
  const rows = readFirst ? await lockEach(tx, server, completions) : lockAll(tx, server, completions);
  const ended: Ended[] = [];
  const discarded: Row[] = [];
  const checkpoints: Checkpoint[] = [];
  const logged: { job: Row; output?: Output; outcome?: Outcome; result: Stored }[] = [];

  const results = completions.map(({ job, outcome: reported, output, steps, discard }, index): CompletionResult => {
    const row = rows[index]!;
    if ('state' in row) return row;
    // By job.transaction, or by a commit that got no response.
    const alreadyDone = row.status === 'done';
    const success = reported?.kind === 'succeed' ? reported : DONE;
    const outcome = reported && (alreadyDone ? success : standing(reported, row));
    const result: Stored = { state: 'stored', outcome, children: row.children, historyRows: row.historyRows };
    if (discard && outcome?.kind === 'succeed' && !row.children && !row.hasWaits) {
      discarded.push(row);
      return result;
    }
    if (steps) checkpoints.push({ job: row, steps });
    if (outcome && !alreadyDone) ended.push({ job: steps ? { ...row, ...flagsAfter(row, steps) } : row, outcome });
    // Only this server adds rows, so if there are new ones an earlier commit has stored these lines.
    const unstored = row.historyRows === job.historyRows && !row.hasLines ? output : undefined;
    const recorded = outcome && isRecorded(outcome) ? outcome : undefined;
    if (unstored || recorded) logged.push({ job: row, output: unstored, outcome: recorded, result });
    return result;
  });

  if (checkpoints.length) for (const statement of checkpointStatements(tx.tables, checkpoints)) tx.later(statement);
  writeOutcomes(tx, ended, at);
  const entries = logged.map((entry) => ({ ...entry, server: server.name }));
  writeHistory(tx, entries).forEach((total, index) => (logged[index]!.result.historyRows = total));
  const deleting = discard(tx, discarded, keyed);
  const shortening = logged
    .filter(({ output }) => isLongLog(output))
    .map(async ({ job, output, result }) => (result.historyRows -= await shortenLog(tx, job, output!.logged)));
  await Promise.all([deleting, ...shortening]);
  return results;
}

const SUCCEEDED: Stored = { state: 'stored', outcome: DONE, children: 0, historyRows: 0 };
/** Each row is tested against every claim in the statement. */
const MOST_CLAIMS_AT_ONCE = 25;

/**
 * Stores successes that have nothing else to them with one fenced statement, and asserts that it matched every row.
 * False if these are not such. Only MariaDB can make a write fail at a locked row, where MySQL would wait.
 */
function succeedAtOnce(tx: Transaction, server: Server, completions: Completion[], at: Sql): boolean {
  const { discard } = completions[0]!;
  const isBare = (each: Completion) =>
    each.outcome === DONE &&
    each.discard === discard &&
    !(each.output || each.steps || each.job.children || each.job.hasWaits);
  if (!completions.every(isBare)) return false;
  const byClaim = groupBy(completions, ({ job }) => job.claim);
  if (byClaim.size > MOST_CLAIMS_AT_ONCE) return false;

  const claims = [...byClaim].map(([claim, some]) => sql`claim = ${claim} AND ${idIn(some.map(({ job }) => job.id))}`);
  const fence = sql`(${join(claims, ' OR ')}) AND server_id = ${idOf(server.id)} AND NOT (cancel_requested OR children OR has_waits)`;
  const write = discard
    ? sql`DELETE FROM ${tx.tables.jobs} WHERE ${fence} AND status = 'running' AND NOT has_records`
    : transitionStatement('succeed', sql`${tx.tables.jobs} FORCE INDEX (PRIMARY)`, fence, { changed_at: at });
  // Not by `deleteBy`, since a second SET STATEMENT would undo this one.
  tx.later(sql`SET STATEMENT innodb_lock_wait_timeout = 0, sql_safe_updates = 1 FOR ${write}`);
  tx.assign(sql`@tickrow_fence = ${failIf(sql`ROW_COUNT() <> ${completions.length}`)}`);
  return true;
}

/** A cancellation overrides any outcome, and a job that was woken while it ran does not wait. */
function standing(reported: Outcome, { cancelRequested, woken }: Row): Outcome {
  if (cancelRequested) return CANCELLED;
  if (!woken || !mayWait(reported)) return reported;
  return reported.kind === 'suspend' ? { kind: 'replay' } : { ...reported, delay: 0 };
}

const mayWait = (outcome: Outcome | undefined) => outcome?.kind === 'suspend' || outcome?.kind === 'retryStep';

/** A success is told by the job's own row. */
export const isRecorded = ({ kind }: Outcome) => kind !== 'succeed' && OUTCOMES[kind].history !== null;

interface Ended {
  job: Pick<Claim, 'id' | 'children' | 'hasWaits'>;
  outcome: Outcome;
}

function columnsOf(outcome: Outcome): Change['set'] {
  if (outcome === DONE || outcome.kind === 'suspend') return undefined;
  const { result, error, delay, until, crash } = outcome;
  const text = error && (OUTCOMES[outcome.kind].history === 'crashed' ? error.message : errorText(error));
  const runAt = until ?? (delay === undefined ? undefined : fromNow(delay));
  return { result, error: text, run_at: runAt, crashes: crash?.count, crashed_after_ms: crash?.after };
}

/** Takes locked jobs out of `running`. */
export function writeOutcomes(tx: Transaction, ended: Ended[], at = NOW): void {
  for (const [kind, alike] of groupBy(ended, ({ outcome }) => outcome.kind)) {
    const changes = alike.map(({ job, outcome }) => ({
      id: job.id,
      children: job.children,
      hasWaits: job.hasWaits,
      set: columnsOf(outcome),
      resumeIn: outcome.delay,
    }));
    transition(tx, kind, changes, { changed_at: at });
  }
  const holding = ended.filter(({ outcome }) => outcome.hold);
  for (const [scope, alike] of groupBy(holding, ({ outcome }) => outcome.hold!)) {
    tx.later(
      addHolds(
        tx.tables,
        scope,
        alike.map(({ job }) => job.id),
      ),
    );
  }
}

/** One that cannot be deleted yet succeeds as any other job does, and is pruned soon. */
async function discard(tx: Transaction, jobs: Row[], keyed: string[]): Promise<void> {
  const deletions = jobs.map(({ id, hasRecords, historyRows, hasSteps }) => ({
    id,
    has_records: hasRecords,
    history_rows: historyRows,
    has_steps: hasSteps,
  }));
  const left = await deleteJobs(tx, deletions, keyed);
  if (left.size) {
    transition(
      tx,
      'succeed',
      jobs.filter((job) => left.has(job.id)),
    );
  }
}

/**
 * Locks the rows, and asserts that every claim holds and no row has changed. Each column that is summed can only have
 * risen, so the sums are equal only if each row is.
 */
function lockAll(tx: Transaction, server: Server, completions: Completion[]): Row[] {
  const jobs = completions.map(({ job }) => job);
  const total = jobs.reduce((sum, job) => sum + job.claim + job.children + job.historyRows + job.hasWaits, 0);
  const changed = sql`COUNT(*) <> ${jobs.length} OR SUM(claim + children + history_rows + has_waits) <> ${total}`;
  const waiting = completions.flatMap(({ job, outcome }) => (mayWait(outcome) ? job.id : []));
  tx.later(sql`
    SELECT ${failIf(changed)} INTO @tickrow_fence FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY)
    WHERE ${idIn(jobs.map((job) => job.id))} AND server_id = ${idOf(server.id)} AND status = 'running' AND cancel_requested = 0
      ${waiting.length ? sql`AND NOT (woken AND ${idIn(waiting)})` : EMPTY}
    FOR UPDATE SKIP LOCKED`);
  return jobs;
}

/** Locks the rows, and returns each one whose claim still holds, or else the result for it. */
async function lockEach(
  tx: Transaction,
  server: Server,
  completions: Completion[],
): Promise<(Row | CompletionResult)[]> {
  const { jobs } = tx.tables;
  const rowsOf = (some: Completion[]) => idIn(some.map(({ job }) => job.id));
  const locked = await tx.rows<Row>(sql`
    SELECT id, IF(server_id = ${idOf(server.id)}, claim, NULL) AS claim, status, cancel_requested AS cancelRequested,
      children, has_records AS hasRecords, history_rows AS historyRows, has_steps AS hasSteps, has_waits AS hasWaits, woken
    FROM ${jobs} FORCE INDEX (PRIMARY) WHERE ${rowsOf(completions)} FOR UPDATE SKIP LOCKED`);
  const rows = new Map(locked.map((row) => [row.id, row]));
  const holds = ({ job }: Completion) => {
    const row = rows.get(job.id);
    return row?.claim === job.claim && (row.status === 'running' || row.status === 'done');
  };

  // Whose a locked row is cannot be told: the lock may be that of this server's own commit, still on its way.
  const missing = completions.filter(({ job }) => !rows.has(job.id));
  const uncertain = completions.filter((each) => each.uncertain && each.outcome && !holds(each));
  const longLogs = completions.filter(
    (each) => each.uncertain && holds(each) && each.output?.lines.length && isLongLog(each.output),
  );
  const [existing, reaped, logged] = await Promise.all([
    missing.length ? tx.rows<{ id: RowId }>(sql`SELECT id FROM ${jobs} WHERE ${rowsOf(missing)}`) : [],
    uncertain.length ? readReaped(tx, server, uncertain) : [],
    Promise.all(longLogs.map(({ job, output }) => hasLongLog(tx, job, output!.logged))),
  ]);
  const [busy, lost] = [new Set(existing.map((row) => row.id)), new Set(reaped.map((row) => row.id))];
  return completions.map((completion) => {
    const { job, outcome } = completion;
    if (holds(completion)) return { ...job, ...rows.get(job.id)!, hasLines: logged[longLogs.indexOf(completion)] };
    if (busy.has(job.id)) return { state: 'locked' };
    // Only the reaper or this server can end a claim.
    const stored = completion.uncertain && outcome && !lost.has(job.id);
    return stored ? { state: 'stored', outcome, children: job.children, historyRows: 0 } : { state: 'lost' };
  });
}

function readReaped(tx: Transaction, server: Server, completions: Completion[]) {
  const claims = completions.map(({ job }) => sql`job_id = ${idOf(job.id)} AND started_at = ${job.claimedAt}`);
  return tx.rows<{ id: RowId }>(sql`
    SELECT job_id AS id FROM ${tx.tables.history} FORCE INDEX (job)
    WHERE (${join(claims, ' OR ')}) AND kind = 'crashed' AND server = ${server.name}`);
}

const ownedBy = (server: Server, job: Claim) =>
  sql`id = ${idOf(job.id)} AND server_id = ${idOf(server.id)} AND claim = ${job.claim}`;

/**
 * Locks a job's row, waiting for it, in a transaction that may run at the host's isolation level. Throws unless the claim
 * still holds. `latest` is from `latestRows`, since progress and log lines change the row while its handler runs.
 */
export async function lockClaim(session: Session, latest: Sql, server: Server, job: Claim): Promise<Change> {
  const [row] = await session.rows<{ cancelled: unknown; children: unknown; hasWaits: unknown }>(sql`
    ${latest}SELECT cancel_requested + 0 AS cancelled, children, has_waits + 0 AS hasWaits FROM ${session.tables.jobs}
    WHERE ${ownedBy(server, job)} AND status = 'running' FOR UPDATE`);
  if (!row) {
    throw new TickrowError('CLAIM_LOST', `This server no longer holds job ${job.id}, so its writes were rolled back`);
  }
  if (Number(row.cancelled)) {
    throw new TickrowError('CANCELLED', `Job ${job.id} was cancelled, so its writes were rolled back`);
  }
  return { id: job.id, children: Number(row.children), hasWaits: Number(row.hasWaits) };
}

/** The last statements of `job.transaction`. Throws as `lockClaim` does. Returns whether the success has consequences. */
export async function succeedInside(session: Session, latest: Sql, server: Server, job: Claim, outcome: Outcome) {
  const { tables } = session;
  const mine = ownedBy(server, job);
  const columns = { result: outcome.result, error: outcome.error?.message };
  // By the queue index it would lock every running job, and deadlock with other handlers.
  const target = sql`${tables.jobs} FORCE INDEX (PRIMARY)`;
  const succeed = (where: Sql) => session.run(sql`${latest}${transitionStatement('succeed', target, where, columns)}`);
  // Under REPEATABLE READ even an update of no edges locks a gap, so edges are touched only if there are any.
  if ((await succeed(sql`${mine} AND NOT (cancel_requested OR children OR has_waits)`)).affectedRows) return false;

  const locked = await lockClaim(session, latest, server, job);
  await succeed(mine);
  for (const statement of consequencesOf('succeed', tables, [locked])) await session.run(sql`${latest}${statement}`);
  return true;
}
