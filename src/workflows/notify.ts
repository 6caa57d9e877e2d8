import { DAY, type Duration } from '../model/duration.ts';
import type { Context } from '../store/context.ts';
import { isLockWait } from '../store/database/failure.ts';
import { writerInside } from '../store/jobs/add-inside.ts';
import { afterCommit, type HostTransaction } from '../store/jobs/host.ts';
import { insertNotification, notifyNow } from '../store/workflows/notifications.ts';
import { readNotification } from './notification.ts';

export interface NotifyOptions {
  /** Stores it inside this open transaction, so that it exists only if that commits. Never a pool. */
  transaction?: HostTransaction;
  /** How long it stays for jobs that have yet to wait for it, or `'forever'`. The default is 30 days. */
  keep?: Duration;
}

export interface Notifier {
  /** Stores a named fact, and wakes every job that waits for it. The first of a name stands. */
  notify(name: string, data?: unknown, options?: NotifyOptions): Promise<{ created: boolean }>;
}

const DEFAULT_KEEP = 30 * DAY;

export function createNotifier({ store, signals }: Context): Notifier {
  return {
    async notify(name, data, options) {
      const { transaction, keep = DEFAULT_KEEP, ...given } = readNotification(name, data, options);
      const notification = { ...given, keep };
      if (transaction !== undefined) {
        const created = await insertNotification(await writerInside(store, transaction), notification);
        afterCommit(transaction, () => signals.changed());
        return { created };
      }
      // If an open transaction has the name, the wait for it must not hold up the server's claims.
      const claimed = await signals.notifyAndClaim(notification)?.catch((error: unknown) => {
        if (!isLockWait(error)) throw error;
      });
      const { created, tasks, missed } = claimed ?? (await notifyNow(store.client, notification));
      for (const task of tasks) signals.added(task, 0, true);
      if (missed) signals.changed();
      return { created };
    },
  };
}
