import { expect } from 'chai';
import { until } from '../support/until.ts';
import { ago, everyItem, HOUR, MINUTE, rejectionOf, useTables } from './rows.ts';

describe('reading schedules', () => {
  const tables = useTables();
  const names = async (query: object) => (await tables.scheduler.schedules.list(query)).items.map(({ name }) => name);

  it('describes what put stored, with a rule that put takes back', async () => {
    const { schedules } = tables.scheduler;
    const rule = { cron: '0 9 * * 1-5', timezone: 'Europe/Berlin', startAt: '2100-01-01T00:00:00Z' };
    await schedules.put({ name: 'report', task: 'mail', payload: { tenant: 7 }, ...rule });
    const schedule = await schedules.get('report');
    expect(schedule).to.deep.include({
      task: 'mail',
      source: 'api',
      payload: { tenant: 7 },
      recent: [],
      declaredBy: [],
    });
    expect(schedule).to.include({ paused: false, orphaned: false, overdue: false, failing: false, ended: false });
    expect(schedule.description).to.include('At 09:00, on Monday through Friday (Europe/Berlin)');
    expect(schedule.nextRuns).to.have.length(10);
    expect(schedule.nextRuns.slice(0, 2)).to.eql([new Date('2100-01-01T08:00Z'), new Date('2100-01-04T08:00Z')]);

    await schedules.put({ name: 'report', task: 'mail', payload: schedule.payload, ...schedule.rule });
    expect(await schedules.get('report')).to.eql(schedule);
    expect(await schedules.get('Report')).to.equal(null);
  });

  it('follows a schedule in code as it fails, recovers and loses its server', async () => {
    const server = tables.open({ server: { name: 'web-1' } });
    let broken = true;
    server.cron('tick', '* * * * * *', (job) => broken && job.fail('no disk'));
    await server.start();
    const when = (condition) => until(async () => [await tables.scheduler.schedules.get('tick')].find(condition));

    const failing = await when(({ failing }) => failing);
    expect(failing).to.deep.include({ source: 'code', orphaned: false, declaredBy: ['web-1'], lastSuccessAt: null });
    const failed = failing.recent.find(({ status }) => status === 'failed');
    expect(failed).to.include({ error: 'no disk', manual: false, count: 1 });
    expect((await server.jobs.get(failed.jobId)).period).to.eql(failed.period);

    broken = false;
    await when(({ failing, lastSuccessAt }) => !failing && lastSuccessAt);
    await server.stop();
    const { orphaned, nextRuns, lastSuccessAt } = await tables.scheduler.schedules.get('tick');
    expect([orphaned, nextRuns]).to.eql([true, []]);
    expect(await tables.scheduler.schedules.lastSuccesses()).to.eql([{ name: 'tick', lastSuccessAt }]);
  });

  it('filters by state, source, task and name', async () => {
    const late = { next_at: ago(5 * MINUTE) };
    await tables.server({ schedules: ['Declared'] });
    await tables.server({ schedules: ['orphaned'], heartbeat_at: ago(MINUTE) });
    await tables.schedule('Declared', { source: 'code', task: 'ship' });
    await tables.schedule('orphaned', { source: 'code', ...late });
    await tables.schedule('overdue', late);
    await tables.schedule('paused', { paused: 1, ...late });
    await tables.schedule('ended', { next_at: null });
    await tables.schedule('failing', { last_success_at: ago(2 * HOUR), last_failure_at: ago(HOUR) });
    await tables.schedule('100%', { last_success_at: ago(HOUR), last_failure_at: ago(2 * HOUR) });

    for (const state of ['paused', 'orphaned', 'overdue', 'failing', 'ended']) {
      const { items } = await tables.scheduler.schedules.list({ state });
      expect(items.map((item) => [item.name, item[state]])).to.eql([[state, true]]);
    }
    expect(await names({ source: 'CODE' })).to.eql(['Declared', 'orphaned']);
    expect(await names({ task: 'ship' })).to.eql(['Declared']);
    expect(await names({ search: 'dEc' })).to.eql(['Declared']);
    expect(await names({ search: '%' })).to.eql(['100%']);
    const paged = await everyItem((cursor) => tables.scheduler.schedules.list({ limit: 2, cursor }));
    expect(paged.map(({ name }) => name)).to.eql([
      '100%',
      'Declared',
      'ended',
      'failing',
      'orphaned',
      'overdue',
      'paused',
    ]);
  });

  it('returns each schedule its own latest periods, and pages through the rest', async () => {
    const { schedules } = tables.scheduler;
    const hour = (n: number) => new Date(Date.UTC(2020, 0, 1, n));
    for (const name of ['a', 'b']) await tables.schedule(name);
    await tables.period('a', hour(1));
    await tables.period('a', hour(2), { suffix: ' skipped', status: 'skipped', last_period: hour(4), periods: 3 });
    await tables.period('a', hour(5), { suffix: ' manual 1', status: 'pending' });
    await tables.period('b', hour(9), { status: 'failed' });

    const { items } = await schedules.list({ recent: 2 });
    expect(items.map(({ recent }) => recent.map(({ status }) => status))).to.eql([['pending', 'skipped'], ['failed']]);
    const periods = await everyItem((cursor) => schedules.periods('a', { limit: 1, cursor }));
    expect(periods.map(({ period, lastPeriod, count, manual }) => [period, lastPeriod, count, manual])).to.eql([
      [hour(5), hour(5), 1, true],
      [hour(2), hour(4), 3, false],
      [hour(1), hour(1), 1, false],
    ]);
    expect((await rejectionOf(schedules.periods('c'))).code).to.equal('NOT_FOUND');
  });

  it('counts each period once, wherever a page ends', async () => {
    const day = (date) => new Date(`2020-03-0${date}T09:00:00Z`);
    await tables.schedule('report');
    // The 1st to the 4th succeeded and were pruned, and two of them have been run again.
    const record = { schedule: 'report', status: 'done', period: day(1), last_period: day(4), periods: 4 };
    await tables.insert('periods', [record]);
    for (const date of [1, 3]) await tables.period('report', day(date));
    // Release 0.1 kept a skipped row when it backfilled.
    await tables.period('report', day(5), { status: 'skipped', suffix: ' skipped', last_period: day(7), periods: 3 });
    for (const date of [5, 7]) await tables.period('report', day(date));

    for (const limit of [50, 1, 2, 3, 4, 5]) {
      const items = await everyItem((cursor) => tables.scheduler.schedules.periods('report', { cursor, limit }));
      const listed = items.map(({ period, status, count }) => `${period.getUTCDate()}: ${count} ${status}`);
      expect(listed.join(), `by ${limit}`).to.equal('7: 1 done,5: 1 skipped,5: 1 done,3: 1 done,1: 1 done,1: 2 done');
    }
  });

  it('marks a triggered period as manual', async () => {
    const { schedules } = tables.scheduler;
    await schedules.put({ name: 'report', task: 'mail', every: '1d' });
    expect(await schedules.periods('report')).to.eql({ items: [], next: null });
    await schedules.trigger('report');
    expect((await schedules.periods('report')).items[0]).to.include({ manual: true, status: 'pending' });
  });

  it('lists a schedule whose rule was spoilt by hand', async () => {
    await tables.schedule('a', { rule: { timezone: 'Europe/Berln' } });
    await tables.schedule('b');
    await tables.query("UPDATE tickrow_schedules SET rule = '{' WHERE name = 'b'");
    const { items } = await tables.scheduler.schedules.list();
    expect(items.map(({ description }) => /cannot be read/.test(description))).to.eql([true, true]);
  });
});
