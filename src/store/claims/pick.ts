import { CRASHES_BEFORE_ALONE, isSuspect } from '../../model/outcome.ts';
import type { TaskSettings } from '../../model/task.ts';
import type { Transaction } from '../database/session.ts';
import { EMPTY, sql, type Sql } from '../database/sql.ts';
import { AT, startable, type Position } from './position.ts';

/** A server's wish for up to `limit` jobs of one task. */
export interface Ask {
  task: string;
  limit: number;
  from?: Position;
  /** What to do with jobs that must run alone: leave and report them, take them, or not even see them. */
  suspects: 'report' | 'take' | 'ignore';
  /** Present if the task has limits, or its jobs have keys. */
  gate?: Gate;
}

export interface Gate extends Pick<TaskSettings, 'concurrency' | 'concurrencyPerKey' | 'rateLimit'> {
  /** How many due jobs to consider. */
  window: number;
  /** Keys that were just given up here. */
  freed: string[];
  /** Also look for held jobs whose key is free, from this lane on. */
  sweepFrom?: number;
}

/** A locked job that is about to be claimed. */
export interface Picked extends Position {
  payload: string | null;
  attempt: number;
  failures: number;
  crashes: number;
  schedule: string | null;
  period: Date | null;
  /** Its key, unless that is known to be free. */
  key: string | null;
}

export interface Answer {
  jobs: Picked[];
  /** Whether asking again at once might get more. */
  more: boolean;
  reached?: Position;
  /** A job that must run alone was left behind. */
  suspect?: boolean;
  /** Keys are in use, so the next ask needs a gate. */
  keyed?: boolean;
  /** Jobs were set aside for their keys. */
  held?: boolean;
  /** Asking is of no use for this many milliseconds, unless a job of the task ends here. */
  blockedFor?: number;
  sweptTo?: number;
}

export const PICKED = sql`
  id, lane, ${AT} AS at, payload, attempt, failures, crashes, schedule, period, IF(unopposed, NULL, concurrency_key) AS \`key\``;

export const visibleTo = ({ suspects }: Ask): Sql =>
  suspects === 'ignore' ? sql`AND crashes < ${CRASHES_BEFORE_ALONE}` : EMPTY;

/** Locks the next due jobs of a task that has no limits, by the queue index. The pause is read once, before the scan. */
export async function pick(tx: Transaction, ask: Ask): Promise<Answer> {
  const rows = await tx.rows<Picked>(sql`
    SELECT ${PICKED} FROM ${tx.tables.jobs} FORCE INDEX (queue)
    WHERE status = 'pending' AND task = ${ask.task} AND ${startable(ask.from)} ${visibleTo(ask)}
      AND (SELECT paused FROM ${tx.tables.tasks} WHERE name = ${ask.task}) = 0
    ORDER BY lane, lane_at, id LIMIT ${ask.limit} FOR UPDATE SKIP LOCKED`);
  if (rows.some((row) => row.key !== null)) return { jobs: [], more: true, keyed: true };
  const suspect = ask.suspects === 'report' && rows.some(isSuspect);
  const jobs = suspect ? rows.filter((row) => !isSuspect(row)) : rows;
  return { jobs, more: rows.length === ask.limit, reached: rows.at(-1), suspect };
}
