import { MINUTE } from '../../model/duration.ts';
import { unpadded } from '../../model/group.ts';
import { FIRST_HELD_LANE, heldLaneOf, PARKED_LANE, PERIOD_LANE } from '../../model/lane.ts';
import { PERIOD_KEY_PREFIX } from '../../model/schedule.ts';
import type { TaskSettings } from '../../model/task.ts';
import { takeTurns, type Contender } from '../../model/turns.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { collated, EMPTY, join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';
import type { ClaimRequest } from './claim.ts';
import { selectPending, UNPADDED_KEY, type ClaimedJob } from './claimed-job.ts';
import { GroupGate, headsOfGroups, readGroups } from './group-limits.ts';
import type { Line, Running, Waiter } from './limits.ts';
import { firstOfKey, frontsOfKeys, workflowsOfKeys } from './ordered.ts';
import { AT, isBefore, startable } from './position.ts';

// The line of a task whose jobs have keys. A job that must wait for its key is `held`: it moves to a lane of that key's
// own, where no scan meets it. It comes back when the key is freed, or when a sweep finds the key free.

/** What the server knows about a task's keys. */
export interface KeyRequest {
  /** How many due jobs to consider. */
  window: number;
  /** Keys that were just given up here. */
  freed: string[];
  /** Also look for held jobs whose key is free, from this lane on. */
  sweepFrom?: number;
}

const SWEEP_ROWS = 200;
/** A group that must wait for longer than this gives up its jobs' turns for their keys. Any sooner would rewrite them often. */
const LONG_WAIT = MINUTE;

/** A key's lane is a hash of its bytes, so trailing spaces would put the job in another. */
const HOLD = sql`held = 1, concurrency_key = ${UNPADDED_KEY}`;

type RunningKeys = Pick<Running, 'byKey'>;

interface Candidate extends Contender {
  group: string;
  held: number;
  crashes: number;
}

/** A held job that a sweep has met. */
interface Swept {
  id: RowId;
  lane: number;
  key: string;
  group: string;
  now: Date;
  covered: number | null;
}

/** Reads, without locks, which jobs are due and some of the keys that have held jobs. The rest needs the running counts. */
export async function readKeyedLine(tx: Transaction, request: ClaimRequest, keys: KeyRequest) {
  const { ordered, groups, concurrencyPerKey } = request.limits!;
  const [due, { met, swept, padded, anyHeld, sweptTo }] = await Promise.all([
    readDue(tx, request, keys),
    sweep(tx, request.task, keys.sweepFrom),
  ]);

  return async (running: RunningKeys): Promise<Line<Candidate>> => {
    const wanted = new Set([...keys.freed, ...swept, ...due.flatMap((job) => job.key ?? [])]);
    const free = [...wanted].filter((key) => (running.byKey.get(key) ?? 0) < concurrencyPerKey);
    const inOrder = new Set(ordered ? free.filter((key) => !key.startsWith(PERIOD_KEY_PREFIX)) : []);
    const byAge = anyHeld ? free.filter((key) => !inOrder.has(key)) : [];
    const ofSchedules = free.filter((key) => key.startsWith(PERIOD_KEY_PREFIX));
    const [fronts, workflows, oldest, dueAgain, stopped] = await Promise.all([
      inOrder.size ? readCandidates(tx, request, frontsOfKeys(tx.tables, request.task, [...inOrder], ordered!)) : [],
      ofSchedules.length ? readCandidates(tx, request, workflowsOfKeys(tx.tables, request.task, ofSchedules)) : [],
      byAge.length ? readCandidates(tx, request, oldestHeld(tx, request, byAge, running)) : [],
      byAge.length && !groups ? readDue(tx, request, keys) : due,
      groups && !ordered && met.length ? ofStoppedGroups(tx, request, met) : [],
    ]);

    // A schedule's workflow keeps its turn while it is suspended, as an ordered job does.
    const owners = [...fronts, ...workflows.filter(({ key }) => !inOrder.has(key!) && inOrder.add(key!))];
    const atFront = new Set(owners.map((job) => job.id));
    const isBehind = (job: Candidate) => inOrder.has(job.key!) && !atFront.has(job.id);
    const candidates = [
      ...due.filter((job) => !isBehind(job)),
      ...owners.filter((job) => job.held),
      ...oldest.filter((job) => !inOrder.has(job.key!)),
    ];
    const { next, waiting } = takeTurns(candidates, running.byKey);
    const toHold = [...due.filter(isBehind), ...waiting.filter((job) => !job.held)];
    // A job that is passed over for its crashes keeps its turn for its key.
    const allowed = next.filter((job) => job.crashes < (request.crashLimit ?? Infinity));
    const unsure = mayBeBehindUnseen(due, dueAgain, keys.window);
    // Among groups, a held job first goes back to its group's line, or a busy key would keep the slot for good.
    const mayStart = (job: Candidate) => (groups ? !job.held : atFront.has(job.id) || !unsure(job));

    return {
      next: allowed.filter(mayStart),
      read: due,
      more: due.length === keys.window || dueAgain.length > due.length || allowed.length < next.length,
      async take(chosen, gate) {
        const taken = new Set(chosen);
        const released = next.filter((job) => job.held && !taken.has(job));
        const setAside = gate && !ordered ? toHold.filter((job) => !isStopped(gate, job)) : toHold;
        const adopt = groups ? raw("`group` = COALESCE(`group`, ''),") : EMPTY;
        const [jobs, returned] = await Promise.all([
          lockChosen(tx, request, chosen),
          updateUnlocked(tx, stopped, sql`${adopt} held = 0`),
          updateUnlocked(tx, [...setAside, ...padded], HOLD),
          updateUnlocked(tx, released, sql`${adopt} held = 0`),
        ]);
        return {
          jobs,
          released,
          // The sweep has yet to see the jobs that were behind those.
          sweptTo: returned ? Math.min(...stopped.map((job) => job.lane)) : sweptTo,
          keyed: due.some((job) => job.key !== null) || candidates.length > due.length,
          passedOver: toHold.length > 0 || allowed.length < next.length,
          stuck: jobs.length === 0 && (chosen.length > 0 || (allowed.length < next.length && toHold.length === 0)),
        };
      },
    };
  };
}

