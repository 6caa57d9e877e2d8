import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { refusal } from '../database/refusal.ts';
import { cleanup } from '../support/cleanup.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { complaints, createGate, useCluster, type TestScheduler } from './cluster.ts';

describe('stopping', () => {
  const cluster = useCluster();
  const states = async () =>
    (await cluster.query('SELECT state FROM tickrow_servers ORDER BY id')).map((row: any) => row.state);

  async function inMidJob(handler: (job: any, server: TestScheduler) => unknown, { task = {}, ...options }: any = {}) {
    let entered = false;
    const server = await cluster.start(
      (s) => s.handle(defineTask('t', task), (_, job) => ((entered = true), handler(job, s))),
      options,
    );
    const { id } = await server.enqueue('t', null);
    await until(() => entered);
    return { server, id };
  }

  it('claims no more, and waits for a job that enqueues another', async () => {
    const gate = createGate();
    const { server, id } = await inMidJob((job, s) => gate.hold(job).then(() => s.enqueue('t', null)));
    const stops = Promise.all([server.stop(), server.stop()]);
    await until(async () => (await states())[0] === 'stopping');
    gate.open();
    expect(await stops).to.deep.equal([{ stragglers: [] }, { stragglers: [] }]);
    expect((await cluster.job(id)).status).to.equal('done');
    expect([await cluster.count(`status = 'pending' AND server_id = 0`), await states(), server.logs]).to.deep.equal([
      1,
      ['stopped'],
      [],
    ]);
    expect(await server.stop()).to.deep.equal({ stragglers: [] });
  });

  it('aborts a job after the grace, and hands it back once it rejects', async () => {
    const gate = createGate();
    const { server, id } = await inMidJob(gate.hold);
    expect(await server.stop({ grace: '1s' })).to.deep.equal({ stragglers: [] });
    expect(gate.entered[0]!.signal.reason).to.include({ code: 'STOPPED' });
    expect(await cluster.job(id)).to.include({ status: 'pending', attempt: 0, failures: 0, crashes: 0 });
  });

  it('takes a handler that resolves after the abort for done', async () => {
    const { server, id } = await inMidJob((job) =>
      createGate()
        .hold(job)
        .catch(() => 'partial'),
    );
    await server.stop({ grace: 0 });
    expect(await cluster.job(id)).to.include({ status: 'done', result: '"partial"' });
  });

  it("fails a job with onCrash: 'fail' that it would hand back", async () => {
    const { server, id } = await inMidJob(createGate().hold, { task: { onCrash: 'fail' } });
    await server.stop({ grace: 0 });
    expect(await cluster.job(id)).to.include({ status: 'failed', attempt: 1 });
  });

  it('lets a later stop shorten the grace', async () => {
    const { server, id } = await inMidJob(createGate().hold);
    await Promise.all([server.stop({ grace: '1h' }), server.stop({ grace: 0 })]);
    expect((await cluster.job(id)).status).to.equal('pending');
  });

  it('lists a handler that ignores its signal, which keeps its claim while it runs', async () => {
    const gate = createGate();
    const { server, id } = await inMidJob(() => gate.opened, { server: { name: 'a' } });
    await cluster.start((s) => s.handle('t', () => 'the other server'));
    expect(await server.stop({ grace: 100 })).to.deep.equal({ stragglers: [{ id, task: 't' }] });
    const stoppedAt = await cluster.now();
    const heartbeat = async () =>
      (await cluster.query(`SELECT heartbeat_at FROM tickrow_servers WHERE name = 'a'`))[0].heartbeat_at;
    await until(async () => (await heartbeat()) > stoppedAt + 1500);
    gate.open();
    expect(await cluster.reaches(id, 'done')).to.include({ attempt: 1, result: null });
    await until(async () => (await states())[0] === 'stopped');
  });

  it('costs a job no attempt and no delay in three restarts', async () => {
    const gate = createGate();
    const { server, id } = await inMidJob(gate.hold, { task: { maxAttempts: 2, backoff: '1h' } });
    for (let restarts = 1; restarts <= 3; restarts++) {
      await server.stop({ grace: 0 });
      await server.start();
      await until(() => gate.entered.length > restarts);
    }
    gate.open();
    expect(await cluster.reaches(id, 'done')).to.include({ attempt: 1, failures: 0 });
    expect(gate.entered.map((job) => job.attempt)).to.deep.equal([1, 1, 1, 1]);
  });

  for (const step of [/tickrow_migrations/, /tickrow:register/, /tickrow:declare/, /tickrow:poll/]) {
    it(`stops during start, at ${step.source}`, async () => {
      const via = await startProxy(cluster);
      const server = cluster.scheduler({ via });
      server.handle('t', () => {});
      const { id } = await cluster.scheduler().enqueue('t', null);
      const reached = via.stallAfter(step);
      const starting = server.start();
      await reached;
      const stopping = server.stop();
      via.resume();
      await Promise.all([starting, stopping]);
      await until(() => via.connections() === 0);
      expect((await states()).filter((state: string) => state !== 'stopped')).to.deep.equal([]);
      expect([(await cluster.job(id)).server_id, server.logs]).to.deep.equal([0, []]);
    });
  }

  it('ends in the state of the last call, when starts and stops are not awaited', async () => {
    const server = await cluster.start();
    await Promise.all([server.start(), server.stop(), server.start(), server.stop()]);
    expect([(await server.health()).started, await states()]).to.deep.equal([false, ['stopped']]);
    await Promise.all([server.stop(), server.start(), server.start()]);
    expect([(await server.health()).started, await states()]).to.deep.equal([true, ['stopped', 'live']]);
  });

  it('can start after a start that failed', async () => {
    const via = await startProxy(cluster);
    const server = cluster.scheduler({ via });
    server.handle('t', () => {});
    void via.cutBefore(/tickrow:declare/);
    expect((await refusal(server.start())).code).to.equal('DATABASE_UNAVAILABLE');
    await server.start();
    await cluster.reaches((await server.enqueue('t', null)).id, 'done');
  });

  it('returns while a proxy forwards nothing, and warns of the outcome that it could not store', async () => {
    const via = await startProxy(cluster);
    const gate = createGate();
    const { server } = await inMidJob(gate.hold, { via });
    const midClaim = via.stallAfter(/task = 't' AND [^;]*SKIP LOCKED/);
    await cluster.scheduler().enqueue('t', null);
    await midClaim;
    via.stall();
    gate.open();
    expect(await server.stop({ grace: 200 })).to.deep.equal({ stragglers: [] });
    expect(
      complaints(server)
        .map(({ message }) => message)
        .join(),
    ).to.include('outcomes that the database had not taken');
    via.resume();
    await until(() => via.connections() === 0);
  });

  it('begins no write after it has resolved, when a silent heartbeat has held up the last ones', async () => {
    const via = await startProxy(cluster);
    const server = await cluster.start(() => {}, { via });
    await via.stallBefore(/tickrow:heartbeat/);
    await server.stop({ grace: 0 });
    await until(() => via.connections() === 1); // The proxy holds the silent one open.
    expect(await states()).to.deep.equal(['live']);
  });

  it('closes the connections that it is still opening', async () => {
    const via = await startProxy(cluster);
    const server = await cluster.start((s) => s.handle('t', () => {}), { via });
    const sockets = [];
    const onSocket = ({ socket }: any) => sockets.push(socket);
    subscribe('net.client.socket', onSocket);
    cleanup(() => unsubscribe('net.client.socket', onSocket));
    const opening = () => sockets.filter((socket) => !socket.destroyed && socket.remotePort === via.port).length;
    via.stall();
    via.cut();
    await until(() => opening() >= 2); // For the heartbeat and the poll.
    await server.stop({ grace: 0 });
    expect(opening()).to.equal(0);
  });

  it('refuses a grace that it cannot read, and keeps running', async () => {
    const server = await cluster.start();
    expect((await refusal(server.stop({ timeout: '5s' } as any))).message).to.include('unknown option "timeout"');
    expect((await refusal(server.stop({ grace: 'soon' }))).message).to.include('grace');
    expect((await server.health()).started).to.equal(true);
  });
});
