import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { ago, answered, HOUR, MINUTE, rejectionOf, useTables } from './rows.ts';

describe('stats', () => {
  const tables = useTables();
  const problems = async () => (await tables.scheduler.stats()).problems.map(({ code, names }) => [code, ...names]);

  it('describes empty tables', async () => {
    const stats = await tables.scheduler.stats();
    expect(stats).to.deep.include({ backlog: { value: 0, exact: true }, lag: 0, nextRuns: [], recentFailures: [] });
    expect(stats.series.points).to.have.length(120);
    expect(await problems()).to.eql([['NO_LIVE_SERVER']]);
  });

  it('counts what a running server did', async () => {
    const server = tables.open({ concurrency: 7 });
    server.handle(defineTask<boolean>('mail'), (works, job) => works || job.fail('no route'));
    await server.start();
    const [, , failed] = await server.enqueueMany('mail', [true, true, false]);
    await until(async () => {
      const { done, failed } = (await tables.scheduler.stats()).totals;
      return done === 2 && failed === 1;
    });
    const stats = await tables.scheduler.stats();
    expect(stats.counts).to.deep.include({ done: { value: 2, exact: true }, failed: { value: 1, exact: true } });
    expect(stats.recentFailures.map(({ id, error }) => [id, error])).to.eql([[failed.id, 'no route']]);
    expect(stats.servers).to.include({ live: 1, slots: 7 });
    expect(stats.problems).to.eql([]);
  });

  it('takes the lag from due jobs of tasks that are not paused', async () => {
    const runAt = ago(HOUR);
    await tables.job({ run_at: runAt });
    await tables.job({ run_at: ago(-HOUR) });
    await tables.job({ task: 'ship', run_at: ago(5 * HOUR) });
    await tables.scheduler.tasks.pause('ship');
    const { lag, now, backlog } = await tables.scheduler.stats();
    expect([lag, backlog.value]).to.eql([now - runAt.getTime(), 2]);
  });

  it('sums outcomes into even steps, with zeros between', async () => {
    const start = Math.floor(ago(3 * HOUR).getTime() / HOUR) * HOUR;
    const bucket = (ms: number) => ({ bucket: new Date(start + ms), done: 5, failed: 1, retried: 2, reaped: 3 });
    await tables.insert('stats', [0, 10 * MINUTE - 10_000, 20 * MINUTE, -30 * HOUR].map(bucket));
    const { series, totals } = await tables.scheduler.stats({ window: '1d' });
    const first = series.points.findIndex(({ at }) => at.getTime() === start);
    expect(series.step).to.equal(10 * MINUTE);
    expect(series.points.slice(first - 1, first + 3).map(({ done }) => done)).to.eql([0, 10, 0, 5]);
    expect(totals).to.eql({ done: 15, failed: 3, retried: 6, reaped: 9 });
    expect((await tables.scheduler.stats()).totals.done).to.equal(0);
    expect((await rejectionOf(tables.scheduler.stats({ window: '2d' }))).message).to.match(/window.*a minute to a day/);
  });

  it('names the problems that need a person, or only their cause when no server runs', async () => {
    for (const task of ['mail', 'unknown', 'paused', 'pinned']) await tables.job({ task });
    await tables.scheduler.tasks.pause('paused');
    await tables.schedule('late', { next_at: ago(HOUR) });
    await tables.schedule('old', { source: 'code', next_at: ago(2 * HOUR) });
    await tables.schedule('broken', { last_failure_at: ago(HOUR) });
    await tables.schedule('resting', { paused: 1 });
    expect(await problems()).to.eql([['NO_LIVE_SERVER'], ['TASK_PAUSED', 'paused'], ['SCHEDULE_FAILING', 'broken']]);

    await tables.server({ tasks: { mail: {}, pinned: { pinned: false } } });
    await tables.server({ name: 'web-2', ...(await tables.silence()) });
    expect(await problems()).to.eql([
      ['SERVER_SILENT', 'web-2'],
      ['NO_HANDLER', 'unknown'],
      ['PINNED_SERVER_DOWN', 'pinned'],
      ['TASK_PAUSED', 'paused'],
      ['SCHEDULE_OVERDUE', 'late'],
      ['SCHEDULE_FAILING', 'broken'],
      ['SCHEDULE_ORPHANED', 'old'],
    ]);
    const { schedules, nextRuns } = await tables.scheduler.stats();
    expect(schedules).to.eql({ total: 4, paused: 1, orphaned: 1, overdue: 1, failing: 1, blocked: 0, ahead: 0 });
    expect(nextRuns.map(({ schedule }) => schedule)).to.eql(['late', 'broken']);
  });

  it('shares one reading among callers, and reads afresh after a change of its own', async () => {
    const { scheduler } = tables;
    await tables.insert('jobs', Array(6000).fill({ task: 'mail', status: 'done' }));
    const id = await tables.job({ status: 'failed' });
    const readings = await Promise.all([scheduler.stats(), scheduler.stats({ window: '1d' })]);
    expect(readings[0].now).to.eql(readings[1].now);
    await scheduler.jobs.remove(id);
    expect((await scheduler.stats()).counts.failed.value).to.equal(0);
    await tables.job({ status: 'failed' });
    await until(async () => (await scheduler.stats()).counts.failed.value === 1);
  });
});

describe('health', () => {
  const tables = useTables();
  const healthy = (scheduler) => until(async () => [await scheduler.health()].find(({ ok }) => ok));

  it('is good with or without a start', async () => {
    expect(await healthy(tables.scheduler)).to.include({
      problem: null,
      ready: false,
      started: false,
      heartbeatAge: null,
    });
    await tables.scheduler.start();
    const { started, heartbeatAge } = await healthy(tables.scheduler);
    expect([started, typeof heartbeatAge]).to.eql([true, 'number']);
    await until(async () => (await tables.scheduler.health()).ready);
    const stopped = tables.scheduler.stop();
    expect((await tables.scheduler.health()).ready).to.equal(false);
    await stopped;
  });

  it('responds while the database refuses or stalls, and recovers', async () => {
    const proxy = await startProxy(tables.schema);
    const scheduler = tables.open({ database: proxy.url });
    proxy.refuse();
    const refused = await answered(scheduler.health);
    expect([refused.ok, refused.database.code]).to.eql([false, 'DATABASE_UNAVAILABLE']);
    expect(JSON.stringify(refused)).not.to.include(tables.schema.options.password || '\0');

    proxy.resume();
    await healthy(scheduler);
    proxy.stall();
    expect((await scheduler.health()).database).to.include({ ok: false, code: 'TIMEOUT' });
    proxy.resume();
    await healthy(scheduler);
  });

  it('says when the tables are missing', async () => {
    const scheduler = tables.open({ tablePrefix: 'other_', migrate: false });
    await until(async () => (await scheduler.health()).database.code === 'SCHEMA_MISSING');
  });
});