/**
 * One step of a sweep that starts nothing: it puts back in the queue the held jobs whose turn it is. The claim judges
 * them again, so it needs no lock on the task. Returns the lane to go on from, which after the last is the first.
 */
export async function releaseFreeKeys(
  tx: Transaction,
  task: string,
  { ordered, concurrencyPerKey, perGroup }: Pick<TaskSettings, 'ordered' | 'concurrencyPerKey' | 'perGroup'>,
  sweepFrom: number,
): Promise<number> {
  // With no group's turn, it reads no due job and so sets none aside.
  const limits = { ordered, concurrencyPerKey, perGroup, groups: { turns: [], free: false, inRange: false } };
  const keys = { window: 1, freed: [], sweepFrom };
  const [lineGiven, running] = await Promise.all([
    readKeyedLine(tx, { task, count: 0, inlineBytes: 0, limits: { ...limits, keys } }, keys),
    tx.rows<{ key: string | null; count: number }>(sql`
      SELECT ${UNPADDED_KEY} AS \`key\`, COUNT(*) AS count FROM ${tx.tables.jobs} FORCE INDEX (queue)
      WHERE status = 'running' AND task = ${task} GROUP BY concurrency_key`),
  ]);
  const line = await lineGiven({ byKey: new Map(running.map(({ key, count }) => [key, count])) });
  return (await line.take([])).sweptTo!;
}

async function readCandidates(tx: Transaction, request: ClaimRequest, from: Sql): Promise<Candidate[]> {
  const rows = await tx.rows<Candidate>(sql`
    SELECT id, IF(schedule IS NULL, -priority, ${PERIOD_LANE}) AS lane, ${AT} AS at, ${UNPADDED_KEY} AS \`key\`,
      COALESCE(\`group\`, '') AS \`group\`, held, crashes ${from}`);
  for (const row of rows) row.limit = row.lane === PERIOD_LANE ? 1 : request.limits!.concurrencyPerKey;
  return rows;
}

const pendingOf = (tx: Transaction, task: string) =>
  sql`${tx.tables.jobs} FORCE INDEX (queue) WHERE status = 'pending' AND task = ${collated(task)}`;

export const hasHeldJobs = ({ jobs }: Tables, task: string): Sql =>
  sql`(SELECT MAX(lane) FROM ${jobs} FORCE INDEX (queue) WHERE status = 'pending' AND task = ${task}) >= ${FIRST_HELD_LANE}`;

async function readDue(tx: Transaction, request: ClaimRequest, { window }: KeyRequest): Promise<Candidate[]> {
  const { groups } = request.limits!;
  if (groups) return groups.turns.length ? readCandidates(tx, request, headsOfGroups(tx, request)) : [];
  const from = sql`FROM ${pendingOf(tx, request.task)} AND ${startable()} ORDER BY ${tx.tables.jobs}.lane, lane_at, id LIMIT ${window}`;
  return readCandidates(tx, request, from);
}

/** The keys of the next held jobs, but not those whose first job will come up by itself and then free them. */
async function sweep(tx: Transaction, task: string, from: number | undefined) {
  const comesUp = sql`status = 'pending' AND lane < ${PARKED_LANE} AND \`group\` <=> held_group`;
  const rows = await tx.rows<Swept>(sql`
    SELECT held_id AS id, held_lane AS lane, held_key AS \`key\`, COALESCE(held_group, '') AS \`group\`, ${NOW} AS now,
      ${from === undefined ? 1 : firstOfKey(tx.tables, task, raw('held_key'), comesUp)} AS covered
    FROM (
      SELECT id AS held_id, lane AS held_lane, concurrency_key AS held_key, \`group\` AS held_group FROM ${pendingOf(tx, task)}
        AND lane >= ${from ?? FIRST_HELD_LANE} ORDER BY lane LIMIT ${from === undefined ? 1 : SWEEP_ROWS}) AS swept`);
  const end = rows.length === SWEEP_ROWS ? Math.max(...rows.map((row) => row.lane)) + 1 : FIRST_HELD_LANE;
  return {
    met: from === undefined ? [] : rows.filter((row) => !row.key.startsWith(PERIOD_KEY_PREFIX)),
    swept: rows.flatMap((row) => (row.covered ? [] : unpadded(row.key))),
    padded: rows.filter((row) => row.key.endsWith(' ')),
    anyHeld: rows.length > 0 || (from ?? 0) > FIRST_HELD_LANE,
    sweptTo: from === undefined ? undefined : end,
  };
}

