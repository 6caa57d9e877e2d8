import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { until } from '../support/until.ts';
import { latch, range, useStage } from './stage.ts';

describe('limits across the cluster', () => {
  const stage = useStage();

  /** A handler that notes the order of starts and the most that ran at once, for each key. */
  function meter(work: (payload, job) => unknown = () => stage.query('DO 0')) {
    const keys = new Map<unknown, { running: number; most: number; order: number[] }>();
    const of = (key?) => keys.get(key) ?? keys.set(key, { running: 0, most: 0, order: [] }).get(key)!;
    async function handler(payload, job) {
      const counts = of(payload.key);
      counts.most = Math.max(counts.most, ++counts.running);
      counts.order.push(payload.n);
      await (async () => work(payload, job))().finally(() => counts.running--);
    }
    return { of, handler };
  }
  const keyed = (count, keys) => range(count).map((n) => ({ n, key: `key-${n % keys}` }));
  const byKey = { each: ({ key }: any) => ({ concurrencyKey: key }) };

  it('runs as many as concurrency allows, and no more', async () => {
    const [task, full] = [defineTask('t', { concurrency: 4 }), latch()];
    const { of, handler } = meter(() => full.opened.then(() => stage.query('DO 0')));
    const [server] = await stage.servers(3, task, handler, { concurrency: 3 });
    await server.enqueueMany(task, range(120));
    await until(() => of().running >= 4);
    full.open();
    await stage.finished();
    expect(of().most).to.equal(4);
    expect(of().order).to.have.length(120);
  });

  describe('concurrencyKey', () => {
    const ways = {
      'in bulk': (producer, jobs) => producer.enqueueMany('t', jobs, byKey),
      'one by one': async (producer, jobs) => {
        for (const job of jobs) await producer.enqueue('t', job, byKey.each(job));
      },
      'by SQL': (_, jobs) =>
        stage.query('INSERT INTO tickrow_jobs (task, payload, concurrency_key) VALUES ?', [
          jobs.map((job) => ['t', JSON.stringify(job), job.key]),
        ]),
    };
    for (const [way, enqueue] of Object.entries(ways)) {
      it(`runs one at a time, oldest first, when enqueued ${way}`, async () => {
        const { of, handler } = meter();
        const [server] = await stage.servers(3, 't', handler);
        await enqueue(server, keyed(100, 5));
        await stage.finished();
        for (const key of range(5))
          expect(of(`key-${key}`)).to.deep.include({ most: 1, order: range(20).map((n) => n * 5 + key) });
      });
    }

    it('ignores trailing spaces that a plain INSERT gave a key, also if 0.1 has set the job aside', async () => {
      const { of, handler } = meter();
      const rows = keyed(60, 1).map((payload, n) => [
        't',
        JSON.stringify(payload),
        'key-0' + ' '.repeat(n % 3),
        n === 59,
      ]);
      await stage.query('INSERT INTO tickrow_jobs (task, payload, concurrency_key, held) VALUES ?', [rows]);
      await stage.servers(3, 't', handler);
      await stage.finished();
      expect(of('key-0')).to.deep.include({ most: 1, order: range(60) });
    });

    it('runs concurrencyPerKey at once, under the task’s concurrency', async () => {
      const [task, full] = [defineTask('t', { concurrencyPerKey: 2, concurrency: 5 }), latch()];
      const all = meter(() => full.opened.then(() => stage.query('DO 0')));
      const { of, handler } = meter(({ n }, job) => all.handler({ n }, job));
      const [server] = await stage.servers(2, task, handler);
      await server.enqueueMany(task, keyed(60, 3), byKey);
      await until(() => all.of().running >= 5);
      full.open();
      await stage.finished();
      expect(all.of().most).to.equal(5);
      expect(Math.max(...range(3).map((key) => of(`key-${key}`).most))).to.equal(2);
    });

    it('lets other keys, and jobs without one, pass a long line', async () => {
      const stuck = latch();
      const server = await stage.server('t', ({ key }) => key === 'key-0' && stuck.opened);
      await ways['by SQL'](server, keyed(2500, 1));
      const jobs = await server.enqueueMany('t', [{ key: 'KEY-0' }, {}], byKey);
      for (const { id } of jobs) await server.jobs.wait(id);
      expect(await stage.count(`status = 'running'`)).to.equal(1);
    });

    it('moves on when the first in line is cancelled, removed, failed or snoozed', async () => {
      const producer = stage.scheduler();
      const jobs = await producer.enqueueMany('t', range(5), { concurrencyKey: 'k' });
      await producer.jobs.cancel(jobs[0].id);
      await producer.jobs.remove(jobs[1].id);
      await stage.server('t', (n, job) => (n === 2 ? job.fail('no') : n === 3 ? job.snooze('1h') : 'ran'));
      expect(await producer.jobs.wait(jobs[4].id)).to.equal('ran');
    });

    it('lets priority choose between keys, and keeps each key’s order', async () => {
      const order: number[] = [];
      const producer = stage.scheduler();
      for (const n of range(6)) await producer.enqueue('t', n, { concurrencyKey: n % 2, priority: n % 2 });
      await stage.server('t', (n) => void order.push(n), { concurrency: 1 });
      await stage.finished();
      expect(order).to.deep.equal([1, 3, 5, 0, 2, 4]);
    });

    it('gives a key that looks like a schedule’s the task’s own limit', async () => {
      const [task, stuck] = [defineTask('t', { concurrencyPerKey: 3 }), latch()];
      const server = await stage.server(task, () => stuck.opened);
      await server.enqueueMany(task, range(5), { concurrencyKey: 'schedule:42' });
      await until(async () => (await stage.count(`status = 'running'`)) === 3);
      expect(await stage.count(`status = 'pending'`)).to.equal(2);
    });

    it('runs every job of very many keys', async () => {
      const { of, handler } = meter(() => {});
      await stage.scheduler().enqueueMany('t', keyed(900, 450), byKey);
      await stage.servers(2, 't', handler, { concurrency: 50 });
      await stage.finished();
      for (const key of range(450)) expect(of(`key-${key}`).order).to.deep.equal([key, key + 450]);
    });
  });

  describe('rateLimit', () => {
    it('starts no more than max in each span', async () => {
      const task = defineTask('t', { rateLimit: { max: 5, per: 300 } });
      const [server] = await stage.servers(3, task, () => {});
      await server.enqueueMany(task, range(22));
      await stage.finished();
      // A start is counted a moment before claimed_at is written, so the spans are measured from the enqueue.
      const rows = await stage.query('SELECT created_at, claimed_at FROM tickrow_jobs ORDER BY claimed_at');
      rows.forEach((row, n) => expect(row.claimed_at - row.created_at).to.be.at.least(Math.floor(n / 5) * 300));
    });

    it('counts retries, outlasts a restart, and holds up no other task', async () => {
      const task = defineTask('t', { rateLimit: { max: 3, per: '1h' }, backoff: 0 });
      let starts = 0;
      const first = await stage.server(task, () => expect.fail(String(++starts)));
      const { id } = await first.enqueue(task);
      await until(() => stage.count('failures = 3'));
      await first.stop();
      const second = await stage.server(task, () => starts++);
      second.handle('other', () => {});
      await second.jobs.wait((await second.enqueue('other')).id);
      expect(starts).to.equal(3);
      expect((await second.jobs.explain(id)).code).to.equal('RATE_LIMIT');
    });
  });

  for (const [kind, options] of Object.entries({ plain: {}, limited: { concurrency: 2 } })) {
    it(`pauses a ${kind} task on every server, from before any has declared it`, async () => {
      const [operator, task] = [stage.scheduler(), defineTask('t', options)];
      await operator.enqueue(task);
      await operator.tasks.pause('t');
      const servers = await stage.servers(2, task, () => {});
      for (const [n, server] of servers.entries()) {
        await server.enqueue(task);
        server.handle(`other-${n}`, () => {});
        await server.jobs.wait((await server.enqueue(`other-${n}`)).id);
      }
      expect(await stage.count(`task = 't' AND status = 'pending' AND attempt = 0`)).to.equal(3);
      await operator.tasks.resume('t');
      await stage.finished();
    });
  }

  describe('fairness', () => {
    it('lets no backlog stand in front of another task, whatever its priority', async () => {
      const server = stage.scheduler({ concurrency: 4 });
      const order: string[] = [];
      for (const task of ['bulk', 'a', 'b']) server.handle(task, () => void order.push(task));
      await server.enqueueMany('bulk', range(3000), { priority: 1000 });
      for (const task of ['a', 'b']) await server.enqueueMany(task, range(10));
      await server.start();
      await until(() => stage.count(`task <> 'bulk' AND status = 'done'`).then((done) => done === 20));
      expect(order.findLastIndex((task) => task !== 'bulk')).to.be.below(100);
    });

    it('gives the next free slot to the task that has none', async () => {
      const ends = range(20).map(latch);
      const server = await stage.server('slow', (n) => ends[n].opened, { concurrency: 3 });
      server.handle('other', () => {});
      await server.jobs.wait((await server.enqueue('other')).id);
      await server.enqueueMany('slow', range(20));
      await until(async () => (await stage.count(`status = 'running'`)) === 3);
      const { id } = await server.enqueue('other');
      ends[0].open();
      await server.jobs.wait(id);
    });
  });
});
