import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { expectRefusal, idsOf, latch, range, useStage } from './stage.ts';

describe('uniqueKey', () => {
  const stage = useStage();
  const uniqueKey = 'k';

  it('gives the existing id and changes nothing, within one task', async () => {
    const producer = stage.scheduler();
    const { id } = await producer.enqueue('t', 'first', { uniqueKey: 7, delay: '1h' });
    const before = await stage.row(id);
    expect(await producer.enqueue('t', 'second', { uniqueKey: '7', priority: 5 })).to.deep.equal({
      id,
      created: false,
    });
    expect(await stage.row(id)).to.deep.equal(before);
    expect((await producer.enqueue('other', 1, { uniqueKey: 7 })).created).to.equal(true);
  });

  it('is held while the job waits, runs or backs off', async () => {
    const end = latch();
    const server = await stage.server(defineTask('t', { backoff: '1h' }), () => end.opened.then(() => expect.fail()));
    const parent = await server.enqueue('parent');
    const { id } = await server.enqueue('t', 1, { uniqueKey, dependsOn: parent.id });
    const isHeld = async () =>
      expect(await server.enqueue('t', 2, { uniqueKey })).to.deep.equal({ id, created: false });
    await isHeld();
    server.handle('parent', () => {});
    await stage.reaches(id, 'running');
    await isHeld();
    end.open();
    await stage.reaches(id, 'pending');
    await isHeld();
  });

  it('is free once the job is done, failed, cancelled or removed', async () => {
    const server = await stage.server('t', (ending, job) => ending === 'fail' && job.fail('no'));
    for (const ending of ['succeed', 'fail', 'cancel', 'remove', 'succeed']) {
      const byHand = ending === 'cancel' || ending === 'remove';
      const { id, created } = await server.enqueue('t', ending, { uniqueKey, delay: byHand ? '1h' : 0 });
      expect(created).to.equal(true);
      await (byHand ? server.jobs[ending](id) : stage.finished());
    }
  });

  it('outlives the removal of an earlier job with the key', async () => {
    const producer = stage.scheduler();
    const earlier = await producer.enqueue('t', 1, { uniqueKey });
    await producer.jobs.cancel(earlier.id);
    const { id } = await producer.enqueue('t', 2, { uniqueKey });
    await producer.jobs.remove(earlier.id);
    expect(await producer.enqueue('t', 3, { uniqueKey })).to.deep.equal({ id, created: false });
  });

  it('makes one job for each key under contention, in any order of keys', async () => {
    const calls = range(6).map((who) => {
      const producer = stage.scheduler();
      const keys = range(40).map((n) => (n * 7 + who * 11) % 40);
      const adding =
        who % 2
          ? producer.enqueueMany('t', keys, { each: (key) => ({ uniqueKey: key }) })
          : Promise.all(keys.map((key) => producer.enqueue('t', key, { uniqueKey: key })));
      return adding.then(async (jobs) => (expect(await stage.payloadsOf(jobs)).to.deep.equal(keys), jobs));
    });
    const jobs = (await Promise.all(calls)).flat();
    expect(jobs.filter((job) => job.created)).to.have.length(40);
    expect(await stage.count()).to.equal(40);
  });

  it('never has two handlers at once while producers race with workers', async () => {
    const task = defineTask('t', { keep: { done: 0 } });
    let [running, most] = [0, 0];
    const ran: string[] = [];
    const servers = await stage.servers(3, task, async (_, job) => {
      most = Math.max(most, ++running);
      ran.push(job.id);
      await stage.query('DO 0');
      running--;
    });
    const added: string[] = [];
    await Promise.all(
      servers.map(async (server) => {
        while (added.length < 20) {
          const { id, created } = await server.enqueue(task, 1, { uniqueKey });
          if (created) added.push(id);
        }
      }),
    );
    await stage.finished();
    expect(most).to.equal(1);
    expect(ran).to.have.members(added);
  });

  it('goes to a waiting call if the transaction that took it rolls back', async () => {
    const [producer, trx] = [stage.scheduler(), await stage.knex().transaction()];
    await producer.enqueue('t', 'undone', { uniqueKey, transaction: trx });
    const waiting = producer.enqueue('t', 'kept', { uniqueKey });
    await producer.enqueue('t', 'bystander');
    await trx.rollback();
    expect(await stage.payloadsOf([await waiting])).to.deep.equal(['kept']);
  });

  it('makes retry refuse a taken key, and take back a free one', async () => {
    const producer = stage.scheduler();
    const jobs: any[] = [];
    for (const n of range(3)) {
      jobs.push(await producer.enqueue('t', n, { uniqueKey }));
      if (n < 2) await producer.jobs.cancel(jobs[n].id);
    }
    await expectRefusal(producer.jobs.retry(jobs[0].id), 'CONFLICT', `job ${jobs[2].id}`);
    await producer.jobs.cancel(jobs[2].id);
    expect(await producer.jobs.retry(idsOf(jobs))).to.include({ changed: 1, refused: 2 });
    expect(await producer.enqueue('t', 3, { uniqueKey })).to.deep.equal({ id: jobs[0].id, created: false });
  });
});
