import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { HOUR } from '../model/duration.ts';
import type { Middleware } from '../model/job.ts';
import { FIRST_HELD_LANE } from '../model/lane.ts';
import { exchange, type Exchange } from '../store/claims/exchange.ts';
import { promote } from '../store/claims/promote.ts';
import type { Context } from '../store/context.ts';
import { HandlerPool } from '../store/handler-pool.ts';
import { Attempt } from '../worker/attempt.ts';
import { execute } from '../worker/execute.ts';
import { createTransact } from '../worker/job-transaction.ts';
import { Outbox } from '../worker/outbox.ts';
import type { Handling } from '../worker/registry.ts';
import { Tally } from '../worker/tally.ts';
import { reportOf, type Run } from './run-report.ts';

/** Claims, runs and records one job at a time by a server's own steps, with no heartbeat and no loops. */
export function createRunner(context: Context, middleware: readonly Middleware[]) {
  const { store, log, events } = context;
  const db = store.client;
  // No server will have so high an id, so it fences this runner's writes as well as a real one.
  const owner = { id: randomInt(2 ** 47, 2 ** 48), name: 'drain' };
  const pool = new HandlerPool(store.settings, log, () => HOUR);
  const executor = { log, middleware, transact: createTransact(context, pool, owner) };
  const tally = new Tally();
  const outbox = new Outbox(context, tally);
  let claims = 0;

  const trade = (work: Pick<Exchange, 'asks' | 'reports'>) =>
    exchange(db, { ...work, owner, claim: ++claims, beforeCommit() {} });

  async function claim(handling: Handling): Promise<Attempt | undefined> {
    const { name: task, settings } = handling.task;
    await promote(db, [task]);
    const gate = { concurrencyPerKey: settings.concurrencyPerKey, window: 1, freed: [], sweepFrom: FIRST_HELD_LANE };
    for (;;) {
      const [answer] = (await trade({ reports: [], asks: [{ task, limit: 1, suspects: 'take', gate }] })).answers;
      if (answer!.jobs[0]) return new Attempt(handling, answer!.jobs[0], claims);
      // A job was set aside for its key, which uncovers the next.
      if (!answer!.held || !answer!.more) return undefined;
    }
  }

  async function record(attempt: Attempt): Promise<Run> {
    outbox.add(attempt);
    const reports = outbox.take(1, performance.now());
    for (;;) {
      const { receipts } = await trade({ reports, asks: [] });
      const [receipt] = receipts;
      if (receipt!.state !== 'locked') {
        outbox.acknowledge(reports, receipts);
        const stored = receipt!.state === 'stored' ? receipt!.outcome : undefined;
        return reportOf(attempt, stored ?? attempt.outcome!, reports[0]!.notes);
      }
      await sleep(25);
    }
  }

  return {
    /** Gives nothing if no job of the task can be claimed. */
    async runNext(handling: Handling): Promise<Run | undefined> {
      const attempt = await claim(handling);
      if (!attempt) return undefined;
      events.emit('started', attempt.describe());
      attempt.startedAt = performance.now();
      attempt.outcome = await execute(attempt, executor);
      attempt.duration = performance.now() - attempt.startedAt;
      return record(attempt);
    },
    close: () => Promise.all([pool.close(), tally.flush(db)]),
  };
}
