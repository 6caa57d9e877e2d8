import { expect } from 'chai';
import { createGate, type Cluster } from '../cluster/cluster.ts';
import { describeTogether } from '../cluster/together.ts';
import { until } from '../support/until.ts';
import { EVERY_SECOND, hourly, rewind } from './ledger.ts';

const overlaps = (cluster: Cluster) => cluster.count(`error LIKE 'Overlap%'`);

describeTogether('live periods beside a schedule’s other jobs', (scenario) => {
  for (const extra of ['backfill', 'catch-up', 'trigger'] as const) {
    scenario(`lets a live period wait for a ${extra}’s running job, and go ahead of the rest`, async (cluster) => {
      const { schedules } = cluster.scheduler();
      const now = Math.floor((await cluster.now()) / 1000) * 1000;
      const rule = { name: 's', task: 't', cron: EVERY_SECOND, missed: 'all' } as const;
      await schedules.put({ ...rule, endAt: now });
      if (extra === 'catch-up') await rewind(cluster, 's', now - 2000);
      else if (extra === 'backfill') await schedules.backfill('s', now - 3000, now - 1000);
      else for (let count = 0; count < 3; count++) await schedules.trigger('s');

      const gate = createGate();
      await Promise.all([1, 2].map(() => cluster.start((s) => s.handle('t', gate.handler))));
      await until(() => gate.entered.length);
      const extras = (await cluster.query('SELECT id FROM tickrow_jobs')).map(({ id }: any) => String(id));
      const startAt = (await cluster.now()) + 1000;
      await schedules.put({ ...rule, missed: 'once', startAt });
      await until(async () => (await cluster.count(`status = 'pending'`)) >= 4);
      await schedules.pause('s');
      expect([gate.entered.length, await overlaps(cluster)]).to.deep.equal([1, 0]);

      gate.open();
      await until(async () => !(await cluster.count(`status IN ('pending', 'running')`)));
      const order = gate.entered.map(({ id }) => (extras.includes(id) ? 'x' : 'L')).join('');
      expect(order).to.match(/^xLL+xx$/);
    });
  }

  scenario('does not start a period that was put off beside the one that overtook it', async (cluster) => {
    const gate = createGate();
    const { schedules, jobs } = await cluster.start((s) => s.handle('other', () => {}));
    await schedules.put({ name: 's', task: 't', cron: EVERY_SECOND, overlap: 'wait' });
    await until(async () => (await cluster.count(`status = 'pending'`)) === 2);
    await schedules.pause('s');
    const first = String((await cluster.query('SELECT MIN(id) AS id FROM tickrow_jobs'))[0].id);
    await jobs.update(first, { delay: '1h' });
    await cluster.start((s) => s.handle('t', gate.handler));
    await until(() => gate.entered.length);

    await jobs.retry(first);
    await until(() => cluster.count(`id = ${first} AND (held OR status = 'running')`));
    expect((await cluster.job(first)).status).to.equal('pending');
    gate.open();
    await cluster.reaches(first, 'done');
  });

  for (const remade of [false, true]) {
    scenario(`runs once a misspelt task is ${remade ? 'deleted and made again' : 'corrected'}`, async (cluster) => {
      const server = await cluster.start((s) => s.handle('report', () => {}));
      const { schedules } = server;
      await schedules.put({ name: 's', task: 'reprot', cron: EVERY_SECOND });
      const { blockedBy, handled } = await until(() => schedules.get('s').then((found) => found!.blocked && found));
      expect([(await cluster.job(blockedBy!)).task, handled]).to.deep.equal(['reprot', false]);
      const codes = async () =>
        (await server.stats()).problems.map(({ code }) => code).filter((code) => /^SCH/.test(code));
      expect(await codes()).to.have.members(['SCHEDULE_BLOCKED', 'SCHEDULE_NO_HANDLER']);

      if (remade) await schedules.remove('s');
      await schedules.put({ name: 's', task: 'report', cron: EVERY_SECOND });
      await until(() => cluster.count(`status = 'done'`));
      await until(async () => (await codes()).length === 0);
    });
  }

  scenario('is blocked while a hung job makes it skip, and no longer once that has ended', async (cluster) => {
    const gate = createGate();
    const { schedules, jobs } = await cluster.start((s) => s.cron('s', EVERY_SECOND, gate.hold));
    const { blockedBy } = await until(() => schedules.get('s').then((found) => found!.blocked && found));
    expect(blockedBy).to.equal(gate.entered[0]!.id);
    expect((await schedules.list({ state: 'blocked' })).items).to.have.length(1);
    await jobs.cancel(blockedBy!);
    await cluster.reaches(blockedBy!, 'cancelled');
    expect((await schedules.get('s'))!.blockedBy).to.not.equal(blockedBy);
  });

  for (const earlier of ['removed', 'allowed'] as const) {
    scenario(`skips behind a running job from when the schedule was ${earlier}`, async (cluster) => {
      const { rule, hoursAgo } = await hourly(cluster);
      const gate = createGate();
      const { schedules } = await cluster.start((s) => s.handle('t', gate.handler));
      await schedules.put({ name: 's', task: 't', ...rule, overlap: earlier === 'allowed' ? 'allow' : 'skip' });
      await rewind(cluster, 's', hoursAgo(0));
      await until(() => gate.entered.length);
      if (earlier === 'removed') await schedules.remove('s');
      await schedules.put({ name: 's', task: 't', every: '1s' });
      await until(() => overlaps(cluster));
      expect(await cluster.count(`status IN ('pending', 'running')`)).to.equal(1);
    });
  }

  scenario('is failing by its latest period, whatever becomes of older ones and of triggers', async (cluster) => {
    const { rule, hoursAgo } = await hourly(cluster);
    let broken = true;
    const { schedules, jobs } = await cluster.start((s) => s.handle('t', (_, job) => broken && job.fail('no disk')));
    await schedules.put({ name: 's', task: 't', ...rule, missed: 'all' });
    await rewind(cluster, 's', hoursAgo(1));
    await until(async () => (await cluster.count(`status = 'failed'`)) === 2);
    const [latest, older] = (await schedules.get('s'))!.recent.map(({ jobId }) => jobId!);

    /** Waits until the schedule has noted the ending that `act` causes. */
    async function failingAfter(act: () => Promise<unknown>) {
      const noted = async () =>
        (await cluster.query('SELECT outcome_at AS at FROM tickrow_schedules'))[0].at?.getTime();
      const before = await until(noted);
      await act();
      const column = broken ? 'last_failure_at' : 'last_success_at';
      await until(async () => (await cluster.query(`SELECT ${column} AS at FROM tickrow_schedules`))[0].at > before);
      const [inView] = await cluster.query('SELECT failing FROM tickrow_v_schedules');
      const { failing } = (await schedules.get('s'))!;
      expect(Boolean(inView.failing)).to.equal(failing);
      return failing;
    }
    broken = false;
    expect(await failingAfter(() => jobs.retry(older!))).to.equal(true);
    expect(await failingAfter(() => schedules.trigger('s'))).to.equal(true);
    expect(await failingAfter(() => jobs.retry(latest!))).to.equal(false);
    broken = true;
    expect(await failingAfter(() => schedules.backfill('s', hoursAgo(5), hoursAgo(5)))).to.equal(false);
  });
});
