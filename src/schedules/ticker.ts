import { MINUTE, SECOND } from '../model/duration.ts';
import { createLoop } from '../runtime/loop.ts';
import { readNow } from '../store/clock.ts';
import type { Context } from '../store/context.ts';
import { lockDue, timeToNextPeriod } from '../store/schedules/rows.ts';
import { announceFirings, fire } from './fire.ts';
import { Tick } from './tick.ts';

const SCHEDULES_PER_TRANSACTION = 500;
/** In case node-cron's tick does not come, as when the local clock has stepped back. */
const LONGEST_WAIT = 1.5 * SECOND;
/** Another server has a due schedule locked. It may yet roll back. */
const LOCKED_WAIT = 100;

/** Fires due schedules. node-cron wakes it each second, a timer covers times between, and the database's clock decides. */
export function createTicker(context: Context, declared: () => string[], onError: (error: unknown) => void) {
  const db = context.store.engine;
  const unreadable = new Map<string, number>();
  let expectDue = false;
  const tick = new Tick(() => loop.wake());

  function onUnreadable(schedule: string, err: unknown) {
    unreadable.set(schedule, performance.now() + MINUTE);
    context.log.error({ schedule, err }, 'This server cannot read a schedule’s rule, and leaves it to others');
  }

  async function pass(): Promise<number> {
    tick.arm();
    for (const [name, until] of unreadable) if (until < performance.now()) unreadable.delete(name);
    const reach = { declared: declared(), except: [...unreadable.keys()] };
    const wait = expectDue ? 0 : await timeToNextPeriod(db, reach);
    if (wait > 0) return Math.min(wait, LONGEST_WAIT);

    expectDue = false;
    const firings = await db.transaction(async (tx) => {
      const [schedules, now] = await Promise.all([lockDue(tx, reach, SCHEDULES_PER_TRANSACTION), readNow(tx)]);
      return fire(tx, schedules, now, { onUnreadable });
    });
    announceFirings(context, firings);
    expectDue = firings.length >= SCHEDULES_PER_TRANSACTION;
    return firings.length ? 0 : LOCKED_WAIT;
  }

  const loop = createLoop({ pass, onError });
  return {
    wake: () => loop.wake(),
    async stop() {
      await Promise.all([tick.stop(), loop.stop()]);
    },
  };
}
