import { SECOND } from './duration.ts';

export const DEAD_AFTER = 5 * SECOND;
const NEWCOMER_WAITS = 30 * SECOND;

/** A server, as a reaper sees it. Durations are milliseconds. */
export interface Sighting {
  silentFor: number;
  frozenAfter: number;
  lockHeld: boolean;
  /** The database has not restarted or failed over since it granted the lock. */
  sameDatabase: boolean;
  /** The reaper has kept its own connection since it last knew this server to be alive. */
  watchedThroughout: boolean;
}

export interface Reaper {
  /** A proxy can hide locks. */
  seesOwnLock: boolean;
  connectedFor: number;
}

/**
 * Tells dead from busy. MySQL frees a server's lock the moment that its process dies, and a blocked or stopped process
 * keeps it. A reaper that has only just connected gives the others time to do the same.
 */
export function judge(server: Sighting, reaper: Reaper): 'alive' | 'dead' | 'frozen' {
  const lockIsGone = !server.lockHeld && server.sameDatabase && reaper.seesOwnLock;
  if (lockIsGone && server.silentFor >= DEAD_AFTER) {
    if (server.watchedThroughout || reaper.connectedFor >= NEWCOMER_WAITS) return 'dead';
  }
  const waited = reaper.connectedFor >= Math.min(NEWCOMER_WAITS, server.frozenAfter);
  return server.silentFor >= server.frozenAfter && waited ? 'frozen' : 'alive';
}
