import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { startRewriter } from '../database/rewriter.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';
import { expectRefusal, abandoningClock, latch, range, useStage } from './stage.ts';

describe('job.transaction', () => {
  const stage = useStage();
  const once = defineTask('t', { maxAttempts: 1 });

  async function run(handler, task = once) {
    const server = await stage.server(task, (_, job) => handler(job, server));
    const ended = Promise.race(
      ['done', 'failed', 'cancelled', 'snoozed'].map((name: any) => new Promise((resolve) => server.on(name, resolve))),
    );
    const { id } = await server.enqueue(task);
    await ended;
    return { ...(await server.jobs.get(id))!, written: await stage.orders(), serverLogs: server.logs };
  }

  it('commits the writes with the flip to done, and its value is the result', async () => {
    const seen: unknown[] = [];
    const look = async (id) => seen.push([(await stage.row(id)).status, await stage.orders()]);
    const job = await run(async ({ id, transaction }) => {
      const value = await transaction(async (trx) => {
        await trx('orders').insert({ id: 1 });
        await look(id);
        return 'inner';
      });
      await look(id);
      seen.push(value);
      return 'outer';
    });
    expect(seen).to.deep.equal([['running', []], ['done', [1]], 'inner']);
    expect(job).to.include({ status: 'done', result: 'inner' });
  });

  it('leaves the database no plan for the flip to done that would lock other running jobs', async () => {
    let flip = '';
    const proxy = await startRewriter(stage.schema, (sql) => {
      flip = /UPDATE \/\* tickrow:succeed[^;]*/.exec(sql)?.[0] ?? flip;
      return sql;
    });
    const server = newScheduler(proxy);
    server.handle(once, (_, job) => job.transaction(() => {}));
    await server.start();
    await stage.reaches((await server.enqueue(once)).id, 'done');
    expect((await stage.query(`EXPLAIN ${flip}`))[0].possible_keys).to.equal('PRIMARY');
  });

  it('rolls back when its function throws, so that retries write exactly once', async () => {
    const job = await run(
      ({ attempt, transaction }) =>
        transaction(async (trx) => {
          await trx('orders').insert({ id: attempt });
          if (attempt < 3) throw new Error('not yet');
        }),
      defineTask('t', { backoff: 0 }),
    );
    expect(job).to.deep.include({ status: 'done', error: null, written: [3] });
  });

  it('only logs a throw that comes after it', async () => {
    const job = await run(async ({ transaction }) => {
      await transaction(() => 1);
      throw new Error('too late');
    });
    expect(job).to.include({ status: 'done', result: 1, attempt: 1 });
    expect(job.serverLogs.map((line) => line.error?.message)).to.include('too late');
  });

  it('may be tried again after it fails, but succeeds at most once', async () => {
    const codes: unknown[] = [];
    const job = await run(async ({ transaction }) => {
      const write = (id) => transaction((trx) => trx('orders').insert({ id })).catch(({ code }) => codes.push(code));
      await write('not a number');
      await Promise.all([write(1), write(2)]);
      await write(3);
    });
    expect(codes.slice(1)).to.deep.equal(['CONFLICT', 'CONFLICT']);
    expect(job).to.deep.include({ status: 'done', written: [1] });
  });

  it('is waited for if the handler forgets to', async () => {
    const job = await run(({ transaction }) => void transaction((trx) => trx('no_such_table').insert({ id: 1 })));
    expect(job.status).to.equal('failed');
  });

  it('fails the attempt if its function swallowed a deadlock', async () => {
    await stage.query('INSERT INTO orders (id) VALUES (1), (2)');
    // InnoDB ends the transaction that has written less.
    const rival = await stage.connect();
    await rival.beginTransaction();
    await rival.query('INSERT INTO orders (id) VALUES ?', [range(50).map((n) => [100 + n])]);
    await rival.query('UPDATE orders SET n = 1 WHERE id = 2');
    let swallowed;
    const job = await run(({ transaction }) =>
      transaction(async (trx) => {
        await trx('orders').where({ id: 1 }).update({ n: 5 });
        await Promise.all([
          rival.query('UPDATE orders SET n = 1 WHERE id = 1').then(() => rival.rollback()),
          trx('orders')
            .where({ id: 2 })
            .update({ n: 5 })
            .catch((error) => (swallowed = error.errno)),
        ]);
        await trx('orders').insert({ id: 3 });
      }),
    );
    expect(swallowed).to.equal(1213);
    expect(job).to.deep.include({ status: 'failed', written: [1, 2] });
    expect(job.error).to.include('deadlock');
    expect(await stage.count('n = 5', 'orders')).to.equal(0);
  });

  for (const end of ['commit', 'rollback']) {
    it(`writes nothing if its function calls trx.${end}()`, async () => {
      const job = await run(({ transaction }) =>
        transaction(async (trx) => {
          await trx('orders').insert({ id: 1 });
          await trx[end]();
        }),
      );
      expect(job).to.deep.include({ status: 'failed', written: [] });
    });
  }

  for (const [how, after] of Object.entries({ returns: () => {}, throws: () => expect.fail('later') })) {
    it(`fails for good if its function ${how} after a statement that commits`, async () => {
      const writeThenDrop = async (trx, id) => {
        await trx('orders').insert({ id });
        await trx.raw('DROP TABLE IF EXISTS absent');
        after();
      };
      const job = await run(
        ({ attempt, transaction }) => transaction((trx) => writeThenDrop(trx, attempt)),
        defineTask('t', { backoff: 0 }),
      );
      expect(job).to.deep.include({ status: 'failed', attempt: 1, written: [1] });
      expect(job.error).to.include('committed by itself');
    });
  }

  it('allows savepoints inside it', async () => {
    const job = await run(({ transaction }) =>
      transaction(async (trx) => {
        await trx.transaction((inner) => inner('orders').insert({ id: 1 }));
        await trx.transaction((inner) => inner('orders').insert([{ id: 2 }, { id: 1 }])).catch(() => {});
      }),
    );
    expect(job).to.deep.include({ status: 'done', written: [1] });
  });

  for (const [verb, status] of Object.entries({ snooze: 'pending', fail: 'failed' })) {
    it(`rolls back on job.${verb}, even if that is caught`, async () => {
      const job = await run((job) =>
        job.transaction(async (trx) => {
          await trx('orders').insert({ id: 1 });
          expect(() => job[verb]('1h')).to.throw();
        }),
      );
      expect(job).to.deep.include({ status, written: [] });
    });
  }

  it('rolls back if the job was cancelled meanwhile', async () => {
    const job = await run(({ id, transaction }) =>
      transaction(async (trx) => {
        await trx('orders').insert({ id: 1 });
        await stage.scheduler().jobs.cancel(id);
      }),
    );
    expect(job).to.deep.include({ status: 'cancelled', written: [] });
  });

  it('rolls back once another claim holds the row', async () => {
    let refusal;
    const server = await stage.server(once, async (_, { id, transaction }) => {
      await stage.query('UPDATE tickrow_jobs SET claim = claim + 1000 WHERE id = ?', [id]);
      refusal = await transaction((trx) => trx('orders').insert({ id: 1 })).catch((error) => error);
    });
    const { id } = await server.enqueue(once);
    expect((await until(() => refusal)).code).to.equal('CLAIM_LOST');
    expect(await stage.orders()).to.deep.equal([]);
    expect((await stage.row(id)).status).to.equal('running');
  });

  it('does not run its function once the attempt has ended', async () => {
    let late;
    await run((job) => void (late = job));
    await expectRefusal(
      late.transaction(() => expect.fail('it ran')),
      'CLAIM_LOST',
    );
  });

  it('commits though progress was stored after its snapshot', async () => {
    const strict = (await stage.query(`SHOW VARIABLES LIKE 'innodb_snapshot_isolation'`)).length > 0;
    const job = await run(({ id, transaction, progress }) =>
      transaction(async (trx) => {
        if (strict) await trx.raw('SET SESSION innodb_snapshot_isolation = ON');
        await trx('orders');
        progress(50);
        await until(async () => (await stage.row(id)).progress);
      }),
    );
    expect(job).to.include({ status: 'done', error: null });
  });

  it('enqueues follow-ups with the same commit, and releases its children', async () => {
    const task = defineTask<string>('t', { backoff: 0 });
    const ran: string[] = [];
    const server = await stage.server(task, (name, job) => {
      if (name !== 'parent') return void ran.push(name);
      return job.transaction(async (transaction) => {
        await server.enqueue(task, `follow-up ${job.attempt}`, { transaction });
        await server.enqueue(task, `child ${job.attempt}`, { transaction, dependsOn: job.id });
        if (job.attempt === 1) throw new Error('again');
      });
    });
    await server.enqueue(task, 'parent');
    await stage.finished();
    expect(ran).to.have.members(['follow-up 2', 'child 2']);
  });

  it('serves more handlers than it has connections, on several servers', async () => {
    await stage.servers(2, once, (id, job) => job.transaction((trx) => trx('orders').insert({ id })));
    await stage.scheduler().enqueueMany(once, range(100));
    await stage.finished();
    expect(await stage.orders()).to.deep.equal(range(100));
    expect(await stage.count(`status = 'done' AND attempt = 1`)).to.equal(100);
  });

  it('frees the connections and row locks of abandoned handlers', async () => {
    const [{ clock, abandon }, never] = [abandoningClock(), latch()];
    const task = defineTask<number>('t', { maxAttempts: 1, timeout: 50 });
    let stuck = 0;
    const server = await stage.server(
      task,
      (n, job) =>
        job.transaction(async (trx) => {
          await trx('orders').insert({ id: n % 5 });
          if (n < 5) await (stuck++, never.opened);
        }),
      { clock },
    );
    await server.enqueueMany(task, range(5));
    await until(() => stuck === 5);
    await abandon(5);
    await stage.finished();
    await server.jobs.wait((await server.enqueue(task, 5)).id, { timeout: '20s' });
    expect(await stage.orders()).to.deep.equal([0]);
  });
});
