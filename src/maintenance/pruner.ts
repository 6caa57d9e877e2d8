import { DAY, HOUR, MINUTE, SECOND } from '../model/duration.ts';
import { retentionOf } from '../model/keep.ts';
import { FINISHED } from '../model/status.ts';
import type { StoredTaskSettings } from '../model/task.ts';
import type { Position } from '../store/claims/position.ts';
import type { Database } from '../store/database/session.ts';
import { pruneBatch, readOldest, type Expiry } from '../store/jobs/prune.ts';
import { forgetServers } from '../store/servers/roster.ts';
import { forgetCounts } from '../store/stats.ts';

/** Rows that had to be passed over are looked at again this often. */
const RESTART_AFTER = 10 * MINUTE;
const SERVERS_KEPT = 30 * DAY;
const COUNTS_KEPT = DAY + HOUR;

/** Gives a pass that deletes one batch of expired jobs, each task by the `keep` that was stored for it. */
export function createPruner(db: Database): () => Promise<number> {
  const positions = new Map<string, Position | undefined>();
  let expired: Expiry[] = [];
  let restartedAt = -Infinity;
  let interval = MINUTE;

  async function findExpired() {
    if (performance.now() - restartedAt > Math.min(RESTART_AFTER, 10 * interval)) {
      positions.clear();
      await forgetServers(db, SERVERS_KEPT);
      await forgetCounts(db, COUNTS_KEPT);
      restartedAt = performance.now();
    }
    const tasks = await readOldest(db);
    interval = MINUTE;
    expired = tasks.flatMap((row) => {
      const { keep } = JSON.parse(row.options ?? '{}') as Partial<StoredTaskSettings>;
      return FINISHED.flatMap((status) => {
        const { ms, periodsOnly } = retentionOf(keep, status);
        if (ms === null) return [];
        // A job that is deleted as it succeeds leaves the pruner next to nothing.
        interval = Math.min(interval, ms === 0 && status === 'done' ? 10 * SECOND : Math.max(ms, SECOND));
        return (row[status] ?? -1) >= ms ? { task: row.name, status, olderThan: ms, periodsOnly } : [];
      });
    });
  }

  return async () => {
    if (expired.length === 0) await findExpired();
    const expiry = expired.shift();
    if (!expiry) return interval;
    const key = `${expiry.status} ${expiry.task}`;
    const { reached, more } = await pruneBatch(db, { ...expiry, from: positions.get(key) });
    if (reached) positions.set(key, reached);
    if (more) expired.push(expiry);
    return expired.length ? 0 : interval;
  };
}
