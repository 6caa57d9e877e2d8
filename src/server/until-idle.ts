// `runUntilIdle`: a server that stops by itself when there is nothing left for it to do.
import { z } from 'zod';
import { SILENT_AFTER } from '../admin/cluster/servers.ts';
import type { Dispatcher } from '../engine/dispatcher.ts';
import { MINUTE, positiveDuration, SECOND, type Duration } from '../model/duration.ts';
import { FIRST_HELD_LANE } from '../model/lane.ts';
import type { Events } from '../runtime/events.ts';
import type { Context } from '../store/context.ts';
import type { RowId } from '../store/database/ids.ts';
import type { Session } from '../store/database/session.ts';
import { readWaitToStart } from '../store/queue/blockers.ts';
import { releaseFreeKeys } from '../store/queue/keyed-line.ts';
import { readHeads } from '../store/queue/poll.ts';
import { absentServers, runningOn } from '../store/queue/running.ts';
import { readServers } from '../store/servers/roster.ts';
import { DEFAULT_GRACE, LONGEST_AFTER_GRACE, type Straggler } from './shutdown.ts';

export interface UntilIdleOptions {
  /** It resolves within this, the stop included. By default it takes as long as the work does. */
  timeout?: Duration;
}

const OUTCOMES = ['done', 'failed', 'retrying', 'snoozed', 'suspended', 'handedBack', 'cancelled', 'reaped'] as const;
type Counts = Record<(typeof OUTCOMES)[number], number>;

/** How many attempts ended in each way, as the events of the same names tell. */
export interface RanUntilIdle extends Counts {
  /** False if the timeout or a call of `stop` came first, so that due work may be left. */
  idle: boolean;
  stragglers: Straggler[];
}

export const untilIdleOptions = z.strictObject({ timeout: positiveDuration.default(Infinity) });

/** A job that a rate limit or a hold keeps back for longer than this is left to a later run. */
const LONGEST_WAIT = MINUTE;
const RECHECK = { ownWork: 50, limitedWork: SECOND, silentServer: SECOND };

/** Splits a timeout into the time for claiming and the handlers' grace. The rest is for the end of the stop. */
export function budgetOf(timeout: number) {
  const usable = timeout - Math.min(LONGEST_AFTER_GRACE, timeout / 3);
  const grace = Math.min(DEFAULT_GRACE, usable / 4);
  return { work: timeout === Infinity ? Infinity : usable - grace, grace };
}

export function countOutcomes(events: Events) {
  const counts = Object.fromEntries(OUTCOMES.map((name) => [name, 0])) as Counts;
  const removers = OUTCOMES.map((name) => events.on(name, () => void counts[name]++));
  return { counts, stopCounting: () => removers.forEach((remove) => remove()) };
}

/** Whether a server that has stopped sending heartbeats still has jobs, which only a live server can free. */
async function hasJobsToReap(db: Session, self: RowId): Promise<boolean> {
  const others = (await readServers(db)).filter(({ id }) => id !== self);
  for (const { id, lockHeld, silentFor } of others) {
    if ((!lockHeld || silentFor > SILENT_AFTER) && (await runningOn(db, id)).length > 0) return true;
  }
  return (await absentServers(db)).length > 0;
}

interface Wiring {
  context: Context;
  dispatcher: Dispatcher;
  serverId: RowId;
  isLive: () => boolean;
  /** By the context's clock: when it stops claiming. */
  endsAt: number;
}

/** Resolves to true once the server is idle, or to false once it is stopping. */
export async function waitUntilIdle({ context, dispatcher, serverId, isLive, endsAt }: Wiring): Promise<boolean> {
  const { clock, events, signals } = context;
  const db = context.store.engine;
  const settingsOf = (task: string) => dispatcher.queues.get(task)!.handling.task.settings;

  /**
   * Milliseconds until it can do more of the work that is due, or Infinity if none can be done soon enough. The
   * dispatcher goes by hints, so this asks the database.
   */
  async function waitForWork(): Promise<number> {
    const tasks = dispatcher.eligibleTasks;
    if (tasks.length === 0) return Infinity;
    const { heads, markedEdges, undelivered, timerIn = Infinity } = await readHeads(db, tasks, false);
    if (markedEdges || undelivered || timerIn <= 0 || heads.some(({ dueIn = Infinity }) => dueIn <= 0)) return 0;
    const horizon = Math.min(Math.max(0, endsAt - clock.now()), LONGEST_WAIT);
    for (const { name } of heads.filter(({ head }) => head)) {
      const wait = await db.transaction((tx) => readWaitToStart(tx, name, settingsOf(name), horizon));
      if (wait < Infinity) return wait;
    }
    return Infinity;
  }

  /** Claims sweep for free keys a little at a time, and a short run would never get to the last of many. */
  async function sweepHeldJobs(): Promise<boolean> {
    const tasks = dispatcher.eligibleTasks;
    const held = tasks.length ? (await readHeads(db, tasks, true)).heads.filter(({ held }) => held) : [];
    for (const { name } of held) {
      let from = FIRST_HELD_LANE;
      do from = await db.transaction((tx) => releaseFreeKeys(tx, name, settingsOf(name), from));
      while (from > FIRST_HELD_LANE && isLive());
    }
    return held.length > 0;
  }

  let started = 0;
  const stopCounting = events.on('started', () => void started++);
  const pause = (ms: number) => new Promise<void>((resolve) => clock.after(ms, resolve));
  try {
    while (isLive()) {
      await dispatcher.idle();
      const before = started;
      // In this order, so that a job which is reaped in between is seen by the second.
      if (await db.transaction((tx) => hasJobsToReap(tx, serverId))) {
        await pause(RECHECK.silentServer);
        continue;
      }
      let wait = await waitForWork();
      if (wait === Infinity && (await sweepHeldJobs())) wait = await waitForWork();
      if (wait < Infinity) {
        signals.changed();
        await pause(Math.min(Math.max(wait, RECHECK.ownWork), RECHECK.limitedWork));
        continue;
      }
      // A claim may have taken a job out of sight meanwhile. One that only looks through blocked groups does not count.
      await dispatcher.idle();
      if (started === before) return isLive();
    }
    return false;
  } finally {
    stopCounting();
  }
}
