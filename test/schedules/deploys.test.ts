import { expect } from 'chai';
import { SKIP_REASONS } from '../../src/model/periods.ts';
import { systemClock, type Clock } from '../../src/runtime/clock.ts';
import { complaints, useCluster } from '../cluster/cluster.ts';
import { refusal } from '../database/refusal.ts';
import { startRewriter } from '../database/rewriter.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { EVERY_SECOND, expectAccounted, expectDistinct, HOUR, ledger, moreDone, rewind } from './ledger.ts';

/** Its long timers never fire, so a test cannot pass by the recheck that comes every 30 s. */
const withoutRecheck: Clock = {
  ...systemClock,
  after: (ms, callback) => (ms > 20_000 ? () => {} : systemClock.after(ms, callback)),
};

describe('schedules in code, across deploys', () => {
  const cluster = useCluster();
  const version = (cron: string) => cluster.start((s) => s.cron('s', cron, () => {}));
  const stored = async () => (await cluster.query('SELECT cron FROM tickrow_v_schedules'))[0].cron;
  const becomes = (cron: string) => until(async () => (await stored()) === cron);
  const row = async () => (await cluster.query('SELECT digest, next_at, changed_at FROM tickrow_schedules'))[0];

  it('changes nothing on a restart with the same definition', async () => {
    await (await version('0 0 1 1 *')).stop();
    const before = await row();
    await version(' 0  0 1 1 * ');
    expect(await row()).to.deep.equal(before);
  });

  it('keeps the stored definition while a live server declares it, then takes the newest, and rolls back', async () => {
    const [v1, v2, v3] = ['0 1 1 1 *', '0 2 1 1 *', '0 3 1 1 *'];
    const old = [await version(v1), await version(v1)];
    const [second, third] = [await version(v2), await version(v3)];
    await old[0]!.stop();
    expect(await stored()).to.equal(v1);
    await old[1]!.stop();
    expect(await until(async () => (await stored()) !== v1 && stored())).to.equal(v3);

    await version(v1);
    expect(await stored()).to.equal(v3);
    await Promise.all([second.stop(), third.stop()]);
    await becomes(v1);
  });

  it('loses and repeats no period when 8 servers declare it as it falls due, and keeps a pause through a deploy', async () => {
    const ran: number[] = [];
    const deploy = (count: number, overlap: 'allow' | 'wait') =>
      Promise.all(
        Array.from({ length: count }, () =>
          cluster.start((s) => s.cron('s', EVERY_SECOND, (job) => void ran.push(+job.period), { overlap })),
        ),
      );
    const first = await deploy(8, 'wait');
    await moreDone(cluster, 's', 2);
    await first[0]!.schedules.pause('s');
    const made = await cluster.count(`status <> 'skipped'`);

    const { digest } = await row();
    await Promise.all(first.slice(1).map((server) => server.stop()));
    const second = await deploy(8, 'allow');
    await first[0]!.stop();
    const replaced = await until(() => row().then((now) => now.digest !== digest && now));
    const [old] = await deploy(1, 'wait');
    const paused = () => cluster.count(`error = '${SKIP_REASONS.paused}'`);
    const pausedSoFar = await paused();
    await until(async () => (await paused()) >= pausedSoFar + 2);
    expect(await cluster.count(`status <> 'skipped'`)).to.equal(made);

    await old!.schedules.resume('s');
    await moreDone(cluster, 's', 1);
    expect(await row()).to.deep.include({ digest: replaced.digest, changed_at: replaced.changed_at });
    await expectAccounted(cluster, 's');
    expectDistinct(ran);
    expect(complaints(...first, ...second).filter(({ level }) => level === 'error')).to.deep.equal([]);
  });

  it('shows a schedule that no server declares as orphaned, and neither fires nor deletes it', async () => {
    await (await version('0 0 1 1 *')).stop();
    await rewind(cluster, 's', Date.parse('2020-01-01T00:00:00Z'));
    const { schedules } = await cluster.start((s) => s.cron('other', EVERY_SECOND, () => {}));
    await moreDone(cluster, 'other', 1);
    await until(async () => (await schedules.get('s'))!.orphaned);
    expect(await ledger(cluster, 's')).to.be.empty;
    await schedules.remove('s');
    expect(await schedules.get('s')).to.equal(null);
  });

  it('builds no backlog for an orphan that is paused or replaced by put', async () => {
    const declare = (s: any) => ['paused', 'put'].map((name) => s.cron(name, '0 * * * *', () => {}, { missed: 'all' }));
    await (await cluster.start(declare)).stop();
    await cluster.query('UPDATE tickrow_schedules SET next_at = next_at - INTERVAL 50 HOUR');
    const { schedules } = cluster.scheduler();
    await schedules.pause('paused');
    await schedules.resume('paused');
    await schedules.put({ name: 'put', task: 'other', cron: '@daily' });
    for (const name of ['paused', 'put'])
      expect((await expectAccounted(cluster, name, HOUR)).map(({ status }) => status)).to.deep.equal(['skipped']);
  });

  it('refuses to put or remove a schedule that a live server declares, and lets code take over a stored one', async () => {
    const { schedules } = cluster.scheduler();
    await schedules.put({ name: 's', task: 's', cron: '0 0 1 1 *' });
    await version('0 0 1 1 *');
    expect((await schedules.get('s'))!.source).to.equal('code');
    for (const call of [() => schedules.put({ name: 's', task: 't', cron: '@daily' }), () => schedules.remove('s')])
      expect((await refusal(call)).code).to.equal('CONFLICT');
    expect(await stored()).to.equal('0 0 1 1 *');
  });

  for (const verb of ['put', 'remove'] as const) {
    it(`stores its definition again if it starts just before a ${verb} of that schedule commits`, async () => {
      await (await version('0 0 1 1 *')).stop();
      const via = await startProxy(cluster);
      const { schedules } = cluster.scheduler({ via });
      const atCommit = via.stallBefore(/SELECT id, declared/, /COMMIT/);
      const changing = verb === 'put' ? schedules.put({ name: 's', task: 't', cron: '@daily' }) : schedules.remove('s');
      await atCommit;
      await cluster.start((s) => s.cron('s', '0 0 1 1 *', () => {}), { clock: withoutRecheck });
      via.resume();
      await changing;
      await until(async () => (await schedules.get('s'))?.source === 'code');
      expect(await stored()).to.equal('0 0 1 1 *');
    });
  }

  it('takes schedules that are declared during and after start', async () => {
    const server = cluster.scheduler({ clock: withoutRecheck });
    const starting = server.start();
    await until(async () => (await cluster.query('SELECT 1 FROM tickrow_servers')).length, { interval: 0 });
    server.cron('during', EVERY_SECOND, () => {});
    await starting;
    await until(() => cluster.count(`schedule = 'during' AND status = 'done'`));
    server.cron('after', EVERY_SECOND, () => {});
    await until(() => cluster.count(`schedule = 'after' AND status = 'done'`));
  });

  it('declares 300 schedules in a few round trips', async () => {
    let trips = 0;
    const via = await startRewriter(cluster, (sql) => ((trips += Number(sql.includes('tickrow_schedules'))), sql));
    await cluster.start((s) => Array.from({ length: 300 }, (_, n) => s.cron(`s${n}`, '@yearly', () => {})), { via });
    expect(trips).to.be.below(30);
    expect(
      await cluster.query(`SELECT 1 FROM tickrow_schedules WHERE source = 'code' AND next_at IS NOT NULL`),
    ).to.have.length(300);
  });
});
