import { hostname } from 'node:os';
import { expect } from 'chai';
import { defineTask, type RunOn } from '../../src/index.ts';
import { matchesPin, runOn } from '../../src/model/run-on.ts';
import { refusal } from '../database/refusal.ts';
import { EVERY_SECOND } from '../schedules/ledger.ts';
import { until } from '../support/until.ts';
import { useCluster } from './cluster.ts';

describe('runOn', () => {
  const cluster = useCluster();
  const start = (pin: RunOn, name: string, tags?: string) =>
    cluster.start((s) => [s.handle(defineTask('t', { runOn: pin }), () => name), s.handle('free', () => name)], {
      server: { name, tags },
    });

  /** Enqueues a pinned job, and checks that it still waits once a later, free one has run. */
  async function expectWaiting() {
    const client = cluster.scheduler();
    const { id } = await client.enqueue('t', null);
    await cluster.reaches((await client.enqueue('free', null)).id, 'done');
    expect(await cluster.job(id)).to.include({ status: 'pending', attempt: 0 });
    return id;
  }

  for (const pin of [
    { hosts: ['elsewhere', ` ${hostname().toUpperCase()} `] },
    { hosts: '127.0.0.1' },
    { tags: 'EU' },
  ]) {
    it(`matches a server by ${pin.tags ? 'tag' : Array.isArray(pin.hosts) ? 'host name' : 'address'}`, async () => {
      const server = await start(pin, 'a', 'gpu, eu');
      await cluster.reaches((await server.enqueue('t', null)).id, 'done');
    });
  }

  it('matches an IPv6 address however it is written', () => {
    const pin = runOn.parse({ hosts: ['2001:DB8:0:0::0001'] });
    expect(matchesPin(pin, { hosts: ['2001:db8::1'], tags: [] })).to.equal(true);
  });

  it('holds a job for a matching server, and says why', async () => {
    const other = await start({ tags: 'gpu' }, 'other');
    const id = await expectWaiting();
    expect((await other.jobs.explain(id))!.code).to.equal('PINNED_SERVER_DOWN');
    await start({ tags: 'gpu' }, 'pinned', 'gpu');
    expect(await cluster.reaches(id, 'done')).to.include({ result: '"pinned"' });
  });

  it('counts failoverAfter from when the last matching server stopped, however old the task is', async () => {
    const pin = { tags: 'gpu', failoverAfter: '1h' };
    const pinned = await start(pin, 'pinned', 'gpu');
    const age = () => cluster.query('UPDATE tickrow_tasks SET pinned_seen_at = pinned_seen_at - INTERVAL 1 HOUR');
    await age();
    await pinned.stop();
    await start(pin, 'standby');
    const id = await expectWaiting();
    await age();
    expect(await cluster.reaches(id, 'done')).to.include({ result: '"standby"' });
  });

  it('runs a pinned cron only on its server', async () => {
    const ran: string[] = [];
    for (const tags of ['web', 'cron'])
      await cluster.start((s) => s.cron('s', EVERY_SECOND, () => ran.push(tags), { runOn: { tags: 'cron' } }), {
        server: { tags },
      });
    await until(() => ran.length >= 3);
    expect([...new Set(ran)]).to.deep.equal(['cron']);
  });

  it('refuses a pin that names nothing', async () => {
    const error = await refusal(() => defineTask('t', { runOn: { hosts: '', failoverAfter: '1m' } }));
    expect(error.message).to.include('runOn: needs at least one host or tag');
  });
});
