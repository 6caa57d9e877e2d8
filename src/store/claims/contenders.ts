import { FIRST_HELD_LANE, heldLaneOf, PERIOD_LANE } from '../../model/lane.ts';
import type { Contender } from '../../model/turns.ts';
import { readNow } from '../clock.ts';
import type { Transaction } from '../database/session.ts';
import { sql, type Sql } from '../database/sql.ts';
import { visibleTo, type Ask, type Gate } from './pick.ts';
import { AT, isBefore, startable } from './position.ts';

const SWEEP_ROWS = 200;

export interface Candidate extends Contender {
  held: number;
  crashes: number;
}

/** Reads, without locks, who is in line for a task and who is running. The caller holds the task's gate. */
export async function readContenders(tx: Transaction, ask: Ask, gate: Gate) {
  const { jobs } = tx.tables;
  const pending = sql`${jobs} FORCE INDEX (queue) WHERE status = 'pending' AND task = ${ask.task}`;
  const firstOf = async (where: Sql, count: number): Promise<Candidate[]> => {
    const rows = await tx.rows<Omit<Candidate, 'limit'>>(sql`
      SELECT id, IF(schedule IS NULL, -priority, ${PERIOD_LANE}) AS lane, ${AT} AS at, concurrency_key AS \`key\`, held, crashes
      FROM ${pending} AND ${where} ${visibleTo(ask)} ORDER BY ${jobs}.lane, lane_at, id LIMIT ${count}`);
    return rows.map((row) => ({ ...row, limit: row.lane === PERIOD_LANE ? 1 : gate.concurrencyPerKey }));
  };

  // In this order. An unopposed period can be claimed past the gate, and one of the two reads must see it.
  const [due, counts, swept, now] = await Promise.all([
    firstOf(startable(), gate.window),
    tx.rows<{ key: string | null }>(sql`
      SELECT concurrency_key AS \`key\` FROM ${jobs} FORCE INDEX (queue) WHERE status = 'running' AND task = ${ask.task}`),
    tx.rows<{ lane: number; key: string }>(sql`
      SELECT lane, concurrency_key AS \`key\` FROM ${pending} AND lane >= ${gate.sweepFrom ?? FIRST_HELD_LANE}
      ORDER BY lane LIMIT ${gate.sweepFrom === undefined ? 1 : SWEEP_ROWS}`),
    readNow(tx),
  ]);
  const running = new Map<string | null, number>();
  for (const { key } of counts) running.set(key, (running.get(key) ?? 0) + 1);

  const anyHeld = swept.length > 0 || (gate.sweepFrom ?? 0) > FIRST_HELD_LANE;
  const keys = anyHeld
    ? new Set([...gate.freed, ...swept.map((job) => job.key), ...due.flatMap((job) => job.key ?? [])])
    : [];
  const reads = [...keys].flatMap((key) => {
    const room = Math.min(gate.concurrencyPerKey - (running.get(key) ?? 0), gate.window);
    return room > 0 ? firstOf(sql`${jobs}.lane = ${heldLaneOf(key)} AND concurrency_key = ${key}`, room) : [];
  });
  const [heads, dueAgain] = await Promise.all([
    Promise.all(reads),
    reads.length ? firstOf(startable(), gate.window) : due,
  ]);
  const sweptTo = swept.length === SWEEP_ROWS ? swept.at(-1)!.lane + 1 : FIRST_HELD_LANE;
  return {
    candidates: [...due, ...heads.flat()],
    unsure: mayBeBehindUnseen(due, dueAgain, gate.window),
    running,
    now,
    more: due.length === gate.window || dueAgain.length > due.length,
    sweptTo: gate.sweepFrom === undefined ? undefined : sweptTo,
  };
}

/**
 * A held job may have an elder of its key that is not held, and that the first read missed: one that committed since,
 * or one beyond the window. Such a key starts nothing yet. Its held job is released, to come up again in its turn.
 */
function mayBeBehindUnseen(due: Candidate[], dueAgain: Candidate[], window: number): (job: Candidate) => boolean {
  const seen = new Set(due.map((job) => job.id));
  const newKeys = new Set(dueAgain.flatMap((job) => (seen.has(job.id) ? [] : (job.key ?? []))));
  const horizon = dueAgain.length === window ? dueAgain.at(-1) : undefined;
  return (job) => newKeys.has(job.key!) || (job.held === 1 && horizon !== undefined && isBefore(horizon, job));
}
