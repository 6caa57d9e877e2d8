import { isSuspect, mustRunAlone } from '../../model/crashes.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { EMPTY, sql, type Sql } from '../database/sql.ts';
import { lockingScan } from '../jobs/locking-scan.ts';
import { transition } from '../jobs/transitions.ts';
import { selectPending, SMALL_PAYLOAD, type ClaimedJob } from './claimed-job.ts';
import type { Server } from './complete.ts';
import type { GroupResult } from './group-limits.ts';
import { heldBack, restrictionsOf, type Restrictions } from './holds.ts';
import type { Limits } from './limits.ts';
import { startable, type Position } from './position.ts';

/** The server that frees a place under a limit takes the next job itself, so the others look only this often, in ms. */
export const AT_LIMIT = 1000;

/** Who is claiming, and what it has room for across all the requests of one exchange. */
export interface Claimant {
  server: Server;
  /** Its number for these claims, which rises with each exchange. */
  claim: number;
  /** Bytes of payloads. The last job that it takes may go over. */
  bytes: number;
}

/** A request for up to `count` jobs of one task. */
export interface ClaimRequest {
  task: string;
  count: number;
  from?: Position;
  /** A payload of up to this many bytes comes with its row. A larger one is read only if the job is claimed. */
  inlineBytes: number;
  /** Jobs with this many crashes or more are passed over. */
  crashLimit?: number;
  /** The server is empty, so it can take a job that must run alone. */
  alone?: boolean;
  /** A claim in one round trip would probably be rolled back, as recent ones were. */
  selectFirst?: boolean;
  /** Its jobs are likely to have steps, which a claim in one round trip then reads too. */
  replays?: boolean;
  /** Present if the task has limits, or its jobs have keys or groups. */
  limits?: Limits;
}

export interface ClaimResult {
  jobs: ClaimedJob[];
  /** Whether claiming again at once might get more. */
  more: boolean;
  /** The last job that was looked at. */
  reached?: Position;
  /** A job that must run alone was left behind. */
  needsEmptyServer?: boolean;
  /** A job with a large payload was left behind. */
  needsMemory?: boolean;
  /** Keys are in use, so the next request needs `limits`. */
  keyed?: boolean;
  /** Groups are in use, so the next request needs `limits`. */
  grouped?: boolean;
  /** It stopped before it acted on what the request said of keys and groups. */
  untouched?: boolean;
  groups?: GroupResult;
  /** Jobs were passed over, and others may be behind them. */
  passedOver?: boolean;
  /** Claiming is of no use for this many milliseconds, unless a job of the task ends here. */
  blockedFor?: number;
  sweptTo?: number;
}

/** Jobs that are locked and may start, and what to write for those that then do. */
export interface Selection extends ClaimResult {
  onClaimed?: (jobs: ClaimedJob[]) => GroupResult | undefined;
}

/** A pending job that a claim may take, unless it has crashed too often. */
export const isClaimable = ({ crashLimit }: ClaimRequest): Sql =>
  sql`status = 'pending' AND ${startable()} ${crashLimit === undefined ? EMPTY : sql`AND crashes < ${crashLimit}`}`;

/** Locks the next due jobs by the queue index. `unpaused` is evaluated once, before the scan. */
export const nextDue = (tx: Transaction, request: ClaimRequest, unpaused: Sql): Sql =>
  lockingScan(tx.tables, {
    index: 'queue',
    range: sql`status = 'pending' AND task = ${request.task} AND ${startable(request.from)}`,
    order: ['lane', 'lane_at'],
    where: sql`${isClaimable(request)} AND ${unpaused}`,
    count: request.count,
  });

const isPaused = (tx: Transaction, task: string) => sql`(SELECT paused FROM ${tx.tables.tasks} WHERE name = ${task})`;

export const claimColumns = ({ server, claim }: Claimant, at: Sql | string) => ({
  server_id: idOf(server.id),
  claim,
  claimed_at: at,
  changed_at: at,
});

/** Locks the next due jobs of a task that has no limits. */
export async function selectNext(tx: Transaction, request: ClaimRequest): Promise<Selection> {
  const [[restrictions], jobs] = await Promise.all([
    tx.rows<Restrictions>(sql`SELECT ${restrictionsOf(tx.tables, request.task)}`),
    selectPending(tx, request, nextDue(tx, request, sql`${isPaused(tx, request.task)} = 0`)),
  ]);
  const held = heldBack(restrictions!, false);
  const [keyed, grouped] = [jobs.some((job) => job.key !== null), jobs.some((job) => job.group)];
  if (held || keyed || grouped) return { jobs: [], more: true, keyed, grouped, ...held };
  return { jobs, more: jobs.length === request.count, reached: jobs.at(-1) };
}

/** Claims the selected jobs that the server has room for. `written` adds their large payloads to the `results`. */
export function claimSelected(tx: Transaction, claimant: Claimant, requests: ClaimRequest[], selections: Selection[]) {
  const room = { bytes: claimant.bytes, probation: true };
  const results = selections.map(({ onClaimed, ...selection }, index) => {
    const result = choose(requests[index]!, selection, room);
    if (onClaimed) result.groups = onClaimed(result.jobs);
    return result;
  });
  const jobs = results.flatMap((result) => result.jobs);
  if (jobs.length === 0) return { results, written: Promise.resolve(results) };

  // By the last select every task's row is locked, so claims of a task get their times in the order that they were decided.
  const { claimedAt } = jobs.reduce((latest, job) => (job.claimedAt > latest.claimedAt ? job : latest));
  for (const job of jobs) [job.claim, job.claimedAt] = [claimant.claim, claimedAt];
  transition(tx, 'claim', jobs, claimColumns(claimant, claimedAt));
  const large = jobs.filter((job) => job.payload === null && job.bytes > 0);
  return { results, written: readPayloads(tx, large).then(() => results) };
}

/** Takes jobs in order while memory lasts, and one job for probation at most. A key's later jobs wait with its first. */
function choose(request: ClaimRequest, selection: ClaimResult, room: { bytes: number; probation: boolean }) {
  const result: ClaimResult = { ...selection, jobs: [] };
  const waitingKeys = new Set<string | null>();
  for (const job of selection.jobs) {
    if (job.bytes > SMALL_PAYLOAD && room.bytes <= 0) {
      return { ...result, more: true, reached: result.jobs.at(-1), needsMemory: true };
    }
    const mayStart = mustRunAlone(job) ? request.alone : !isSuspect(job) || room.probation;
    if (!mayStart || waitingKeys.has(job.key)) {
      if (job.key !== null) waitingKeys.add(job.key);
      result.needsEmptyServer ||= mustRunAlone(job);
      result.more = true;
      continue;
    }
    if (isSuspect(job)) room.probation = false;
    if (job.bytes > SMALL_PAYLOAD) room.bytes -= job.bytes;
    result.jobs.push(job);
  }
  return result;
}

async function readPayloads(tx: Transaction, jobs: ClaimedJob[]): Promise<void> {
  if (jobs.length === 0) return;
  const rows = await tx.rows<{ id: RowId; payload: string }>(sql`
    SELECT id, payload FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${idIn(jobs.map((job) => job.id))}`);
  const payloads = new Map(rows.map((row) => [row.id, row.payload]));
  for (const job of jobs) job.payload = payloads.get(job.id)!;
}
