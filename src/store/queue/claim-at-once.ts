import { CRASHES_FOR_PROBATION } from '../../model/crashes.ts';
import { NO_GROUP } from '../../model/group.ts';
import { idNotIn, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { EMPTY, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { transitionStatement } from '../jobs/transitions.ts';
import { readStepsOfClaimed } from '../workflows/steps.ts';
import { failIf } from './assertion.ts';
import { AT_LIMIT, claimColumns, nextDue, type Claimant, type ClaimRequest, type ClaimResult } from './claim.ts';
import { gatherPending, KEY } from './claimed-job.ts';
import type { Completion } from './complete.ts';
import { headsOfGroups, reportFreeGroups } from './group-limits.ts';
import { isFreeToClaim } from './holds.ts';
import { hasHeldJobs } from './keyed-line.ts';
import { HOLDS_TASK, lockTaskRow, runningOf, TASK_LOCKED, type Limits } from './limits.ts';
import { waitsForKey } from './ordered.ts';

// A claim that sends its select and its flip together, with no wait for a result in between. The select gathers the ids
// of its rows in a variable. It asserts that none of them needs a decision: if one does, the transaction is rolled
// back, and `claim.ts` or `limits.ts` reads the jobs first.

/** Above this many jobs a second round trip costs little, and lets the next claim start past this one's jobs. */
const LARGEST_CLAIM = 100;

export const CLAIMED_AT = raw('@tickrow_now');
const IDS = raw('@tickrow_ids');
const NO_IDS = 'NULL';
const ROOM = raw('@tickrow_room');

export function canClaimAtOnce({ count, selectFirst, limits }: ClaimRequest): boolean {
  if (selectFirst || count > LARGEST_CLAIM) return false;
  const { rateLimit, perGroup, keys, groups } = limits ?? {};
  if (rateLimit || perGroup || keys?.sweepFrom !== undefined) return false;
  return !groups || (groups.free && !groups.scan && !keys && groups.turns.length > 0);
}

/** `ending` are jobs whose success this transaction has yet to write, and which count as done. */
export async function claimAtOnce(
  tx: Transaction,
  claimant: Claimant,
  requests: ClaimRequest[],
  ending: Completion[] = [],
): Promise<ClaimResult[]> {
  if (requests.length === 0) return [];
  tx.assign(sql`${CLAIMED_AT} = CONCAT(${NOW}), ${IDS} = ${NO_IDS}`);
  const endingOf = ({ task }: ClaimRequest) => ending.flatMap((each) => (each.task === task ? each.job.id : []));
  const results = requests.map((request) => gatherNext(tx, claimant, request, endingOf(request)));
  flipGathered(tx, claimant);
  if (!requests.some((request) => request.replays)) return Promise.all(results);

  const reading = readStepsOfClaimed(tx, sql`CONCAT('[0', SUBSTRING(${IDS}, LENGTH(${NO_IDS}) + 1), ']')`);
  const [claimed, steps] = await Promise.all([Promise.all(results), reading]);
  for (const { jobs } of claimed) for (const job of jobs) if (job.hasSteps) job.steps = steps.get(job.id);
  return claimed;
}

async function gatherNext(
  tx: Transaction,
  claimant: Claimant,
  request: ClaimRequest,
  ending: RowId[],
): Promise<ClaimResult> {
  const { task } = request;
  const limits: Partial<Limits> = request.limits ?? {};
  const { keys, groups } = limits;
  const concurrency = limits.concurrency ?? Infinity;
  const most = groups ? groups.turns.length : Math.min(request.count, concurrency);
  // Jobs that only take the places of those that end add nothing to the count, so they need neither it nor its lock.
  const counts = concurrency < Infinity && ending.length < most;
  // One more than can ever start tells that the task is at its limit.
  const count = Math.min(request.count, concurrency + Number(counts));

  // Asserted here, since the select might not evaluate it if no job is due.
  const noneHeld = keys && failIf(hasHeldJobs(tx.tables, task));
  const locking = counts || keys ? lockTaskRow(tx, task, noneHeld) : undefined;
  if (counts) {
    const running = sql`${runningOf(tx.tables, task)} AND ${idNotIn(ending)}`;
    tx.later(sql`SELECT ${concurrency} - COUNT(*) INTO ${ROOM} FROM ${running}`);
  }

  // A hold on the whole task is stored under NO_GROUP.
  const isFree = isFreeToClaim(tx.tables, task, [...new Set([NO_GROUP, ...(groups?.turns ?? [])])]);
  const holdsTask = locking ? HOLDS_TASK : raw('TRUE');
  const from = groups
    ? headsOfGroups(tx, request, { each: holdsTask, once: isFree })
    : nextDue(tx, { ...request, count }, sql`${holdsTask} AND ${isFree}`);
  const gather = sql`LENGTH(${IDS} := CONCAT(${IDS}, ',', ${failIf(needsDecision(tx, request, ending), raw('id'))}))`;
  const gathering = gatherPending(tx, request, from, {
    claimedAt: CLAIMED_AT,
    gather: counts ? sql`IF((${ROOM} := ${ROOM} - 1) < 0, 0, ${gather})` : gather,
  });

  const [locked = true, { jobs, selected }] = await Promise.all([locking, gathering]);
  if (!locked) return { jobs, more: true, keyed: keys && true, untouched: true, blockedFor: TASK_LOCKED };
  for (const job of jobs) job.claim = claimant.claim;
  const atLimit = jobs.length < selected || jobs.length === concurrency;
  const blockedFor = atLimit ? AT_LIMIT : undefined;
  if (groups) return { jobs, more: false, blockedFor, groups: reportFreeGroups(request, jobs, atLimit) };
  const keyed = jobs.some((job) => job.key !== null) || (keys && atLimit);
  return { jobs, more: atLimit || selected === count, blockedFor, keyed, reached: jobs.at(-1) };
}

function needsDecision({ tables }: Transaction, { task, inlineBytes, limits }: ClaimRequest, ending: RowId[]): Sql {
  const forKey = limits?.keys ? sql`AND ${waitsForKey(tables, task, limits.ordered, ending)}` : EMPTY;
  const forGroup = limits?.groups ? EMPTY : sql`OR \`group\` <> ${NO_GROUP}`;
  return sql`${KEY} IS NOT NULL ${forKey} ${forGroup} OR crashes >= ${CRASHES_FOR_PROBATION} OR LENGTH(payload) > ${inlineBytes}`;
}

/** An UPDATE by the select's conditions would wait for the rows that the select passed over, so it is made from the ids. */
function flipGathered(tx: Transaction, claimant: Claimant): void {
  const target = sql`${tx.tables.jobs} FORCE INDEX (PRIMARY)`;
  const update = transitionStatement('claim', target, sql`id IN (${IDS})`, claimColumns(claimant, CLAIMED_AT));
  const [before, after] = update.text.split(IDS.text);
  const text = sql`CONCAT(${before}, ${IDS}, ${after})`;
  if (tx.facts.mariadb) return tx.later(sql`EXECUTE IMMEDIATE /* tickrow:claim */ ${text}`);
  tx.assign(sql`@tickrow_claim = ${text}`);
  tx.later(sql`PREPARE tickrow_claim FROM @tickrow_claim`);
  tx.later(sql`EXECUTE /* tickrow:claim */ tickrow_claim`);
}
