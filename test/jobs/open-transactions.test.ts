import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { cleanup } from '../support/database.ts';
import { until } from '../support/until.ts';
import { range, useStage } from './stage.ts';

const ROUNDS = 12;

// If anyone tries to lock the index entry of an uncommitted job, InnoDB records a lock for its transaction. Under
// REPEATABLE READ, a page split then extends that lock to the gap before the entry, where other jobs are inserted.
describe('an open REPEATABLE READ transaction', () => {
  const stage = useStage();

  async function begin() {
    const transaction = await stage.connect();
    await transaction.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ');
    await transaction.beginTransaction();
    cleanup(() => transaction.rollback());
    return transaction;
  }

  async function leaveOpen(task: string, options = {}) {
    const transaction = await begin();
    const { id } = await stage.scheduler().enqueue(task, 'open', { ...options, transaction });
    return { id, commit: () => transaction.commit() };
  }

  /** Runs enough jobs to fill several index pages. */
  async function keepBusy(task: string, { group = null as string | null, runAt = 'UTC_TIMESTAMP(3)' } = {}) {
    const connection = await stage.connect();
    await connection.query('SET SESSION innodb_lock_wait_timeout = 5');
    const row = connection.format(`(?, ?, ${runAt})`, [task, group]);
    for (let round = 0; round < ROUNDS; round++) {
      await connection.query(`INSERT INTO tickrow_jobs (task, \`group\`, run_at) VALUES ${range(300).map(() => row)}`);
      await until(async () => (await stage.count(`status IN ('pending', 'running')`)) === 0);
    }
  }

  async function serve(tasks, options?) {
    const server = stage.scheduler(options);
    for (const task of tasks) server.handle(task, () => {});
    await server.start();
  }

  const CLAIMS = {
    'a few jobs at a time': [{}, {}],
    'hundreds of jobs at a time': [{}, { concurrency: 500 }],
    'within a concurrency limit': [{ concurrency: 20 }, {}],
    'within a rate limit': [{ rateLimit: { max: 1_000_000, per: '1s' } }, {}],
    'with instant pickup': [{}, { pickup: 'instant' }],
  } as const;

  for (const [how, [limits, options]] of Object.entries(CLAIMS)) {
    it(`holds up no job of the task before its own, when servers claim ${how}`, async () => {
      const open = await leaveOpen('b');
      await serve([defineTask('a', limits), defineTask('b', limits)], options);
      await keepBusy('a');
      expect(await stage.count(`task = 'a' AND status = 'done'`)).to.equal(300 * ROUNDS);
      await open.commit();
      await stage.reaches(open.id, 'done');
    });
  }

  for (const [kind, options] of Object.entries({ delayed: { delay: '1h' }, 'less urgent': { priority: -1 } })) {
    it(`holds up no job of its own task, when its job is ${kind}`, async () => {
      await leaveOpen('a', options);
      await serve(['a']);
      await keepBusy('a');
      expect(await stage.count(`status = 'done'`)).to.equal(300 * ROUNDS);
    });
  }

  it('holds up no job that is delayed by less than its own', async () => {
    await leaveOpen('a', { delay: '1h' });
    await serve(['a'], { concurrency: 500 });
    await keepBusy('a', { runAt: 'UTC_TIMESTAMP(3) + INTERVAL 20000 MICROSECOND' });
    expect(await stage.count(`status = 'done'`)).to.equal(300 * ROUNDS);
  });

  for (const limits of [{}, { perGroup: { concurrency: 20 } }]) {
    it(`holds up no job of the group before its own${limits.perGroup ? ', within limits' : ''}`, async () => {
      const open = await leaveOpen('a', { group: 'y' });
      await stage.scheduler().enqueueMany('a', range(100), { each: (n: any) => ({ group: 'xy'[n % 2] }) });
      await serve([defineTask('a', limits)]);
      await keepBusy('a', { group: 'x' });
      expect(await stage.count(`status = 'done'`)).to.equal(100 + 300 * ROUNDS);
      await open.commit();
      await stage.reaches(open.id, 'done');
    });
  }

  for (const repeat of [false, true]) {
    it(`holds up no other name when it has ${repeat ? 'repeated' : 'sent'} a notification`, async () => {
      const server = stage.scheduler();
      server.handle('a', (name: any, job) => job.waitFor(name, { timeout: 'forever' }));
      await server.start();
      if (repeat) await server.notify('refunded:1');
      await server.notify('refunded:1', null, { transaction: await begin() });
      for (const name of ['paid:1', 'paid:2', 'shipped:1']) {
        const { id } = await server.enqueue('a', name);
        expect(await server.notify(name)).to.deep.equal({ created: true });
        await stage.reaches(id, 'done');
      }
    });
  }

  it('holds up no job after the pruner has come by', async () => {
    await stage.query(`INSERT INTO tickrow_jobs (task, status, changed_at) VALUES ('a', 'done', '2020-01-01')`);
    await leaveOpen('b');
    await serve(['a']);
    await until(async () => (await stage.count()) === 0);
    await keepBusy('a');
    expect(await stage.count(`status = 'done'`)).to.equal(300 * ROUNDS);
  });
});
