import { isSuspect } from '../../model/outcome.ts';
import { allowance, withStarts, type Starts } from '../../model/rate-limit.ts';
import { takeTurns } from '../../model/turns.ts';
import { idIn } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { NOW, sql } from '../database/sql.ts';
import { readContenders, type Candidate } from './contenders.ts';
import { PICKED, type Answer, type Ask, type Gate, type Picked } from './pick.ts';

/** How long to leave a task alone, in milliseconds: another server is at its gate, or has its next jobs locked. */
const GATE_BUSY = 5;
const JOBS_LOCKED = 25;
/** The server that frees a slot takes the next job itself, so the others need only look now and then. */
const AT_LIMIT = 1000;

export interface GateRow {
  paused: number;
  starts: string | null;
}

/** Takes the task's row, which makes this the only server that counts and claims its jobs. It never waits. */
export async function enterGate(tx: Transaction, task: string): Promise<GateRow | undefined> {
  const [row] = await tx.rows<GateRow>(sql`
    SELECT paused, starts FROM ${tx.tables.tasks} WHERE name = ${task} FOR UPDATE SKIP LOCKED`);
  return row;
}

/** Locks the jobs that the task's limits let start, and sets aside those that must wait for their key. */
export async function admit(tx: Transaction, ask: Ask, gate: Gate, row: GateRow | undefined): Promise<Answer> {
  if (!row) return { jobs: [], more: true, keyed: true, blockedFor: GATE_BUSY };
  if (row.paused) return { jobs: [], more: false, keyed: true };
  const { candidates, unsure, running, now, more, sweptTo } = await readContenders(tx, ask, gate);
  const { next, waiting } = takeTurns(candidates, running);

  const starts = JSON.parse(row.starts ?? '[]') as Starts;
  const rate = gate.rateLimit ? allowance(starts, gate.rateLimit, now) : { room: Infinity, wait: 0 };
  const slots = (gate.concurrency ?? Infinity) - [...running.values()].reduce((sum, count) => sum + count, 0);
  const room = Math.max(0, Math.min(ask.limit, slots, rate.room));
  const first = next.filter((job) => !unsure(job)).slice(0, room);
  const suspect = ask.suspects === 'report' && first.some(isSuspect);
  const chosen = suspect ? [] : first;

  const toHold = waiting.filter((job) => !job.held);
  const taken = new Set(chosen);
  const toRelease = next.filter((job) => job.held && !taken.has(job));
  const [jobs] = await Promise.all([lockChosen(tx, chosen), setHeld(tx, toHold, true), setHeld(tx, toRelease, false)]);
  if (gate.rateLimit && jobs.length) {
    const updated = JSON.stringify(withStarts(starts, gate.rateLimit, now, jobs.length));
    tx.later(sql`UPDATE ${tx.tables.tasks} SET starts = ${updated} WHERE name = ${ask.task}`);
  }

  const atLimit = next.length > room && jobs.length === room && (room === 0 || room === slots);
  const stuck = jobs.length === 0 && chosen.length > 0;
  return {
    jobs,
    more: more || next.length > jobs.length,
    suspect,
    keyed: candidates.some((job) => job.key !== null),
    held: toHold.length > 0,
    blockedFor: atLimit ? rate.wait || AT_LIMIT : stuck ? JOBS_LOCKED : undefined,
    sweptTo,
  };
}

const stillDue = (jobs: Candidate[]) =>
  sql`${idIn(jobs.map((job) => job.id))} AND status = 'pending' AND run_at <= ${NOW}`;

/** A job that someone else has locked keeps its turn: the later ones of its key are left too. */
async function lockChosen(tx: Transaction, chosen: Candidate[]): Promise<Picked[]> {
  if (chosen.length === 0) return [];
  const rows = await tx.rows<Picked>(sql`
    SELECT ${PICKED} FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${stillDue(chosen)} FOR UPDATE SKIP LOCKED`);
  const locked = new Map(rows.map((row) => [row.id, row]));
  const blocked = new Set<string>();
  return chosen.flatMap(({ id, key }) => {
    const row = locked.get(id);
    if (key === null) return row ?? [];
    if (!row) blocked.add(key);
    return row && !blocked.has(key) ? { ...row, key } : [];
  });
}

async function setHeld(tx: Transaction, jobs: Candidate[], held: boolean): Promise<void> {
  if (jobs.length === 0) return;
  const rows = await tx.rows<Pick<Picked, 'id'>>(sql`
    SELECT id FROM ${tx.tables.jobs} FORCE INDEX (PRIMARY) WHERE ${stillDue(jobs)} FOR UPDATE SKIP LOCKED`);
  tx.later(
    sql`UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET held = ${held} WHERE ${idIn(rows.map((row) => row.id))}`,
  );
}
