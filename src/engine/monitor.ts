import { SECOND } from '../model/duration.ts';
import { claimLost, TickrowError } from '../model/errors.ts';
import { batches } from '../runtime/batches.ts';
import type { Database } from '../store/database/session.ts';
import type { Server } from '../store/queue/complete.ts';
import { checkClaims } from '../store/queue/running.ts';
import type { Completer } from './completer.ts';
import type { Dispatcher } from './dispatcher.ts';

export const MONITOR_INTERVAL = SECOND;

/** Looks after running jobs: has their output stored, and aborts those that were cancelled or reaped. */
export async function monitor(
  db: Database,
  server: Server,
  dispatcher: Dispatcher,
  completer: Completer,
): Promise<void> {
  const running = [...dispatcher.running];
  for (const attempt of running) completer.add(attempt);
  if (completer.size) dispatcher.wake();

  for (const attempts of batches(running, 1000)) {
    const jobs = attempts.map(({ job }) => job);
    // In a transaction, which no proxy sends to a replica.
    const claims = await db.transaction((tx) => checkClaims(tx, server, jobs));
    attempts.forEach((attempt, index) => {
      if (claims[index] === 'woken') return attempt.steps?.workflow.refresh();
      if (claims[index] === 'held' || attempt.state.is === 'committed' || attempt.state.is === 'ended') return;
      attempt.abort(
        claims[index] === 'cancelled' ? new TickrowError('CANCELLED', 'The job was cancelled') : claimLost(),
      );
    });
  }
}
