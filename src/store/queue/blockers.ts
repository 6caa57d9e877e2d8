import { NO_GROUP, unpadded } from '../../model/group.ts';
import { tryJson } from '../../model/json.ts';
import { allowance, type RateLimit, type Starts } from '../../model/rate-limit.ts';
import type { JobStatus } from '../../model/status.ts';
import type { StoredTaskSettings, TaskSettings } from '../../model/task.ts';
import { idOf, type RowId } from '../database/ids.ts';
import type { Session } from '../database/session.ts';
import { NOW, sql } from '../database/sql.ts';
import { GroupGate, readGroups } from './group-limits.ts';
import { LOWEST_GROUP } from './group-scan.ts';
import { restrictionsOf, type Restrictions } from './holds.ts';
import { ownersOfKeys, workflowsOfKeys } from './ordered.ts';
import { startable } from './position.ts';

// For operators and `runUntilIdle`: what the claim would find in a job's way. Nothing here takes a lock.

export type Blocker =
  | { kind: 'taskHeld'; until: Date }
  | { kind: 'groupHeld'; group: string; until: Date }
  | { kind: 'groupPaused'; group: string }
  | { kind: 'groupConcurrency'; group: string; limit: number }
  | { kind: 'groupRateLimit'; group: string; limit: RateLimit; until: Date }
  | { kind: 'ordered'; key: string; jobId: string; status: JobStatus };

/** The holds, group limits and ordered key that keep a pending job from starting. */
export async function readBlockers(db: Session, id: RowId): Promise<Blocker[]> {
  const { jobs, tasks } = db.tables;
  const [job] = await db.rows<{ task: string; name: string; key: string | null; options: string | null }>(sql`
    SELECT task, COALESCE(\`group\`, '') AS name, IF(schedule IS NULL, concurrency_key, NULL) AS \`key\`,
      (SELECT options FROM ${tasks} WHERE ${tasks}.name = task) AS options
    FROM ${jobs} WHERE id = ${idOf(id)} AND status = 'pending'`);
  if (!job) return [];
  const { task, key } = job;
  const group = unpadded(job.name);
  const { perGroup, ordered } = tryJson<Partial<StoredTaskSettings>>(job.options) ?? {};
  const [[shared], settings, [owner]] = await Promise.all([
    db.rows<Restrictions & { now: Date; running: number }>(sql`
      SELECT ${NOW} AS now, ${restrictionsOf(db.tables, task)}, (SELECT COUNT(*) FROM ${jobs} FORCE INDEX (queue)
        WHERE status = 'running' AND task = ${task} AND COALESCE(\`group\`, '') = ${group}) AS running`),
    readGroups(db, task, [group]),
    ordered && key !== null
      ? db.rows<{ id: RowId; status: JobStatus }>(sql`
          SELECT id, status FROM (${ownersOfKeys(db.tables, task, [key], ordered)}) AS owners JOIN ${jobs} ON id = found`)
      : [],
  ]);
  const { heldFor, running } = shared!;
  const now = shared!.now.getTime();
  const limits = new GroupGate(settings, perGroup, { byGroup: new Map() }, now);
  const { paused, heldUntil, concurrency, rateLimit, starts } = limits.stateOf(group);
  const wait = rateLimit ? allowance(starts, rateLimit, now).wait : 0;

  const blockers: Blocker[] = [];
  if (heldFor) blockers.push({ kind: 'taskHeld', until: new Date(now + heldFor) });
  if (paused) blockers.push({ kind: 'groupPaused', group });
  if (heldUntil > now) blockers.push({ kind: 'groupHeld', group, until: new Date(heldUntil) });
  if (concurrency && running >= concurrency) blockers.push({ kind: 'groupConcurrency', group, limit: concurrency });
  if (wait) blockers.push({ kind: 'groupRateLimit', group, limit: rateLimit!, until: new Date(now + wait) });
  if (owner && String(owner.id) !== String(id)) {
    blockers.push({ kind: 'ordered', key: key!, jobId: String(owner.id), status: owner.status });
  }
  return blockers;
}

const GROUPS_PER_READ = 500;

/**
 * Finds a due job of the task that holds, paused groups and rate limits will let start within `horizon` milliseconds.
 * Returns how long that one has to wait, or Infinity if there is none. It reads groups by the group_line index.
 */
export async function readWaitToStart(
  db: Session,
  task: string,
  { rateLimit, perGroup }: Pick<TaskSettings, 'rateLimit' | 'perGroup'>,
  horizon: number,
): Promise<number> {
  const { jobs, tasks } = db.tables;
  const [row] = await db.rows<Restrictions & { now: Date; starts: string | null }>(sql`
    SELECT ${NOW} AS now, starts, ${restrictionsOf(db.tables, task)} FROM ${tasks} WHERE name = ${task}`);
  if (!row) return 0;
  const now = row.now.getTime();
  const starts = JSON.parse(row.starts ?? '[]') as Starts;
  const ofTask = Math.max(row.heldFor ?? 0, rateLimit ? allowance(starts, rateLimit, now).wait : 0);
  if (ofTask > horizon) return Infinity;

  async function leastWaitOf(names: string[]): Promise<number> {
    const gate = new GroupGate(await readGroups(db, task, names), perGroup, { byGroup: new Map() }, now);
    return Math.max(ofTask, Math.min(...names.map((name) => gate.waitOf(unpadded(name)))));
  }
  const line = sql`${jobs} FORCE INDEX (group_line) WHERE task = ${task}`;
  for (let from = sql`>= ${LOWEST_GROUP}`; ;) {
    const page = await db.rows<{ name: string }>(sql`
      SELECT DISTINCT due_group AS name FROM ${line} AND due_group ${from} ORDER BY due_group LIMIT ${GROUPS_PER_READ}`);
    const wait = await leastWaitOf(page.map(({ name }) => name));
    if (wait <= horizon) return wait;
    if (page.length < GROUPS_PER_READ) break;
    from = sql`> ${page.at(-1)!.name}`;
  }

  // That index does not tell which jobs without a group are due, only whether there are any at all.
  const wait = await leastWaitOf([NO_GROUP]);
  if (wait > horizon) return Infinity;
  const [ungrouped] = await db.rows(sql`
    SELECT 1 FROM ${jobs} FORCE INDEX (queue) WHERE status = 'pending' AND task = ${task} AND ${startable()} AND \`group\` IS NULL
      AND (SELECT 1 FROM ${line} AND due_group IS NULL AND due_lane IS NULL LIMIT 1) IS NOT NULL LIMIT 1`);
  return ungrouped ? wait : Infinity;
}

/** The workflow that keeps a schedule's key while it waits, if there is one. */
export async function readWorkflowOfKey(db: Session, task: string, key: string): Promise<string | undefined> {
  const [first] = await db.rows<{ id: RowId }>(sql`SELECT id ${workflowsOfKeys(db.tables, task, [key])} LIMIT 1`);
  return first && String(first.id);
}

export interface BlockedKey {
  task: string;
  key: string;
  jobId: string;
  since: Date;
}

/** The failed jobs that block an ordered key, oldest first within each task. */
export function readBlockedKeys(db: Session, limit: number): Promise<BlockedKey[]> {
  return db.rows(sql`
    SELECT task, concurrency_key AS \`key\`, CAST(id AS CHAR) AS jobId, changed_at AS since
    FROM ${db.tables.tasks} STRAIGHT_JOIN ${db.tables.jobs} FORCE INDEX (queue) ON status = 'failed' AND task = name
    WHERE failure_blocks_key AND concurrency_key IS NOT NULL AND schedule IS NULL LIMIT ${limit}`);
}
