import type { Faults } from '../engine/faults.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../model/duration.ts';
import { tryJson } from '../model/json.ts';
import { retentionOf } from '../model/keep.ts';
import { FINISHED } from '../model/status.ts';
import type { StoredTaskSettings } from '../model/task.ts';
import type { Context } from '../store/context.ts';
import { pruneGroups } from '../store/groups.ts';
import { repairEdges } from '../store/jobs/dependents.ts';
import { pruneBatch, readOldest, type Expiry } from '../store/jobs/prune.ts';
import { pruneLocks } from '../store/locks/mysql.ts';
import type { Position } from '../store/queue/position.ts';
import { forgetServers, hadOutdatedServer } from '../store/servers/roster.ts';
import { forgetCounts } from '../store/stats.ts';
import { pruneNotifications } from '../store/workflows/notifications.ts';

/** Rows that had to be passed over are looked at again this often. */
const RESTART_AFTER = 10 * MINUTE;
const RETRY_AFTER = 10 * SECOND;
const SERVERS_KEPT = 30 * DAY;
const COUNTS_KEPT = DAY + HOUR;

/**
 * Returns a pass that deletes one batch of expired jobs, each task by the `keep` that was stored for it. The pass resolves
 * to 0 until the round is over. Whatever fails is reported, and the round goes on without it.
 */
export function createPruner({ store, clock }: Context, faults: Faults): () => Promise<number> {
  const db = store.engine;
  const positions = new Map<string, Position | undefined>();
  let expired: Expiry[] = [];
  /** Other tables to prune in this round. Each resolves to whether it has more. */
  let chores: (() => Promise<boolean>)[] = [];
  let restartedAt = -Infinity;
  let interval = MINUTE;
  let failed = false;

  function report(error: unknown): undefined {
    failed = true;
    faults.report('prune', error);
  }

  async function beginRound() {
    const restart = failed || clock.now() - restartedAt > Math.min(RESTART_AFTER, 10 * interval);
    failed = false;
    if (restart) {
      positions.clear();
      await forgetServers(db, SERVERS_KEPT).catch(report);
      await forgetCounts(db, COUNTS_KEPT).catch(report);
      restartedAt = clock.now();
    }
    chores = [
      () => pruneLocks(db),
      () => pruneGroups(db),
      async () => (await pruneNotifications(db)) > 0,
      async () => (await hadOutdatedServer(db, DAY)) && repairEdges(db),
    ];
    const tasks = (await readOldest(db).catch(report)) ?? [];
    interval = MINUTE;
    expired = tasks.flatMap((row) => {
      // A task whose options cannot be read may have been told to keep its jobs.
      const settings = tryJson<Partial<StoredTaskSettings>>(row.options ?? '{}');
      return FINISHED.flatMap((status) => {
        const { ms, periodsOnly } = retentionOf(settings?.keep, status);
        if (ms === null || !settings) return [];
        // It blocks its key until an operator has dealt with it.
        const sparesKeyed = status === 'failed' && settings.ordered?.onFailure === 'block';
        // A job that is deleted as it succeeds leaves the pruner next to nothing.
        interval = Math.min(interval, ms === 0 && status === 'done' ? 10 * SECOND : Math.max(ms, SECOND));
        return (row[status] ?? -1) >= ms ? { task: row.name, status, olderThan: ms, periodsOnly, sparesKeyed } : [];
      });
    });
  }

  async function prune(expiry: Expiry) {
    const key = `${expiry.status} ${expiry.task}`;
    const pruned = await pruneBatch(db, { ...expiry, from: positions.get(key) }).catch(report);
    if (pruned?.reached) positions.set(key, pruned.reached);
    if (pruned?.refused) report(pruned.refused);
    if (pruned?.more) expired.push(expiry);
  }

  return async () => {
    if (expired.length + chores.length === 0) await beginRound();
    const [expiry, chore] = [expired.shift(), chores.shift()];
    if (expiry) await prune(expiry);
    if (chore && (await chore().catch(report))) chores.push(chore);
    if (expired.length + chores.length) return 0;
    if (!failed) faults.clear('prune');
    return failed ? Math.min(interval, RETRY_AFTER) : interval;
  };
}
