import { setTimeout as sleep } from 'node:timers/promises';
import type { EnqueueManyOptions, EnqueueOptions, Enqueued } from '../../src/index.ts';
import { now } from '../clock.ts';
import { CROWD, LOG_ENDS, SECRET, signalOf, type Payload, type TaskName } from '../workload.ts';
import type { App } from './app.ts';

type Offer = Partial<Payload> & { count?: number };
type Options = EnqueueManyOptions &
  Pick<EnqueueOptions, 'onDuplicate' | 'maxDelay'> & { delay?: number; uniqueKey?: string };

/** Enqueues what the driver orders. It journals each call before it is made, and again once it has been accepted. */
export function createProducer(app: App) {
  const { scheduler, random, note } = app;
  const underWay = new Map<string, Promise<unknown>>();
  let calls = 0;

  const newRef = () => `${app.name}/${++calls}`;

  async function offer(task: TaskName, { count = 1, ref = newRef(), ...fields }: Offer, options: Options = {}) {
    const payload = { ref, ...fields, secret: SECRET };
    note({ is: 'offer', ref, task, count, delay: options.delay, uniqueKey: options.uniqueKey });
    try {
      const jobs =
        count === 1 && !options.each
          ? [await scheduler.enqueue(task, payload, options)]
          : await scheduler.enqueueMany(task, Array<Payload>(count).fill(payload), options);
      return { ref, jobs };
    } catch (error) {
      note({ is: 'rejected', ref, message: (error as Error).message });
      throw error;
    }
  }

  function accept({ ref, jobs }: { ref: string; jobs: Enqueued[] }): string[] {
    const { created } = jobs[0]!;
    note({ is: 'accepted', ref, ids: jobs.map(({ id }) => Number(id)), created });
    if (created) app.tell({ is: 'accepted', count: jobs.length });
    return jobs.map(({ id }) => id);
  }

  const add = (...call: Parameters<typeof offer>) => offer(...call).then(accept);
  const upTo = (most: number) => random.between(0, most);
  const keys = (count: number): Options => ({ each: () => ({ concurrencyKey: `key-${upTo(count - 1)}` }) });

  const recipes: Partial<Record<TaskName, () => Promise<unknown>>> = {
    fleeting: () => add('fleeting', { count: 5, ms: upTo(100) }),
    stubborn: () => add('stubborn', { count: 2, ms: upTo(2500) }, { priority: upTo(2) }),
    ledger: () => add('ledger', { count: 8, ms: upTo(600) }),
    once: () => add('once', { count: 3, ms: upTo(1500) }),
    flaky: () => add('flaky', { throws: upTo(3) }),
    // Few exit, since each costs a new process.
    isolated: () => add('isolated', { throws: upTo(29) ? 0 : 1 }),
    doomed: () => add('doomed', {}),
    sleepy: () => add('sleepy', { snoozeUntil: now() + upTo(1500) }),
    delayed: () => add('delayed', { count: 2, ms: upTo(3000) }, { delay: 1 + upTo(3000) }),
    witness: () => add('witness', { count: 2 }),
    unique: () => add('unique', { ms: upTo(600) }, { uniqueKey: `key-${upTo(2)}` }),
    capped: () => add('capped', { count: 8, ms: upTo(150) }),
    keyed: () => add('keyed', { count: 8, ms: upTo(80) }, keys(4)),
    paired: () => add('paired', { count: 8, ms: upTo(200) }, keys(2)),
    rated: () => add('rated', { count: 15 }),
    pinned: () => add('pinned', { ms: upTo(50) }),
    unhandled: () => add('unhandled', {}),
    chatty: () => add('chatty', { lines: upTo(9) ? upTo(40) : 2 * LOG_ENDS + upTo(200), ms: upTo(2500) }),
    tenant: () => add('tenant', { count: 10, ms: upTo(150) }, { each: () => ({ group: `group-${upTo(2)}` }) }),
    async shared() {
      if (upTo(3) > 0) return;
      await add('shared', { count: CROWD, ms: 40 }, { group: 'crowd' });
      await add('shared', { ms: 40 }, { group: newRef() });
    },
    inOrder: () => add('inOrder', { count: 6, ms: upTo(40), throws: upTo(5) ? 0 : 1 }, keys(4)),
    async debounced() {
      // A new key each time, so that every burst has a last payload to check.
      const options = { uniqueKey: newRef(), onDuplicate: 'replace', delay: 100, maxDelay: 400 } as const;
      for (let edits = 1 + upTo(5); edits > 0; edits--) {
        await add('debounced', { ms: upTo(300) }, options);
        await sleep(upTo(200));
      }
    },
    async workflow() {
      const ref = newRef();
      await add('signal', { notification: signalOf(ref) }, { delay: 1 + upTo(1500) });
      await add('workflow', { ref, ms: upTo(300), throws: upTo(3) ? 0 : 1 });
    },
    async step() {
      let parents: string[] | undefined;
      for (const count of [1, 3, 1])
        parents = await add('step', { count, parents, ms: upTo(200) }, { dependsOn: parents });
    },
    ordered: () =>
      app.withConnection(async (transaction) => {
        await transaction.beginTransaction();
        const offered = await offer('ordered', {}, { transaction });
        await transaction.query('INSERT INTO orders (ref) VALUES (?)', [offered.ref]);
        if (upTo(3) > 0) return transaction.commit().then(() => accept(offered));
        note({ is: 'withdrawn', ref: offered.ref });
        return transaction.rollback();
      }),
  };

  /** Meanwhile it keeps a lock alive, which the blocked calls must not starve. */
  async function contend(ms: number) {
    const uniqueKey = `${app.name}/${calls}`;
    const blocked: Promise<unknown>[] = [];
    const block = () =>
      app.withConnection(async (transaction) => {
        await transaction.beginTransaction();
        const offered = await offer('contested', {}, { uniqueKey, transaction });
        for (let count = 0; count < 12; count++) {
          blocked.push(add('contested', {}, { uniqueKey, each: () => ({ uniqueKey }) }).catch(app.tolerate));
        }
        await sleep(ms);
        await transaction.commit();
        accept(offered);
      });
    await scheduler
      .withLock(uniqueKey, { atMostFor: 4000, keepAlive: true }, async ({ signal }) => {
        const since = now();
        await block();
        if (signal.aborted) note({ is: 'lapsed', lock: uniqueKey, since });
      })
      .finally(() => Promise.all(blocked));
  }

  /** Unless the last of this name is still under way. */
  function begin(name: string, recipe: () => Promise<unknown>) {
    if (!underWay.has(name)) {
      const call = recipe().catch(app.tolerate);
      underWay.set(
        name,
        call.finally(() => underWay.delete(name)),
      );
    }
    return underWay.get(name)!;
  }

  return {
    produce(bulk: number, full: string[]) {
      if (bulk > 0 && !full.includes('bulk')) void begin('bulk', () => add('bulk', { count: bulk }));
      for (const [task, recipe] of Object.entries(recipes))
        if (!full.includes(task) && upTo(3) === 0) void begin(task, recipe);
    },
    addOne: (task: TaskName) => void begin(task, () => add(task, {})),
    flood() {
      void begin('wordy', () => add('wordy', { count: 20 }));
      void begin('verbose', () => add('verbose', { count: 200, lines: 70 }));
    },
    contend: (ms: number) => begin('contested', () => contend(ms)),
    settled: () => Promise.all(underWay.values()),
  };
}
