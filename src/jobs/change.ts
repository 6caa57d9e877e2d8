import type { Context } from '../store/context.ts';
import type { Transaction } from '../store/database/session.ts';
import { cancel, remove, type Changed } from '../store/jobs/change.ts';
import { retry } from '../store/jobs/retry.ts';
import { settle } from '../store/jobs/settle.ts';

/** Each of these takes a batch of about 1,000 ids at most, and changes it in one transaction. */
const change =
  (operation: (tx: Transaction, ids: string[]) => Promise<Changed>) =>
  async ({ store, signals }: Context, ids: readonly string[]): Promise<Changed> => {
    const result = await store.client.transaction((tx) => operation(tx, [...new Set(ids)]));
    // Servers would do this too, but none may be running, and the caller expects to see the children follow.
    if (operation !== retry) while (await settle(store.client));
    if (operation === cancel) signals.cancelled();
    signals.changed();
    return result;
  };

export const retryJobs = change(retry);
export const cancelJobs = change(cancel);
export const removeJobs = change(remove);
