import { reap, type Judge } from '../maintenance/reaper.ts';
import type { Declaration } from '../model/declaration.ts';
import { SECOND } from '../model/duration.ts';
import { DEAD_AFTER, judge } from '../model/verdict.ts';
import { absentOwners } from '../store/claims/reap.ts';
import type { Context } from '../store/context.ts';
import { idsOf, type RowId } from '../store/database/ids.ts';
import type { Transaction } from '../store/database/session.ts';
import { declarationsOf, readServers, type ServerRow } from '../store/servers/roster.ts';
import { pinnedGoneFor } from '../store/tasks.ts';
import type { Tally } from '../worker/tally.ts';
import type { TaskQueue } from '../worker/task-queue.ts';
import type { Presence } from './presence.ts';

export const SURVEY_INTERVAL = 1.5 * SECOND;
const SWEEP_INTERVAL = 30 * SECOND;

interface Wiring {
  context: Context;
  presence: Presence;
  tally: Tally;
  /** The tasks that are pinned to other servers, and may fail over to this one. */
  standbys: () => TaskQueue[];
}

/** Gives a pass that looks at the other servers: it reaps those that are gone, and takes over their pinned tasks. */
export function createSurvey({ context, presence, tally, standbys }: Wiring): () => Promise<number> {
  const db = context.store.engine;
  let seenAlive = new Set<RowId>();
  let seenOn: Presence['line'];
  let declarations = new Map<string, Declaration>();
  let sweptAt = performance.now();

  const seesOwnLock = (servers: ServerRow[]) => servers.some(({ id, lockHeld }) => id === presence.id && lockHeld);

  const verdictOn: Judge = (server, all) => {
    const { line } = presence;
    if (!line || !presence.fresh || server.id === presence.id) return 'alive';
    const connectedFor = performance.now() - line.since;
    const sighting = {
      ...server,
      lockHeld: server.lockHeld === 1,
      // The boot time is worked out from an uptime in whole seconds.
      sameDatabase: server.lockedOn === line.lock.on && Math.abs(server.lockedBoot - line.lock.boot) <= 2,
      watchedThroughout: connectedFor >= server.silentFor || (seenOn === line && seenAlive.has(server.id)),
    };
    return judge(sighting, { connectedFor, seesOwnLock: seesOwnLock(all) });
  };

  async function failOver(tx: Transaction, servers: ServerRow[]): Promise<void> {
    const queues = standbys();
    if (queues.length === 0) return;
    const keys = servers.map(({ id, revision }) => `${id} ${revision}`);
    if (keys.some((key) => !declarations.has(key))) {
      const read = await declarationsOf(tx, idsOf(servers));
      declarations = new Map(
        read.map(({ id, declared }) => [keys[servers.findIndex((server) => server.id === id)]!, declared]),
      );
    }
    const pinned = new Set(
      keys.flatMap((key) => declarations.get(key)?.tasks.flatMap(([name, task]) => (task.pinned ? name : [])) ?? []),
    );
    await Promise.all(
      queues.map(async (queue) => {
        const { name, settings } = queue.handling.task;
        const eligible = !pinned.has(name) && (await pinnedGoneFor(tx, name, settings.runOn!.failoverAfter!));
        if (eligible && !queue.eligible) context.signals.changed();
        queue.eligible = eligible;
      }),
    );
  }

  async function look(): Promise<ServerRow[]> {
    // One statement is enough if it shows this server's own lock, since then no proxy has sent it to a replica.
    const glance = standbys().length ? [] : await readServers(db);
    if (seesOwnLock(glance)) return glance;
    return db.transaction(async (tx) => {
      const rows = await readServers(tx);
      await failOver(tx, rows);
      return rows;
    });
  }

  return async () => {
    const { line } = presence;
    const servers = await look();
    const known = seenOn === line ? seenAlive : new Set();
    seenAlive = new Set(servers.filter(({ id, lockHeld }) => lockHeld || known.has(id)).map(({ id }) => id));
    seenOn = line;

    const gone = servers.filter((server) => verdictOn(server, servers) !== 'alive').map(({ id }) => id);
    // A server can commit a claim in the moment that it is given up, and then die.
    if (line && performance.now() - Math.max(sweptAt, line.since) >= SWEEP_INTERVAL) {
      gone.push(...(await absentOwners(db, SWEEP_INTERVAL)));
      sweptAt = performance.now();
    }
    for (const id of gone) await reap(context, tally, id, verdictOn);
    const dying = servers.filter(({ lockHeld, silentFor }) => !lockHeld && silentFor < DEAD_AFTER);
    return Math.min(SURVEY_INTERVAL, ...dying.map(({ silentFor }) => DEAD_AFTER - silentFor + 1));
  };
}