/** The held jobs whose group can start none for a long time. They belong in its line, where they keep no other group from the key. */
async function ofStoppedGroups(tx: Transaction, { task, limits }: ClaimRequest, held: Swept[]): Promise<Swept[]> {
  const names = held.map((job) => job.group);
  const settings = await readGroups(tx, task, names);
  const gate = new GroupGate(settings, limits!.perGroup, { byGroup: new Map() }, held[0]!.now.getTime());
  return held.filter((job) => isStopped(gate, job));
}

const isStopped = (gate: GroupGate, { group }: Waiter) => gate.waitOf(unpadded(group)) > LONG_WAIT;

/** The first held jobs of each key, as many as it has room for. */
function oldestHeld(tx: Transaction, { task, limits }: ClaimRequest, keys: string[], running: RunningKeys): Sql {
  const first = (lane: Sql | number, key: Sql | string, count: number) => sql`(
    SELECT id AS found FROM ${pendingOf(tx, task)} AND lane = ${lane} AND concurrency_key = ${key}
    ORDER BY status, task, lane, lane_at, id LIMIT ${count})`;
  const roomOf = (key: string) =>
    Math.min(limits!.concurrencyPerKey - (running.byKey.get(key) ?? 0), limits!.keys!.window);
  // A subquery that runs for each key costs far less than one that is planned for each.
  const [single, several] = [keys.filter((key) => roomOf(key) === 1), keys.filter((key) => roomOf(key) > 1)];
  const wanted = single.map((key) => sql`SELECT ${heldLaneOf(key)} AS key_lane, ${key} AS key_name`);
  const parts = several.map((key) => first(heldLaneOf(key), key, roomOf(key)));
  if (single.length) {
    parts.push(
      sql`(SELECT ${first(raw('key_lane'), raw('key_name'), 1)} AS found FROM (${join(wanted, ' UNION ALL ')}) AS wanted LIMIT ${single.length})`,
    );
  }
  return sql`FROM (${join(parts, ' UNION ALL ')}) AS oldest STRAIGHT_JOIN ${tx.tables.jobs} FORCE INDEX (PRIMARY) ON id = found`;
}

/**
 * A held job may have an older job of its key that is not held, and that the first read missed: one that committed
 * since, or one beyond the window. Such a key starts nothing yet. Its held job is released, to come up again in its turn.
 */
function mayBeBehindUnseen(due: Candidate[], dueAgain: Candidate[], window: number): (job: Candidate) => boolean {
  const seen = new Set(due.map((job) => job.id));
  const newKeys = new Set(dueAgain.flatMap((job) => (seen.has(job.id) ? [] : (job.key ?? []))));
  const horizon = dueAgain.length === window ? dueAgain.at(-1) : undefined;
  return (job) => newKeys.has(job.key!) || (job.held === 1 && horizon !== undefined && isBefore(horizon, job));
}

/** A job that was due when it was last written stays due, even if the database's clock has been put back since. */
const lockIfStillDue = (tx: Transaction, jobs: { id: RowId }[]) => sql`
  FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY)
  WHERE ${idIn(jobs.map((job) => job.id))} AND status = 'pending' AND run_at <= GREATEST(changed_at, ${NOW})
  FOR UPDATE SKIP LOCKED`;

/** A job that someone else has locked keeps its turn: the later ones of its key are left too. */
async function lockChosen(tx: Transaction, request: ClaimRequest, chosen: Candidate[]): Promise<ClaimedJob[]> {
  if (chosen.length === 0) return [];
  const rows = await selectPending(tx, request, lockIfStillDue(tx, chosen));
  const locked = new Map(rows.map((row) => [row.id, row]));
  const blocked = new Set<string>();
  return chosen.flatMap(({ id, key }) => {
    const row = locked.get(id);
    if (key === null) return row ?? [];
    if (!row) blocked.add(key);
    return row && !blocked.has(key) ? Object.assign(row, { key }) : [];
  });
}

/** Returns how many it changed. */
async function updateUnlocked(tx: Transaction, jobs: { id: RowId }[], assignments: Sql): Promise<number> {
  if (jobs.length === 0) return 0;
  const rows = await tx.rows<{ id: RowId }>(sql`SELECT id ${lockIfStillDue(tx, jobs)}`);
  tx.later(
    sql`UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET ${assignments} WHERE ${idIn(rows.map((row) => row.id))}`,
  );
  return rows.length;
}
