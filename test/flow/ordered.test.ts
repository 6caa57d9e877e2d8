import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { createRandom } from '../../chaos/random.ts';
import { defineTask } from '../../src/index.ts';
import { internalsOf } from '../../src/scheduler.ts';
import { readBlockedKeys, readBlockers } from '../../src/store/queue/blockers.ts';
import { drain } from '../../src/testing/index.ts';
import { expectRefusal, range, useStage } from '../jobs/stage.ts';
import { until } from '../support/until.ts';

const KEY = { concurrencyKey: "endpoint's" };

describe('ordered', () => {
  const stage = useStage();
  const task = defineTask<number>('deliver', { ordered: true, backoff: 30 });

  it('keeps a key through a delay, a retry, a snooze and a suspension, across groups', async () => {
    const [finished, met] = [[] as number[], new Set<number>()];
    const scheduler = stage.scheduler();
    await scheduler.enqueue(task, 0, { ...KEY, delay: 200 });
    await scheduler.enqueueMany(task, [1, 2, 3, 4], { ...KEY, each: (n) => ({ group: n % 2 }) });
    await stage.servers(2, task, async (n, job) => {
      const first = !met.has(n) && met.add(n);
      if (first && n === 1) throw new Error('429');
      if (first && n === 2) job.snooze(30);
      if (n === 3) await job.sleep('nap', 300);
      finished.push(n);
    });
    await stage.finished();
    expect(finished).to.eql([0, 1, 2, 3, 4]);
  });

  it('lets a started job finish before a lower id that commits later', async () => {
    const ran: number[] = [];
    const scheduler = await stage.server(task, (n, job) => ran.push(n) === 1 && job.snooze('1h'));
    const transaction = await stage.knex().transaction();
    const lower = await scheduler.enqueue(task, 1, { ...KEY, transaction });
    const started = await scheduler.enqueue(task, 2, KEY);
    await until(() => stage.count(`id = ${started.id} AND history_rows`));
    await transaction.commit();
    await until(() => stage.count(`id = ${lower.id} AND held`));
    await scheduler.jobs.retry(started.id);
    await stage.finished();
    expect(ran).to.eql([2, 2, 1]);
  });

  for (const verb of ['retry', 'cancel', 'remove'] as const) {
    it(`blocks only its own key with a failed job, until jobs.${verb}`, async () => {
      const ran: number[] = [];
      const brief = defineTask<number>('deliver', { ordered: true, keep: { failed: 0 } });
      const scheduler = await stage.server(brief, (n, job) => ran.push(n) === 1 && job.fail('gone'));
      const db = internalsOf.get(scheduler)!.context.store.client;
      const [first, second] = await scheduler.enqueueMany(brief, [1, 2], KEY);
      await stage.reaches(first!.id, 'failed');
      await stage.reaches((await scheduler.enqueue(brief, 9, { concurrencyKey: 'other' })).id, 'done');
      expect(await readBlockers(db, second!.id)).to.eql([
        { kind: 'ordered', key: KEY.concurrencyKey, jobId: first!.id, status: 'failed' },
      ]);
      expect((await readBlockedKeys(db, 10)).map(({ jobId }) => jobId)).to.eql([first!.id]);
      await scheduler.jobs[verb](first!.id);
      await stage.finished();
      expect(ran).to.eql(verb === 'retry' ? [1, 9, 1, 2] : [1, 9, 2]);
    });
  }

  it('refuses to cancel a failed period, which blocks no key', async () => {
    const scheduler = await stage.server(task, (_, job) => job.fail('gone'));
    await scheduler.schedules.put({ name: 'yearly', cron: '@yearly', task, payload: 1, overlap: 'wait' });
    const { id } = await scheduler.schedules.trigger('yearly');
    await stage.reaches(id, 'failed');
    expect(await stage.count('concurrency_key IS NOT NULL')).to.equal(1);
    await expectRefusal(scheduler.jobs.cancel(id), 'CONFLICT', 'has already ended as failed');
  });

  it("goes on past a failure with onFailure: 'continue'", async () => {
    const lenient = defineTask<number>('deliver', {
      ordered: { onFailure: 'continue' },
      maxAttempts: 2,
      backoff: '1h',
    });
    const [scheduler, ran] = [stage.scheduler(), [] as number[]];
    scheduler.handle(lenient, (n) => ran.push(n) && n === 1 && Promise.reject(new Error('no')));
    await scheduler.enqueueMany(lenient, [1, 2], KEY);
    await drain(scheduler, { delayed: true });
    expect(ran).to.eql([1, 1, 2]);
  });

  for (const seed of [1, 2]) {
    it(`keeps order and a limit on three servers, among so many keys that few jobs wait (seed ${seed})`, async () => {
      const limited = defineTask<number>('deliver', { ordered: true, concurrency: 12, backoff: 1 });
      const random = createRandom(String(seed));
      const [KEYS, failing, slow] = [150, new Set<number>(), new Set<number>()];
      for (let count = 0; count < 4; count++) for (const set of [failing, slow]) set.add(random.between(0, 1199));
      const [busy, finished, broken] = [new Set<number>(), new Map<number, number>(), [] as string[]];
      await stage.scheduler().enqueueMany(limited, range(1200), { each: (n) => ({ concurrencyKey: n % KEYS }) });
      const handler = async (n) => {
        const key = n % KEYS;
        if (busy.has(key) || busy.size >= 12) broken.push(`${n} overlapped`);
        if ((finished.get(key) ?? key - KEYS) !== n - KEYS) broken.push(`${n} was out of turn`);
        busy.add(key);
        await sleep(slow.has(n) ? 150 : n % 2);
        busy.delete(key);
        if (failing.delete(n)) throw new Error('503');
        finished.set(key, n);
      };
      await stage.servers(3, limited, handler, { concurrency: 8 });
      await stage.finished();
      expect([broken, await stage.count(`status = 'done'`)]).to.eql([[], 1200]);
    });
  }

  it('refuses a child whose key an ancestor holds', async () => {
    const scheduler = stage.scheduler();
    scheduler.handle(task, (_, job) => job.run('middle', 'middle'));
    scheduler.handle(defineTask('middle', { maxAttempts: 1 }), (_, job) => job.run('again', task, 2, KEY));
    await scheduler.start();
    const { id } = await scheduler.enqueue(task, 1, KEY);
    expect((await stage.reaches(id, 'failed')).error).to.include('holds the ordered key');
  });

  it('refuses what would break the order', async () => {
    const scheduler = stage.scheduler();
    const refused = (options, text) => expectRefusal(scheduler.enqueue(task, 1, options), 'INVALID_ARGUMENT', text);
    await refused(undefined, 'concurrencyKey');
    await refused({ ...KEY, priority: 1 }, 'priority');
    await refused({ ...KEY, uniqueKey: 1, onDuplicate: 'replace' }, 'replace');
    await expectRefusal(() => defineTask('x', { ordered: true, concurrencyPerKey: 2 }), 'INVALID_ARGUMENT');
  });
});
