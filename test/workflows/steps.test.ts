import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { z } from 'zod';
import { defineTask } from '../../src/index.ts';
import { abandoningClock, expectRefusal, latch, range, untilAborted, useStage } from '../jobs/stage.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

describe('steps', () => {
  const stage = useStage();
  const decline = () => Promise.reject(Object.assign(new TypeError('declined'), { code: 'E_CARD' }));
  const steps = (columns = 'name, status') =>
    stage.query(`SELECT ${columns} FROM tickrow_v_steps ORDER BY job_id, number`);

  async function start(handler, options = {}, serverOptions = {}) {
    const task = defineTask('t', { backoff: 0, ...options });
    const server = await stage.server(task, (_, job) => handler(job), serverOptions);
    const { id } = await server.enqueue(task);
    return { server, id, task, result: () => server.jobs.wait(id) };
  }

  it('run once, and give a replay the same values, through JSON', async () => {
    const [calls, seen]: any[][] = [[], []];
    const { result } = await start(async (job) => {
      seen.push([
        await job.step('date', () => (calls.push('date'), { at: new Date(0), none: undefined })),
        await job.step('nothing', () => {}),
      ]);
      if (job.attempt === 1) throw new Error('again');
    });
    await result();
    expect([calls, seen]).to.deep.equal([['date'], Array(2).fill([{ at: '1970-01-01T00:00:00.000Z' }, undefined])]);
  });

  it('count their own tries under one key, which no other step or job has', async () => {
    const keys = new Map<string, string[]>();
    const { server, task, result, id } = await start(
      async (job) => {
        for (const name of ['a', 'b']) {
          await job.step(name, ({ key, attempt }) => {
            keys.set(job.id + name, [...(keys.get(job.id + name) ?? []), key]);
            return attempt < 3 ? decline() : attempt;
          });
        }
      },
      { maxAttempts: 3 },
    );
    await result();
    await server.jobs.wait((await server.enqueue(task)).id);
    expect([...keys.values()].map((own) => [own.length, new Set(own).size])).to.deep.equal(Array(4).fill([3, 1]));
    expect(new Set([...keys.values()].flat()).size).to.equal(4);
    expect(await stage.row(id)).to.include({ attempt: 5, failures: 0 });
  });

  it('throw the same STEP_FAILED into every run once their tries are over, and not before', async () => {
    const caught: any[] = [];
    const { result } = await start(async (job) => {
      await job.step('charge', decline, { maxAttempts: 2 }).catch((error) => caught.push(error));
      await job.step('skip', decline, { retryIf: () => false }).catch(() => {});
      await job.sleep('pause', 1);
    });
    await result();
    expect(caught.length).to.be.within(1, 2);
    for (const error of caught) {
      expect(error).to.include({ code: 'STEP_FAILED', message: 'declined', step: 'charge' });
      expect(error.cause).to.include({ name: 'TypeError', code: 'E_CARD' }).and.not.be.an('error');
    }
    expect(await steps('tries')).to.deep.equal([{ tries: 2 }, { tries: 1 }, { tries: 0 }]);
  });

  for (const kind of ['step', 'transactionStep']) {
    it(`are retried in the same run if another step awaits a ${kind}`, async () => {
      const tries: number[] = [];
      const { result } = await start((job) => {
        const flaky = job[kind]('a', (...given) => (tries.push(given.at(-1).attempt) < 3 ? decline() : 'a'));
        return job.step('b', async () => `${await flaky}b`);
      });
      expect([await result(), tries]).to.deep.equal(['ab', [1, 2, 3]]);
      expect((await steps('tries')).map((step) => step.tries)).to.deep.equal([3, 1]);
    });
  }

  it('suspend as usual after a retry in the same run', async () => {
    const { id } = await start(async (job) => {
      const flaky = job.step('a', ({ attempt }) => (attempt === 1 ? decline() : 'a'));
      await job.step('b', () => flaky);
      await job.sleep('rest', '1h');
    });
    await stage.reaches(id, 'waiting');
    expect(await steps()).to.deep.equal([
      { name: 'a', status: 'done' },
      { name: 'b', status: 'done' },
      { name: 'rest', status: 'waiting' },
    ]);
  });

  it('fail the job for good, naming the step, if the handler lets that through', async () => {
    const { id } = await start((job) => job.step('charge', decline, { maxAttempts: 1 }));
    const row = await stage.reaches(id, 'failed');
    expect(row.attempt).to.equal(1);
    expect(row.error).to.equal('Step "charge" failed: TypeError: declined (E_CARD)');
  });

  it('never blame a step for a shutdown or a cancellation', async () => {
    const events: string[] = [];
    const handler = async (job) => {
      try {
        await job.step('slow', ({ signal }) => (events.push('ran'), untilAborted(signal)), { maxAttempts: 1 });
      } catch {
        events.push('refund');
      } finally {
        events.push('finally');
      }
    };
    const { server, id } = await start(handler);
    await until(() => events.length === 1);
    expect((await server.stop({ grace: 0 })).stragglers).to.deep.equal([]);
    expect(await stage.row(id)).to.include({ status: 'pending', attempt: 0 });
    await server.start();
    await until(() => events.length === 2);
    await server.jobs.cancel(id);
    await stage.reaches(id, 'cancelled');
    expect([events, await steps()]).to.deep.equal([['ran', 'ran'], []]);
  });

  it('go on after a shutdown without sitting out the backoff of a parallel step', async () => {
    let runs = 0;
    const { server } = await start((job) =>
      Promise.all([
        job.step('flaky', decline, { backoff: '1h' }),
        job.step('slow', ({ signal }) => ++runs > 1 || untilAborted(signal)),
      ]),
    );
    await until(() => stage.count(`status = 'retrying'`, 'tickrow_steps'));
    await server.stop({ grace: 0 });
    await server.start();
    await until(() => stage.count(`status = 'done'`, 'tickrow_steps'));
    expect(await steps('name, tries')).to.deep.equal([
      { name: 'flaky', tries: 1 },
      { name: 'slow', tries: 1 },
    ]);
  });

  it('lose a try to the timeout, and the handler then compensates in a run of its own', async () => {
    const { result } = await start(
      (job) =>
        job
          .step('slow', ({ signal }) => untilAborted(signal), { maxAttempts: 2 })
          .catch(({ cause }) => job.step('undo', () => cause.code)),
      { timeout: 300 },
    );
    expect(await result()).to.equal('TIMEOUT');
    expect((await steps('name, tries'))[0]).to.deep.equal({ name: 'slow', tries: 2 });
  });

  it('lose a try when they are abandoned', async () => {
    const [{ clock, abandon }, stuck] = [abandoningClock(), latch()];
    const handler = (job) => job.step('deaf', ({ attempt }) => (attempt === 1 ? stuck.opened : 'second'));
    const { result } = await start(handler, { timeout: 300 }, { clock });
    await abandon();
    expect(await result()).to.equal('second');
  });

  for (const [misuse, text, handler, options] of [
    [
      'a name that is used twice',
      '"a" was used twice',
      async (job) => [await job.step('a', () => 1), await job.step('a', () => 2)],
    ],
    [
      'a step inside a step',
      '"b" is inside step "a"',
      (job) => job.step('a', () => sleep(1).then(() => job.step('b', () => 1))),
    ],
    ['a sleep inside a step', '"b" is inside step "a"', (job) => job.step('a', () => job.sleep('b', 1))],
    ['a sleep inside a transaction', 'inside job.transaction', (job) => job.transaction(() => job.sleep('b', 1))],
    [`a sleep under onCrash: 'fail'`, `onCrash: 'fail'`, (job) => job.sleep('b', 1), { onCrash: 'fail' }],
    ['a step inside a transaction', 'inside job.transaction', (job) => job.transaction(() => job.step('b', () => 1))],
    ['a transaction inside a step', 'use job.transactionStep', (job) => job.step('a', () => job.transaction(() => 1))],
    ['a sleep with no name', `job.sleep('grace', '1d')`, (job) => job.sleep('5s')],
    ['a wait with no timeout', 'job.waitFor b', (job) => job.waitFor('b')],
    ['a circular value', 'value of step "a"', (job) => job.step('a', () => globalThis).catch(() => 'caught')],
    ['too many bytes', '16 MiB', (job) => Promise.all(range(9).map((n) => job.step(`s${n}`, () => 'x'.repeat(2e6))))],
    ['too many steps', '10,000 steps', (job) => Promise.all(range(10_001).map((n) => job.step(`s${n}`, () => {})))],
    ['a child with a uniqueKey', 'no uniqueKey', (job) => job.run('a', 'child', null, { uniqueKey: 'k' })],
  ] as any[]) {
    it(`fail the job at once for ${misuse}`, async () => {
      const { id } = await start(handler, options);
      const row = await stage.reaches(id, 'failed');
      expect(row.error).to.include(text);
      expect(row.attempt).to.equal(1);
    });
  }

  it('say so in the log of a job that job.transaction has already finished', async () => {
    const { server, id } = await start((job) => job.transaction(() => 1).then(() => job.sleep('late', 1)));
    const [line] = await until(
      async () => (await server.jobs.get(id))!.logs.length > 0 && (await server.jobs.get(id))!.logs,
    );
    expect(line!.message).to.include('"late" comes after job.transaction');
  });

  it('fail the job for a sleep inside withLock, and free the lock', async () => {
    const locks = stage.scheduler();
    const { id } = await start((job) => locks.withLock('l', { atMostFor: '1h' }, () => job.sleep('b', 1)));
    expect((await stage.reaches(id, 'failed')).error).to.include('inside withLock');
    await until(async () => (await locks.withLock('l', { atMostFor: '1s' }, () => {})).acquired);
  });

  it('fail the job for a step inside withLock, whose retry would find the lock still held', async () => {
    const locks = stage.scheduler();
    const { id } = await start((job) => locks.withLock('m', { atMostFor: '2m' }, () => job.step('a', decline)));
    await stage.finished();
    const { status, error } = await stage.row(id);
    expect(status).to.equal('failed');
    expect(error).to.include('"a" is inside withLock');
    await until(async () => (await locks.withLock('m', { atMostFor: '1s' }, () => {})).acquired);
  });

  it('may take a lock themselves, and run under one that middleware holds', async () => {
    const server = stage.scheduler();
    const locked = (name, work) => server.withLock(name, { atMostFor: '2m' }, work);
    server.use((_, next) => locked('outer', next));
    server.handle('t', (_, job) => job.step('a', () => locked('inner', () => 1)));
    await server.start();
    expect(await server.jobs.wait((await server.enqueue('t')).id)).to.include({ acquired: true, value: 1 });
  });

  describe('in a transaction', () => {
    const book = (job) =>
      job.transactionStep('book', async (trx, { attempt }) => {
        await trx.raw('INSERT INTO orders (id, n) VALUES (1, 1) ON DUPLICATE KEY UPDATE n = n + 1');
        return attempt === 1 ? decline() : 'booked';
      });

    for (const fault of ['cutBefore', 'cutAfter']) {
      it(`write exactly once through a failed try and a ${fault} of the commit`, async () => {
        const via = await startProxy(stage.schema);
        const server = newScheduler(via);
        const struck = via[fault](/tickrow:checkpoint[^]*'transactionStep', 'done'/, /COMMIT/);
        server.handle(defineTask('t', { backoff: 0, maxAttempts: 2 }), (_, job) => book(job));
        await server.start();
        const { id } = await server.enqueue('t');
        await struck;
        expect(await stage.reaches(id, 'done')).to.include({ result: '"booked"' });
        expect(await stage.query('SELECT n FROM orders')).to.deep.equal([{ n: 1 }]);
      });
    }
  });

  describe('that wait', () => {
    it('give up their slot and their attempt, and throw nothing into the handler', async () => {
      const events: string[] = [];
      const { server, id, task } = await start(
        (job) => job.sleep('long', '3d').finally(() => events.push('finally')),
        { concurrency: 1 },
        { concurrency: 1 },
      );
      server.use((_, next) => next().then(() => events.push('next')));
      server.on('suspended', () => events.push('suspended'));
      expect(await stage.reaches(id, 'waiting')).to.include({ attempt: 0 });
      await stage.reaches((await server.enqueue(task)).id, 'waiting');
      await until(() => events.at(-1) === 'suspended' && events.includes('next'));
      expect(events).not.to.include('finally');
    });

    it('sleep from the first time that they are reached, and never end early', async () => {
      const { result } = await start(async (job) => {
        await job.sleep('nap', 300);
        await job.sleep('past', new Date(0));
      });
      await result();
      const [nap] = await steps('started_at, finished_at');
      expect(nap.finished_at - nap.started_at).to.be.at.least(300);
    });

    it('get a notification that came before or after, and the first of its name stands', async () => {
      const producer = stage.scheduler();
      expect([await producer.notify('early', 1), await producer.notify('early', 2)]).to.deep.equal([
        { created: true },
        { created: false },
      ]);
      const { id, result } = await start(async (job) => [
        await job.waitFor('early', { timeout: 0 }),
        await job.waitFor('step', { notification: 'läte', timeout: 'forever', schema: z.coerce.number() }),
        await job.waitFor('never', { timeout: 10 }),
      ]);
      await stage.reaches(id, 'waiting');
      await producer.notify('läte', '7');
      expect(await result()).to.deep.equal([
        { timedOut: false, data: 1 },
        { timedOut: false, data: 7 },
        { timedOut: true },
      ]);
      await until(
        async () =>
          (await stage.count('TRUE', 'tickrow_subscriptions')) + (await stage.count('TRUE', 'tickrow_timers')) === 0,
      );
    });

    it('are decided by the deadline, however late the job resumes', async () => {
      const { server, task } = await start((job) => job.waitFor(`n${job.id}`, { timeout: '1h' }));
      await server.enqueue(task);
      await until(async () => (await stage.count(`status = 'waiting'`)) === 2);
      await server.stop();
      const [{ id: timely }, { id: late }] = await stage.query('SELECT id FROM tickrow_jobs ORDER BY id');
      await stage.query(
        `INSERT INTO tickrow_notifications (name, created_at) VALUES ('n${timely}', '2020-01-01'), ('n${late}', '2020-01-03')`,
      );
      await stage.query(`UPDATE tickrow_steps SET wake_at = '2020-01-02'`);
      await server.start();
      expect([await server.jobs.wait(timely), await server.jobs.wait(late)]).to.deep.equal([
        { timedOut: false },
        { timedOut: true },
      ]);
    });

    it('are woken by a transaction that began before they did, and only if it commits', async () => {
      const [db, producer] = [await stage.connect(), stage.scheduler()];
      await db.beginTransaction();
      await producer.notify('paid', 'never', { transaction: db });
      await db.rollback();
      await db.beginTransaction();
      expect(await producer.notify('paid', 'yes', { transaction: db })).to.deep.equal({ created: true });
      const { id, result } = await start((job) => job.waitFor('paid', { timeout: 'forever' }));
      await stage.reaches(id, 'waiting');
      await db.commit();
      expect(await result()).to.deep.equal({ timedOut: false, data: 'yes' });
    });

    it('are woken by an INSERT whose name ends in a space, though their row was locked at first', async () => {
      const { id, result } = await start((job) => job.waitFor('paid', { timeout: 'forever' }));
      await stage.reaches(id, 'waiting');
      const db = await stage.connect();
      await db.beginTransaction();
      await db.query('SELECT 1 FROM tickrow_jobs WHERE id = ? FOR UPDATE', [id]);
      await stage.query(`INSERT INTO tickrow_notifications (name) VALUES ('paid '), ('other')`);
      await until(() => stage.count(`name = 'other' AND delivered`, 'tickrow_notifications'));
      expect(await stage.count('delivered', 'tickrow_notifications')).to.equal(1);
      await db.commit();
      expect(await result()).to.deep.equal({ timedOut: false });
    });

    it('are kept from an INSERT whose data is not JSON, but get deep data from notify', async () => {
      const { id, server, result } = await start((job) => job.waitFor('paid', { timeout: 'forever' }));
      await stage.reaches(id, 'waiting');
      for (const text of ['yes', '{amount:500}', '', '1,"timedOut":true']) {
        const insert = stage.query(`INSERT INTO tickrow_notifications (name, data) VALUES ('paid', '${text}')`);
        expect(await insert.catch((error) => error.message)).to.include('tickrow_data_is_json');
      }
      const data = JSON.parse(`${'['.repeat(90)}${']'.repeat(90)}`);
      await server.notify('paid', data);
      expect(await result()).to.deep.equal({ timedOut: false, data });
    });

    it('are all woken by one notification', async () => {
      const { server, task } = await start(
        (job) => job.waitFor('go', { timeout: 'forever' }),
        {},
        { concurrency: 200 },
      );
      await server.enqueueMany(task, range(1200));
      await until(async () => (await stage.count(`status = 'waiting'`)) === 1201);
      await stage.query(`INSERT INTO tickrow_notifications (name) VALUES ('go')`);
      await stage.finished();
      expect(await stage.count(`status = 'done'`)).to.equal(1201);
    });

    it('end while another step of their job is still running', async () => {
      const slow = latch();
      const { server, result } = await start(async (job) => {
        void job.step('slow', () => slow.opened);
        await Promise.all([job.sleep('nap', 50), job.waitFor('poke', { timeout: 'forever' })]);
        slow.open();
      });
      await until(() => stage.count(`name = 'nap' AND status = 'done'`, 'tickrow_steps'));
      await server.notify('poke');
      await result();
      expect((await steps()).map(({ status }) => status)).to.deep.equal(['done', 'done', 'done']);
    });

    it('do not strand a handler that goes on from a race with something that is no step', async () => {
      const { result } = await start(async (job) => {
        await Promise.race([job.sleep('short', 1), job.waitFor('loser', { timeout: 'forever' })]);
        await sleep(100);
        return 'finished';
      });
      expect(await result()).to.equal('finished');
    });

    it('keep an expired notification only until its readers have it', async () => {
      const { server, id, result } = await start((job) => job.waitFor('a', { timeout: 'forever' }), {
        keep: { failed: '1s' },
      });
      await stage.reaches(id, 'waiting');
      await server.tasks.pause('t');
      for (const name of ['a', 'b']) await server.notify(name, name, { keep: 0 });
      await until(async () => (await stage.count('TRUE', 'tickrow_notifications')) === 1);
      await server.tasks.resume('t');
      expect(await result()).to.include({ data: 'a' });
      await until(async () => (await stage.count('TRUE', 'tickrow_notifications')) === 0);
    });
  });

  describe('under jobs.retry', () => {
    it('keep what is done, and the failed one gets new tries under its key', async () => {
      const calls: string[] = [];
      const { server, id, result } = await start(async (job) => {
        await job.step('first', () => calls.push('first'));
        await job.step('second', ({ key }) => (calls.push(key) === 2 ? decline() : 0), { maxAttempts: 1 });
      });
      await stage.reaches(id, 'failed');
      await server.jobs.retry(id);
      await result();
      expect(calls).to.deep.equal(['first', calls[1], calls[1]]);

      await server.jobs.retry(id);
      await result();
      expect(calls.slice(3, 4)).to.deep.equal(['first']);
      expect(calls[4]).not.to.equal(calls[1]);
    });

    it('end a backoff that the job was woken during, but no sleep', async () => {
      const { server, id } = await start(async (job) => {
        const flaky = job.step('flaky', ({ attempt }) => (attempt === 1 ? decline() : attempt), { backoff: '1h' });
        await Promise.all([flaky, job.waitFor('go', { timeout: 'forever' })]);
        await job.sleep('rest', '1h');
      });
      await until(() => stage.count(`status = 'pending' AND suspended`));
      await server.notify('go');
      await stage.reaches(id, 'waiting');
      await expectRefusal(server.jobs.retry(id, { from: 'flaky' }), 'CONFLICT', 'cancel it first');
      await server.jobs.retry(id);
      await until(() => stage.count(`name = 'rest'`, 'tickrow_steps'));
      await stage.reaches(id, 'waiting');
      await expectRefusal(server.jobs.retry(id), 'CONFLICT', 'is suspended');
    });

    it('are not retried past a compensation', async () => {
      const { server, id } = await start(async (job) => {
        await job.step('ship', decline, { maxAttempts: 1 }).catch(async (error) => {
          await job.step('refund', () => {});
          throw error;
        });
      });
      await stage.reaches(id, 'failed');
      await expectRefusal(server.jobs.retry(id), 'CONFLICT', 'went on after its step "ship" failed');
    });

    for (const [how, cutShort] of Object.entries({
      'job.fail': (job) => job.fail('The card is closed'),
      'a circular value': () => globalThis,
    })) {
      it(`are not retried past a compensation that ${how} left with no record`, async () => {
        let shipments = 0;
        const { server, id, result } = await start(async (job) => {
          const ship = job.step('ship', () => (++shipments > 1 ? 'shipped' : decline()), { maxAttempts: 1 });
          return ship.catch(() => job.step('refund', () => cutShort(job)));
        });
        await stage.reaches(id, 'failed');
        await expectRefusal(server.jobs.retry(id), 'CONFLICT', 'went on after its step "ship" failed');
        await server.jobs.retry(id, { from: 'ship' });
        expect(await result()).to.equal('shipped');
      });
    }

    it('are not retried if they failed during the compensation for a parallel step', async () => {
      const refunding = latch();
      const { server, id } = await start(async (job) => {
        const pack = job.step('pack', () => refunding.opened.then(decline), { maxAttempts: 1 });
        await Promise.all([job.step('ship', decline, { maxAttempts: 1 }), pack]).catch(async (error) => {
          await job.step('refund', () => (refunding.open(), pack.catch(() => {})));
          throw error;
        });
      });
      await stage.reaches(id, 'failed');
      expect(await stage.count(`status = 'failed'`, 'tickrow_steps')).to.equal(2);
      await expectRefusal(server.jobs.retry(id), 'CONFLICT', 'went on after its step "ship" failed');
    });

    it('have it on record that a compensation follows a failure before that starts, in case of a crash', async () => {
      const followed = () => stage.count('followed', 'tickrow_steps');
      const { result } = await start(async (job) => {
        await job.step('ship', decline, { maxAttempts: 1 }).catch(() => {});
        const before = await followed();
        return [before, ...(await Promise.all([job.step('refund', followed), job.step('apologise', followed)]))];
      });
      expect(await result()).to.deep.equal([0, 1, 1]);
    });

    it('count no compensation that came too late to start', async () => {
      let shipments = 0;
      const { server, id, result } = await start(async (job) => {
        try {
          const ship = job.step('ship', () => (++shipments > 1 ? 'shipped' : decline()), { maxAttempts: 1 });
          return await ship.catch(() => job.fail('Out of stock'));
        } finally {
          await job.step('tidy', () => {});
        }
      });
      await stage.reaches(id, 'failed');
      await server.jobs.retry(id);
      expect(await result()).to.equal('shipped');
    });
  });

  it('run a compensation that the handler began just before it threw', async () => {
    const { id } = await start(async (job) => {
      const ship = job.step('ship', decline, { maxAttempts: 1 });
      await Promise.all([ship.catch(() => job.step('refund', () => {})), ship]);
    });
    await stage.reaches(id, 'failed');
    expect(await steps()).to.deep.equal([
      { name: 'ship', status: 'failed' },
      { name: 'refund', status: 'done' },
    ]);
  });

  it('finish a compensation that a cancellation cut short', async () => {
    const [calls, refunding] = [[] as string[], latch()];
    const { server, id, result } = await start(async (job) => {
      try {
        return await job.step('ship', () => (calls.push('ship') > 1 ? 'shipped' : decline()), { maxAttempts: 1 });
      } catch {
        return job.step('refund', async ({ signal }) => {
          if (calls.push('refund') > 2) return 'refunded';
          refunding.open();
          await untilAborted(signal);
          signal.throwIfAborted();
        });
      }
    });
    await refunding.opened;
    await server.jobs.cancel(id);
    await stage.reaches(id, 'cancelled');
    await server.jobs.retry(id);
    expect([await result(), calls]).to.deep.equal(['refunded', ['ship', 'refund', 'refund']]);
  });

  it('no longer keep the payload from changing once they are all forgotten', async () => {
    const { server, id, result } = await start((job) => job.step('a', () => job.payload));
    await result();
    await server.tasks.pause('t');
    await server.jobs.retry(id);
    await server.jobs.update(id, { payload: 2 });
    await server.tasks.resume('t');
    expect(await result()).to.equal(2);
  });

  it('keep their own payload through a backfill of their period', async () => {
    let broken = true;
    const server = await stage.server(defineTask('t', { maxAttempts: 1 }), async (payload, job) => [
      await job.step('a', () => payload),
      await job.step('b', () => (broken ? decline() : payload)),
    ]);
    const [schedule, day] = [{ name: 'yearly', task: 't', cron: '0 0 1 1 *' }, '2020-01-01T00:00Z'];
    await server.schedules.put({ ...schedule, payload: 1 });
    const [id] = (await server.schedules.backfill('yearly', day, day)).ids;
    await stage.reaches(id, 'failed');
    broken = false;
    await server.schedules.put({ ...schedule, payload: 2 });
    await server.schedules.backfill('yearly', day, day);
    expect(await server.jobs.wait(id)).to.deep.equal([1, 1]);
    await server.schedules.backfill('yearly', day, day, { rerun: true });
    expect(await server.jobs.wait(id)).to.deep.equal([2, 2]);
  });

  it('go with their job', async () => {
    const handler = async (job) => [await job.step('a', () => 1), await job.sleep('b', 1)];
    const { server, task } = await start(handler, { keep: { done: 1 } });
    server.handle(defineTask('quick', { keep: { done: 0 } }), (_, job) => job.step('a', () => 1));
    await server.enqueueMany('quick', range(5));
    await server.enqueueMany(task, range(5));
    await until(async () => (await stage.count()) + (await stage.count('TRUE', 'tickrow_steps')) === 0);
  });
});
