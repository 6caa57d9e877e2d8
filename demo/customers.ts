import { setTimeout as sleep } from 'node:timers/promises';
import type { Knex } from 'knex';
import type { Scheduler } from '../src/index.ts';
import { DAY, HOUR } from '../src/model/duration.ts';
import { chargeCard, resizePhotos, sendReceipt, syncStock } from './tasks.ts';

/** Runs the schedules' past periods, and leaves the kinds of job that an operator meets. */
async function setTheScene(scheduler: Scheduler) {
  const now = Date.now();
  const pasts = { 'nightly-report': 20 * DAY, 'pay-suppliers': 14 * DAY, 'expire-carts': 5 * HOUR };
  for (const [name, past] of Object.entries(pasts)) await scheduler.schedules.backfill(name, now - past, now);
  await scheduler.schedules.put({
    name: 'stock-hamburg',
    every: '5s',
    task: syncStock,
    payload: { warehouse: 'Hamburg' },
  });
  await scheduler.enqueueMany(resizePhotos, [{ photos: 240 }, { photos: 600 }, { photos: 90 }]);
  await scheduler.enqueue('print-labels', { parcels: 12 }); // No server has this handler.
}

/** Places orders, in waves, until `closing`. */
export async function serveCustomers(scheduler: Scheduler, shop: Knex, closing: AbortSignal): Promise<void> {
  await setTheScene(scheduler);
  const baskets = await shop('demo_orders').select('product', 'cents');
  for (let order = 1; !closing.aborted; order++) {
    const payload = { order, ...baskets[(order * 7) % baskets.length], email: `customer-${order}@example.com` };
    const charge = await scheduler.enqueue(chargeCard, payload, { uniqueKey: `order-${order}` });
    await scheduler.enqueue(sendReceipt, payload, { dependsOn: charge.id });
    await sleep(2 * Math.random() * (300 + 150 * Math.sin(Date.now() / 30_000)));
  }
}
