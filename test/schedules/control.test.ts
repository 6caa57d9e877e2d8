import { expect } from 'chai';
import { SKIP_REASONS } from '../../src/model/periods.ts';
import { complaints, createGate, useCluster } from '../cluster/cluster.ts';
import { refusal } from '../database/refusal.ts';
import { until } from '../support/until.ts';
import { EVERY_SECOND, expectAccounted, HOUR, hourly, ledger, moreDone, rewind } from './ledger.ts';

describe('pausing, triggering and backfilling', () => {
  const cluster = useCluster();

  async function putHourly(options: object = {}) {
    const { rule, hoursAgo } = await hourly(cluster);
    const scheduler = cluster.scheduler();
    await scheduler.schedules.put({ name: 's', task: 't', payload: 7, ...rule, ...options });
    return { ...scheduler, rule, hoursAgo };
  }

  it('records paused periods as skipped, and runs again after resume', async () => {
    const { schedules } = await cluster.start((s) => s.cron('s', EVERY_SECOND, () => {}));
    await schedules.pause('s');
    const made = await cluster.count(`status <> 'skipped'`);
    await until(() => cluster.count(`error = '${SKIP_REASONS.paused}'`));
    expect(await cluster.count(`status <> 'skipped'`)).to.equal(made);
    await schedules.resume('s');
    await moreDone(cluster, 's', 1);
    await expectAccounted(cluster, 's');
  });

  it('skips what came due in a pause that no server saw, and keeps the pause through a put', async () => {
    const { schedules, rule, hoursAgo } = await putHourly({ missed: 'all' });
    await schedules.pause('s');
    await schedules.put({ name: 's', task: 't', ...rule, missed: 'all', payload: 8 });
    await rewind(cluster, 's', hoursAgo(9));
    await schedules.resume('s');
    const rows = await expectAccounted(cluster, 's', HOUR);
    expect(rows.map(({ count, error }) => [count, error])).to.deep.equal([[10, SKIP_REASONS.paused]]);
  });

  it('also skips what was overdue when it was paused, so that a pause calls off a catch-up', async () => {
    const { schedules, hoursAgo } = await putHourly();
    await rewind(cluster, 's', hoursAgo(0));
    await schedules.pause('s');
    await schedules.resume('s');
    expect((await ledger(cluster, 's')).map(({ first, status }) => [first, status])).to.deep.equal([
      [hoursAgo(0), 'skipped'],
    ]);
  });

  it('triggers a run now, even while paused, and leaves the periods alone', async () => {
    const { schedules, jobs, hoursAgo } = await putHourly();
    await schedules.pause('s');
    await cluster.start((s) => s.handle('t', (payload, job) => [payload, job.schedule]));
    const made = await Promise.all([schedules.trigger('s'), schedules.trigger('s')]);
    for (const { id } of made) await cluster.reaches(id, 'done');
    expect((await jobs.get(made[0].id))!.result).to.deep.equal([7, 's']);
    expect(await schedules.get('s')).to.deep.include({ nextRunAt: new Date(hoursAgo(-1)), lastPeriod: null });
  });

  it('counts a triggered run toward overlap', async () => {
    const { schedules, hoursAgo } = await putHourly();
    await schedules.trigger('s');
    await rewind(cluster, 's', hoursAgo(0));
    await cluster.start();
    await until(() => cluster.count(`error = '${SKIP_REASONS.overlap}'`));
  });

  it('backfills the periods with no successful run, oldest first, and only once', async () => {
    const { schedules, hoursAgo } = await putHourly();
    const ran: number[] = [];
    await rewind(cluster, 's', hoursAgo(2));
    const server = await cluster.start((s) =>
      s.handle('t', (_, job) => (ran.push(+job.period!) === 2 ? job.fail('the first time') : undefined)),
    );
    await until(() => cluster.count(`status = 'done'`));
    const [failed] = (await schedules.backfill('s', hoursAgo(3), hoursAgo(3))).ids;
    await cluster.reaches(failed!, 'failed');

    const { periods, ids } = await schedules.backfill('s', new Date(hoursAgo(4)), new Date(hoursAgo(-5)));
    expect([periods, ids.length, ids[1]]).to.deep.equal([5, 4, failed]);
    for (const id of ids) await cluster.reaches(id, 'done');
    expect(ran).to.deep.equal([0, 3, 4, 3, 2, 1].map(hoursAgo));
    expect(await server.schedules.backfill('s', { from: hoursAgo(4), to: hoursAgo(0) })).to.deep.equal({
      periods: 5,
      ids: [],
    });
  });

  it('makes one job a period from backfills at the same time, and leaves due periods to the tick', async () => {
    const { hoursAgo } = await putHourly();
    await rewind(cluster, 's', hoursAgo(1));
    const results = await Promise.all(
      [1, 2, 3].map(() => cluster.scheduler().schedules.backfill('s', hoursAgo(9), hoursAgo(0))),
    );
    expect(results.flatMap(({ ids }) => ids)).to.have.length(8);
    await cluster.start();
    await until(() => cluster.count(`status = 'skipped'`));
    expect((await expectAccounted(cluster, 's', HOUR)).at(-1)!.last).to.equal(hoursAgo(0));
  });

  it('runs a backfilled period and a period that was already waiting one after the other', async () => {
    const { schedules, hoursAgo } = await putHourly();
    await rewind(cluster, 's', hoursAgo(0));
    await cluster.start();
    await until(() => cluster.count(`status = 'pending'`));
    await schedules.backfill('s', hoursAgo(1), hoursAgo(1));
    const gate = createGate();
    await cluster.start((s) => s.handle('t', gate.handler), { concurrency: 1 });
    await until(() => gate.entered.length);
    await cluster.start((s) => s.handle('t', gate.handler), { concurrency: 1 });
    await until(() => cluster.count(`held OR status = 'running' AND period > UTC_TIMESTAMP() - INTERVAL 1 HOUR`));
    expect(await cluster.count(`status = 'running'`)).to.equal(1);
    gate.open();
    await until(async () => (await cluster.count(`status = 'done'`)) === 2);
  });

  it('refuses a backfill that is backwards or too long, and makes nothing of the future', async () => {
    const { schedules } = cluster.scheduler();
    await schedules.put({ name: 's', task: 't', cron: EVERY_SECOND });
    const now = await cluster.now();
    expect((await refusal(schedules.backfill('s', now, now - 1))).message).to.include('from is after to');
    expect((await refusal(schedules.backfill('s', 0, now))).code).to.equal('TOO_LARGE');
    expect(await schedules.backfill('s', now + HOUR, now + 2 * HOUR)).to.deep.equal({ periods: 0, ids: [] });
  });

  it('repeats no period, and holds up no other schedule, when a cursor is set back by hand', async () => {
    const { hoursAgo } = await putHourly();
    await rewind(cluster, 's', hoursAgo(0));
    const server = await cluster.start((s) => s.handle('t', () => {}));
    await until(() => cluster.count(`status = 'done'`));
    await rewind(cluster, 's', hoursAgo(0));
    await until(
      async () => complaints(server).length || +(await server.schedules.get('s'))!.nextRunAt! === hoursAgo(-1),
    );
    expect([complaints(server), await cluster.count('1')]).to.deep.equal([[], 1]);
  });
});
