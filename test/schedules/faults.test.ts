import { expect } from 'chai';
import { describeTogether } from '../cluster/together.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { EVERY_SECOND, expectAccounted, expectDistinct, HOUR, hourly, ledger, moreDone, rewind } from './ledger.ts';

describeTogether('periods under faults', (scenario) => {
  scenario(
    'fires each period once and never early, on clocks that are behind, ahead, or stepped either way',
    async (cluster) => {
      const servers = await Promise.all([-2000, 180_000, 0].map((skew) => cluster.spawn({ skew, crons: { s: {} } })));
      await moreDone(cluster, 's', 2);
      servers[2]!.send({ skew: -HOUR });
      servers[1]!.send({ skew: Date.parse('2096-02-29T12:00:00Z') - Date.now() });
      await moreDone(cluster, 's', 2);
      // Each clock must also be able to do it without the one before.
      for (const server of servers.slice(0, 2)) {
        server.signal('SIGTERM');
        await server.exited();
        await moreDone(cluster, 's', 3);
      }
      const rows = await expectAccounted(cluster, 's');
      expect(rows.filter(({ status, first, claimedAt }) => status === 'done' && claimedAt < first)).to.deep.equal([]);
      expectDistinct(servers.flatMap((server) => server.starts().map(({ period }) => period)));
    },
  );

  scenario('runs a period once, late, if the event loop is blocked from before it until 3 s after', async (cluster) => {
    const server = await cluster.spawn({ tasks: { t: {} } });
    const { schedules } = cluster.scheduler();
    await schedules.list();
    server.send('block');
    await server.message('blocked');
    const due = (await cluster.now()) + 1000;
    await schedules.put({ name: 's', task: 't', every: '1h', startAt: due });
    await rewind(cluster, 's', due); // A put that comes after `due` starts from the next period.
    await until(async () => (await cluster.now()) > due + 3000, { interval: 200 });
    server.child.stdin!.end();
    await until(() => cluster.count(`status = 'done'`), { interval: 200 });
    expect(server.starts().map(({ period, at }) => [period, at >= due + 3000])).to.deep.equal([[due, true]]);
    expect(await ledger(cluster, 's')).to.have.length(1);
  });

  scenario(
    'passes a schedule from one server to the next and back, with no replay once history is pruned',
    async (cluster) => {
      const ran: number[] = [];
      const [a, b] = [1, 2].map(() => cluster.scheduler({ keep: { done: '1s' } }));
      for (const server of [a!, b!]) server.handle('t', (_, job) => void ran.push(+job.period!));
      const { rule, hoursAgo } = await hourly(cluster);
      await a!.schedules.put({ name: 's', task: 't', ...rule, missed: 'all', endAt: hoursAgo(100) });
      await rewind(cluster, 's', hoursAgo(100));
      await a!.start();
      await until(() => ran.length === 1);
      await a!.stop();

      await cluster.query(`UPDATE tickrow_schedules SET rule = JSON_REMOVE(rule, '$.endAt'), next_at = ?`, [
        new Date(hoursAgo(99)),
      ]);
      await b!.start();
      await until(async () => ran.length >= 101 && !(await cluster.count('1')), { interval: 200, timeout: 180_000 });
      await b!.stop();

      await a!.start();
      await a!.schedules.put({ name: 's', task: 't', ...rule, missed: 'all' });
      await cluster.reaches((await a!.schedules.trigger('s')).id, 'done');
      expect(ran.slice(0, -1)).to.deep.equal(Array.from({ length: 101 }, (_, index) => hoursAgo(100 - index)));
    },
  );

  scenario('fires a period on another server when the one that fired last stops just before it', async (cluster) => {
    const ran = { a: [] as number[], b: [] as number[] };
    const start = (name: 'a' | 'b') =>
      cluster.start((s) => s.cron('s', EVERY_SECOND, (job) => void ran[name].push(+job.period)));
    const a = await start('a');
    await until(() => ran.a.length);
    await start('b');
    await until(async () => (await cluster.now()) % 1000 > 800);
    await a.stop();
    const before = ran.b.length;
    await until(() => ran.b.length >= before + 2);
    await expectAccounted(cluster, 's');
    expectDistinct([...ran.a, ...ran.b]);
  });

  for (const [step, stall, pattern] of [
    ['locking the schedule', 'stallAfter', /tickrow:lock-due/],
    ['inserting the job', 'stallAfter', /INSERT INTO `tickrow_jobs`/],
    ['committing the period', 'stallAfter', /tickrow:period-keys/],
    ['committing the claim', 'stallAfter', /tickrow:claim/],
    ['running the handler', 'stallBefore', /tickrow:succeed/],
  ] as const) {
    scenario(`fires a no-overlap schedule again unaided when its server is killed after ${step}`, async (cluster) => {
      const via = await startProxy(cluster);
      const ran: number[] = [];
      await cluster.start(); // It reaps, and declares nothing.
      const struck = via[stall](pattern);
      const doomed = await cluster.spawn({ via, crons: { s: {} } });
      await struck;
      await doomed.kill();
      via.cut();
      const killedAt = await cluster.now();
      await cluster.start((s) => s.cron('s', EVERY_SECOND, (job) => void ran.push(+job.period)));
      await until(() => ran.some((period) => period > killedAt));
      await expectAccounted(cluster, 's');
      expectDistinct(ran);
    });
  }
});
