import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { latch, range, useStage } from '../jobs/stage.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

describe('resuming a suspended job', () => {
  const stage = useStage();
  const forever = { timeout: 'forever' };
  const SETTLING = /tickrow:checkpoint[^]*'waitFor', 'done'/;

  /** A server behind a proxy, with one job that is suspended. */
  async function suspend(handler) {
    const via = await startProxy(stage.schema);
    const server = newScheduler(via);
    server.handle(defineTask('t', { backoff: 0 }), (payload, job) => handler(job, payload));
    await server.start();
    const { id } = await server.enqueue('t', 0);
    await stage.reaches(id, 'waiting');
    return { via, server, id };
  }

  it('takes one commit on an idle server, and runs the job once if that gets no response', async () => {
    const resumed: number[] = [];
    const { via, server } = await suspend(async (job, n) => {
      await job.waitFor(`n${n}`, forever);
      await job.step('note', () => void resumed.push(n));
    });
    let struck = false;
    void via.cutAfter(/tickrow:notify[^]*tickrow:claim[^]*tickrow:replays[^]*COMMIT/).then(() => (struck = true));
    // The server may be busy for a moment, and the notification then goes by itself.
    let sent = 0;
    await until(async () => {
      await server.notify(`n${sent++}`).catch((error) => expect(error.code).to.equal('DATABASE_UNAVAILABLE'));
      if (!struck) await stage.reaches((await server.enqueue('t', sent)).id, 'waiting');
      return struck;
    });
    await stage.finished();
    expect(resumed.sort((a, b) => a - b)).to.deep.equal(range(sent));
    expect(await stage.count(`status = 'done' AND attempt = 1`)).to.equal(sent);
  });

  it('holds up no other job while an open transaction has the notification’s name', async () => {
    const { server, id } = await suspend((job, n) => (n ? n : job.waitFor('paid', forever)));
    const db = await stage.connect();
    await db.beginTransaction();
    await server.notify('paid', 'never', { transaction: db });
    const notifying = server.notify('paid', 'yes');
    for (const n of [1, 2, 3]) expect(await server.jobs.wait((await server.enqueue('t', n)).id)).to.equal(n);
    await db.rollback();
    expect(await notifying).to.deep.equal({ created: true });
    expect(await server.jobs.wait(id)).to.deep.equal({ timedOut: false, data: 'yes' });
  });

  it('does not wait for a subscriber that is locked, and wakes it later', async () => {
    const { server, id } = await suspend((job) => job.waitFor('go', forever));
    const other = (await server.enqueue('t')).id;
    await stage.reaches(other, 'waiting');
    const db = await stage.connect();
    await db.beginTransaction();
    await db.query(`SELECT id FROM tickrow_jobs WHERE id = ${id} FOR UPDATE`);
    await server.notify('go');
    await stage.reaches(other, 'done');
    await db.commit();
    await stage.reaches(id, 'done');
  });

  it('wakes the jobs of every task', async () => {
    const server = stage.scheduler();
    for (const task of ['a', 'b', 'c']) server.handle(task, (_, job) => job.waitFor('go', forever));
    await server.start();
    for (const task of ['a', 'b', 'c']) await server.enqueueMany(task, range(3));
    await until(async () => (await stage.count(`status = 'waiting'`)) === 9);
    await server.notify('go');
    await stage.finished();
    expect(await stage.count(`status = 'done'`)).to.equal(9);
  });

  it('replays whole values, of any size and number', async () => {
    const shapes = [0, 1, 680, 682, 683, 2046, 2047, 50_000].flatMap((length) => [
      { text: 'x'.repeat(length), steps: 1 },
      { text: '€'.repeat(length), steps: 1 },
    ]);
    shapes.push({ text: 'x', steps: 98 }, { text: 'x', steps: 99 });
    let runs = 0;
    const server = await stage.server('t', async (n, job) => {
      const { text, steps } = shapes[n]!;
      const values = await Promise.all(range(steps).map((step) => job.step(`s${step}`, () => (runs++, text))));
      const failed = await job.step('fails', () => Promise.reject(new Error(text)), { maxAttempts: 1 }).catch((e) => e);
      const { data } = await job.waitFor(`n${n}`, forever);
      return [...values, data].every((value) => value === text) && failed.code;
    });
    const jobs = await server.enqueueMany('t', range(shapes.length));
    await until(async () => (await stage.count(`status = 'waiting'`)) === shapes.length);
    for (const [n, { text }] of shapes.entries()) {
      await server.notify(`n${n}`, text);
      expect(await server.jobs.wait(jobs[n]!.id), `shape ${n}`).to.equal('STEP_FAILED');
    }
    expect(runs).to.equal(shapes.reduce((sum, { steps }) => sum + steps, 0));
  });

  for (const method of ['transactionStep', 'transaction']) {
    it(`goes on while its only wait is being stored, and begins a ${method} after that`, async () => {
      const [seen, resumed] = [[] as unknown[], latch()];
      const { via, server, id } = await suspend(async (job) => {
        await job.waitFor('go', forever);
        resumed.open();
        const work = async () => void seen.push(await stage.count(`name = 'go' AND status = 'done'`, 'tickrow_steps'));
        await (method === 'transaction' ? job.transaction(work) : job.transactionStep('book', work));
      });
      const stalled = via.stallBefore(SETTLING);
      await server.notify('go');
      await Promise.all([stalled, resumed.opened]);
      await server.jobs.get(id);
      via.resume();
      await stage.reaches(id, 'done');
      expect(seen).to.deep.equal([1]);
    });
  }

  const CONTESTED = {
    'a timeout': (job) => job.waitFor('never', { timeout: 50 }),
    'the winner of a race': (job) => Promise.race([job.waitFor('go', forever), job.sleep('nap', '1h')]),
  };
  for (const [what, wait] of Object.entries(CONTESTED)) {
    it(`stores ${what} before the handler sees it`, async () => {
      const [via, seen] = [await startProxy(stage.schema), [] as unknown[]];
      const stalled = via.stallBefore(SETTLING);
      const server = newScheduler(via);
      server.handle('t', async (_, job) => {
        await wait(job);
        seen.push(await stage.count(`status = 'done'`, 'tickrow_steps'));
      });
      await server.start();
      await server.notify('go');
      const { id } = await server.enqueue('t');
      await stalled;
      await server.jobs.get(id);
      via.resume();
      await stage.reaches(id, 'done');
      expect(seen[0]).to.equal(1);
    });
  }
});
