import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { ago, HOUR, rejectionOf, useTables } from '../admin/rows.ts';
import { createClock } from '../support/clock.ts';
import { cleanup } from '../support/cleanup.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

const untilAborted = (_, { signal }) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

describe('runUntilIdle', () => {
  const tables = useTables();

  it('runs what is due and all that follows from it, leaves the rest, and can run again', async () => {
    const { scheduler } = tables;
    scheduler.handle(defineTask('mail', { rateLimit: { max: 40, per: 100 } }), () => {});
    scheduler.handle('flow', (_, job) => job.runMany('all', 'mail', [1, 2, 3]));
    scheduler.handle(defineTask('breaks', { backoff: '1h' }), () => Promise.reject(new Error('broken')));
    scheduler.handle(defineTask('daily', { rateLimit: { max: 1, per: '1d' } }), () => {});
    scheduler.handle('paused', () => {});
    await scheduler.tasks.pause('paused');
    await scheduler.enqueueMany('mail', Array(100).fill(0));
    await scheduler.enqueueMany('mail', [1, 2, 3], { concurrencyKey: 'one' });
    const flow = await scheduler.enqueue('flow');
    await scheduler.enqueue('mail', null, { dependsOn: [flow.id] });
    await scheduler.enqueue('mail', null, { delay: '1h' });
    for (const task of ['breaks', 'daily', 'daily', 'paused', 'unhandled']) await scheduler.enqueue(task);

    expect(await scheduler.runUntilIdle()).to.deep.include({
      idle: true,
      done: 109,
      retrying: 1,
      failed: 0,
      stragglers: [],
    });
    const left = await tables.query("SELECT task FROM tickrow_jobs WHERE status <> 'done' ORDER BY task");
    expect(left.map(({ task }) => task)).to.deep.equal(['breaks', 'daily', 'mail', 'paused', 'unhandled']);
    expect(await scheduler.servers.list()).to.deep.equal([]);

    await scheduler.enqueue('mail');
    const [first, second] = await Promise.all([scheduler.runUntilIdle(), scheduler.runUntilIdle()]);
    expect(first).to.equal(second).and.include({ idle: true, done: 1 });
  });

  for (const scope of ['group', 'task'] as const) {
    it(`leaves the jobs of a ${scope} that is held for long`, async () => {
      const scheduler = newScheduler(tables.schema, { concurrency: 1 });
      scheduler.handle('mail', (_, job) => job.snooze('1h', { scope }));
      await scheduler.enqueueMany('mail', [1, 2, 3], { group: 'a' });
      expect(await scheduler.runUntilIdle()).to.include({ idle: true, snoozed: 1 });
    });
  }

  it('waits out a group’s short rate limit, but not a long one or a pause', async () => {
    const { scheduler } = tables;
    scheduler.handle(defineTask('mail', { perGroup: { rateLimit: { max: 1, per: '1d' } } }), () => {});
    for (const group of ['soon', null]) {
      await scheduler.groups.set('mail', group, { rateLimit: { max: 1, per: 200 } });
    }
    await scheduler.groups.pause('mail', 'paused');
    const each = (n: number) => ({ group: `daily ${n % 600}` });
    await scheduler.enqueueMany('mail', [...Array(1200).keys()], { each });
    for (const group of ['paused', 'soon']) await scheduler.enqueueMany('mail', [1, 2, 3], { group });
    expect(await scheduler.runUntilIdle()).to.include({ idle: true, done: 603 });
    await scheduler.enqueueMany('mail', [1, 2, 3]);
    expect(await scheduler.runUntilIdle()).to.include({ idle: true, done: 3 });
  });

  it('ends though it takes many scans to look through the paused groups', async () => {
    const { scheduler } = tables;
    scheduler.handle('mail', () => {});
    for (let group = 0; group < 150; group++) await scheduler.groups.pause('mail', String(group));
    await scheduler.enqueueMany('mail', [...Array(10_500).keys()], { each: (n) => ({ group: String(n % 150) }) });
    await scheduler.enqueue('mail');
    expect(await scheduler.runUntilIdle()).to.include({ idle: true, done: 1 });
  });

  for (const group of [undefined, 'acme']) {
    it(`finds the freed keys among many that are blocked${group ? ', in a group' : ''}`, async () => {
      const { scheduler } = tables;
      scheduler.handle(defineTask<number>('mail', { ordered: true }), (n, job) => n < 600 && job.fail('no'));
      const each = (n: number) => ({ concurrencyKey: n % 600, group });
      const jobs = await scheduler.enqueueMany('mail', [...Array(1200).keys()], { each });
      expect(await scheduler.runUntilIdle()).to.include({ idle: true, failed: 600, done: 0 });
      await scheduler.jobs.cancel(jobs.slice(0, 20).map(({ id }) => id));
      expect(await scheduler.runUntilIdle()).to.include({ idle: true, done: 20 });
    });
  }

  it('runs all the jobs that an earlier run left waiting for their keys', async () => {
    tables.scheduler.handle('mail', () => {});
    await tables.insert(
      'jobs',
      Array.from({ length: 1000 }, (_, n) => ({ task: 'mail', concurrency_key: n % 500, held: 1 })),
    );
    expect(await tables.scheduler.runUntilIdle()).to.include({ idle: true, done: 1000 });
  });

  it('fires the periods that fell due since the last run, and its schedules are not orphans in between', async () => {
    const { scheduler } = tables;
    const periods = [];
    scheduler.cron('yearly', '0 0 1 6 *', (job) => void periods.push(job.period));
    const isOrphaned = async () => (await scheduler.schedules.get('yearly')).orphaned;
    expect(await scheduler.runUntilIdle()).to.include({ done: 0 });
    expect(await isOrphaned()).to.equal(false);

    await tables.query(
      'UPDATE tickrow_schedules SET next_at = next_at - INTERVAL 1 YEAR, changed_at = changed_at - INTERVAL 2 YEAR',
    );
    expect(await scheduler.runUntilIdle()).to.include({ done: 1 });
    expect(periods.map((period) => period.getUTCMonth())).to.deep.equal([5]);

    await scheduler.start();
    expect((await rejectionOf(scheduler.runUntilIdle())).code).to.equal('CONFLICT');
    await scheduler.stop();
    expect(await isOrphaned()).to.equal(true);
  });

  it('prunes once', async () => {
    tables.scheduler.handle(defineTask('mail', { keep: { done: '1h' } }), () => {});
    await tables.insert('jobs', Array(1200).fill({ task: 'mail', status: 'done', changed_at: ago(2 * HOUR) }));
    await tables.scheduler.runUntilIdle();
    expect(await tables.query('SELECT id FROM tickrow_jobs')).to.deep.equal([]);
  });

  it('stays until it has reaped a dead server’s job, and runs it', async () => {
    const proxy = await startProxy(tables.schema);
    const dying = newScheduler(proxy, { server: { name: 'dying' } });
    dying.handle('mail', untilAborted);
    await dying.start();
    const { id } = await dying.enqueue('mail');
    await until(async () => (await dying.jobs.get(id)).status === 'running');
    proxy.refuse();
    proxy.cut();
    await until(
      async () => (await tables.query('SELECT IS_FREE_LOCK(lock_name) AS free FROM tickrow_servers'))[0].free,
    );

    const clock = createClock();
    const scheduler = newScheduler(tables.schema, { clock });
    scheduler.handle('mail', () => {});
    await scheduler.migrate();
    const hurry = setInterval(() => clock.advance(1000), 100);
    cleanup(() => clearInterval(hurry));
    expect(await scheduler.runUntilIdle()).to.include({ idle: true, reaped: 1, done: 1 });
  });

  it('hands back what is still running near its timeout', async () => {
    tables.scheduler.handle('mail', untilAborted);
    await tables.scheduler.enqueue('mail');
    let [started, ran]: [boolean, unknown] = [false, undefined];
    tables.scheduler.on('started', () => (started = true));
    // On a slow machine the time can run out before the job has started.
    for (let timeout = 6000; !started && timeout < 100_000; timeout *= 2) {
      ran = await tables.scheduler.runUntilIdle({ timeout }).catch((error) => expect(error.code).to.equal('TIMEOUT'));
      if (!started) expect(ran).to.not.have.property('idle', true);
    }
    expect(ran).to.include({ idle: false, handedBack: 1 });
  });

  it('ends at a stop', async () => {
    const { scheduler } = tables;
    scheduler.handle('mail', untilAborted);
    await scheduler.enqueue('mail');
    scheduler.on('started', () => scheduler.stop({ grace: 0 }));
    expect(await scheduler.runUntilIdle()).to.include({ idle: false, handedBack: 1 });
  });

  it('rejects if the database is silent or out of reach', async () => {
    const proxy = await startProxy(tables.schema);
    proxy.refuse();
    expect((await rejectionOf(newScheduler(proxy).runUntilIdle())).code).to.equal('DATABASE_UNAVAILABLE');
    const silent = await startProxy(tables.schema);
    silent.stall();
    expect((await rejectionOf(newScheduler(silent).runUntilIdle({ timeout: 300 }))).code).to.equal('TIMEOUT');
  });
});
