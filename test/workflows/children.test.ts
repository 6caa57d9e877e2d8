import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { runHandler } from '../../src/testing/index.ts';
import { expectRefusal, idsOf, latch, range, untilAborted, useStage } from '../jobs/stage.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

async function collect(pages) {
  const all: any[] = [];
  for await (const job of pages) all.push(job);
  return all;
}

describe('jobs that wait for jobs', () => {
  const stage = useStage();
  const double = defineTask<number>('double', { maxAttempts: 1, keep: { done: 0 } }).returns<number>();

  async function start(handler, child = (n, job) => (n < 0 ? job.fail('negative') : 2 * n), options = {}) {
    const server = await stage.server(double, child, options);
    server.handle(defineTask('flow', { maxAttempts: 1 }), (_, job) => handler(job));
    return { server, enqueue: async (more = {}) => (await server.enqueue('flow', null, more)).id };
  }

  describe('job.run and job.runMany', () => {
    it('return a child’s result or throw its failure, with a single slot', async () => {
      const { server, enqueue } = await start(
        async (job) => [
          await job.run('a', double, 21),
          await job.run('b', double, -1).catch((error) => [error.code, error.message]),
        ],
        undefined,
        { concurrency: 1 },
      );
      const [answer, [code, message]]: any = await server.jobs.wait(await enqueue());
      expect([answer, code]).to.deep.equal([42, 'JOB_FAILED']);
      expect(message).to.match(/^Child job \d+ failed: negative/);
    });

    for (const [what, before] of Object.entries({
      'a sleep': (job) => job.sleep('nap', 1),
      'a failure': (job) => job.step('try', () => Promise.reject(new Error('no'))).catch(() => {}),
    })) {
      it(`take the payloads as they are at the call, after ${what} and in runHandler`, async () => {
        async function handler(job) {
          await before(job);
          const batch = [1, 2];
          const children = job.runMany('all', double, batch);
          batch.length = 0;
          return (await children).done;
        }
        const { server, enqueue } = await start(handler);
        expect(await server.jobs.wait(await enqueue())).to.equal(2);
        const run = await runHandler('flow', (_, job) => handler(job), null, { children: { all: () => {} } });
        expect(run.result).to.equal(2);
      });
    }

    it('count the children of a fan-out, and page through them whatever their keep', async () => {
      const payloads = range(1200).map((n) => (n === 700 ? -1 : n));
      const { server, enqueue } = await start(
        async (job) => {
          const [{ jobs, ...counts }, none] = await Promise.all([
            job.runMany('all', double, payloads),
            job.runMany('none', double, []),
          ]);
          return [counts, none, (await collect(jobs())).map(({ result, status }) => result ?? status)];
        },
        undefined,
        { concurrency: 200 },
      );
      expect(await server.jobs.wait(await enqueue())).to.deep.equal([
        { done: 1199, failed: 1, cancelled: 0 },
        { done: 0, failed: 0, cancelled: 0 },
        payloads.map((n) => (n < 0 ? 'failed' : 2 * n)),
      ]);
    });

    it('take a removed child for cancelled', async () => {
      const { server, enqueue } = await start((job) => job.run('a', 'unhandled').catch((error) => error.code));
      const id = await enqueue();
      await stage.reaches(id, 'waiting');
      await server.jobs.remove({ task: 'unhandled', status: 'pending' });
      expect(await server.jobs.wait(id)).to.equal('CANCELLED');
    });

    it('do not wait for a child that is cancelled from the start, as its dependency was', async () => {
      const producer = stage.scheduler();
      const { id: dependsOn } = await producer.enqueue('unhandled');
      await producer.jobs.cancel(dependsOn);
      const { server, enqueue } = await start(async (job) => [
        await job.run('one', double, 1, { dependsOn }).catch((error) => error.code),
        await job.runMany('two', double, [1, 2], { each: (n) => (n === 1 ? { dependsOn } : {}) }),
      ]);
      const id = await enqueue();
      await stage.reaches(id, 'done');
      expect(await server.jobs.wait(id)).to.deep.equal(['CANCELLED', { done: 1, failed: 0, cancelled: 1 }]);
    });

    it('cancel the children of a child whose own timer is due as its caller ends', async () => {
      const { server, enqueue } = await start(
        (job) => job.run('child', double, 1),
        (_, job) => Promise.race([job.run('grandchild', 'unhandled'), job.sleep('deadline', '1h')]),
      );
      const id = await enqueue();
      await until(async () => (await stage.count(`status = 'waiting'`)) === 2);
      await server.stop();
      await stage.query(`UPDATE tickrow_timers SET wake_at = '2020-01-01'`);
      await server.jobs.cancel(id);
      expect(await stage.count(`status = 'cancelled'`)).to.equal(3);
    });

    for (const verb of ['cancel', 'remove']) {
      it(`cancel the unfinished children on a ${verb} of the caller`, async () => {
        const { server, enqueue } = await start(
          (job) => job.runMany('all', double, range(1100)),
          (_, job) => untilAborted(job.signal),
        );
        const id = await enqueue();
        await stage.reaches(id, 'waiting');
        await server.jobs[verb](id);
        await stage.finished();
        expect(await stage.count(`task = 'double' AND status = 'cancelled'`)).to.equal(1100);
        if (verb === 'remove') await until(async () => (await stage.count('TRUE', 'tickrow_dependencies')) === 0);
      });
    }

    it('cancel the loser of a race when the caller is done', async () => {
      const { server, enqueue } = await start((job) =>
        Promise.race([job.run('slow', 'unhandled'), job.run('quick', double, 1)]),
      );
      expect(await server.jobs.wait(await enqueue())).to.equal(2);
      await until(() => stage.count(`task = 'unhandled' AND status = 'cancelled'`));
    });

    it('retry the failed child with its caller', async () => {
      let fixed = false;
      const { server, enqueue } = await start(
        (job) => job.run('a', double, 1),
        (n, job) => (fixed ? n : job.fail('broken')),
      );
      const id = await enqueue();
      await stage.reaches(id, 'failed');
      fixed = true;
      await server.jobs.retry(id);
      expect(await server.jobs.wait(id)).to.equal(1);
    });

    for (const depth of [0, 1]) {
      it(`refuse to retry a cancelled caller until its ${depth ? 'grandchild' : 'child'} has stopped`, async () => {
        const [started, gate] = [latch(), latch()];
        const { server, enqueue } = await start(
          (job) => job.run('a', double, depth),
          (n, job) => (n > 0 ? job.run('b', double, n - 1) : (started.open(), gate.opened.then(() => 7))),
        );
        const id = await enqueue();
        await started.opened;
        await until(async () => (await stage.count(`status = 'waiting'`)) === depth + 1);
        await server.jobs.cancel(id);
        await expectRefusal(server.jobs.retry(id), 'CONFLICT', 'still stopping');
        gate.open();
        await stage.finished();
        await server.jobs.retry(id);
        expect(await server.jobs.wait(id)).to.equal(7);
      });
    }

    it('fail a retry from a later step that pages through children which are gone', async () => {
      const { server, enqueue } = await start(async (job) => {
        const { jobs } = await job.runMany('all', double, [1, 2]);
        return job.step('sum', async () => (await collect(jobs())).map(({ result }) => result));
      });
      const id = await enqueue();
      expect(await server.jobs.wait(id)).to.eql([2, 4]);
      await server.jobs.remove({ task: 'double' });
      await server.jobs.retry(id, { from: 'sum' });
      await expectRefusal(server.jobs.wait(id), 'JOB_FAILED', 'has children that are gone');
      await server.jobs.retry(id, { from: 'all' });
      expect(await server.jobs.wait(id)).to.eql([2, 4]);
    });
  });

  describe('paging through them', () => {
    it('goes on inside a step that outlasts its handler', async () => {
      const handlerEnded = latch();
      const { enqueue } = await start(async (job) => {
        const { jobs } = await job.runMany('all', double, [1, 2]);
        void job.step('count', async () => (await handlerEnded.opened, (await collect(jobs())).length));
        setImmediate(handlerEnded.open);
      });
      await stage.reaches(await enqueue(), 'done');
      expect(await stage.count(`name = 'count' AND value = '2'`, 'tickrow_steps')).to.equal(1);
    });

    const ENCLOSURES = {
      'a step': (job, _, read) => job.step('read', read),
      'job.transaction': (job, _, read) => job.transaction(read),
      withLock: async (_, server, read) => (await server.withLock('read', { atMostFor: '2m' }, read)).value,
    };
    for (const [what, enclose] of Object.entries(ENCLOSURES)) {
      it(`is tried again if the connection is lost inside ${what}`, async () => {
        const via = await startProxy(stage.schema);
        const server = newScheduler(via);
        const struck = via.cutAfter(/AS large/);
        server.handle('first', () => {});
        server.handle(defineTask('second', { backoff: 0 }), (_, job) =>
          enclose(job, server, async () => (await collect(job.dependencies())).length),
        );
        const { id } = await server.enqueue('second', null, { dependsOn: (await server.enqueue('first')).id });
        await server.start();
        await struck;
        expect(await stage.reaches(id, 'done')).to.include({ result: '1' });
      });
    }
  });

  describe('onDependencyFailure', () => {
    for (const when of ['before', 'after']) {
      it(`runs, fails or keeps a job waiting whose dependency failed ${when} it was enqueued`, async () => {
        const { server, enqueue } = await start(async (job) =>
          (await collect(job.dependencies())).map(({ status, result, error }) => [status, result ?? error]),
        );
        if (when === 'after') await server.tasks.pause('double');
        const [good, bad] = idsOf(
          await server
            .enqueueMany(defineTask('double'), [-1])
            .then(async (first) => [...first, await server.enqueue(double, 1, { delay: '1h' })]),
        ).reverse();
        if (when === 'before') await stage.reaches(bad!, 'failed');
        const [run, fail, wait] = await Promise.all(
          ['run', 'fail', 'wait'].map((onDependencyFailure) =>
            enqueue({ dependsOn: [bad, good], onDependencyFailure }),
          ),
        );
        await server.tasks.resume('double');
        expect((await stage.reaches(fail!, 'failed')).error).to.equal(`Job ${bad}, which it depends on, failed`);
        await expectRefusal(server.jobs.retry(fail!), 'CONFLICT', 'depends on a failed job');

        await server.jobs.retry(good!);
        expect(await server.jobs.wait(run!)).to.deep.equal([
          ['failed', 'negative'],
          ['done', 2],
        ]);
        expect(await stage.row(wait!)).to.include({ status: 'waiting' });
      });
    }
  });

  describe('onFailure', () => {
    it('enqueues one report for each job that fails for good, by whatever cause, and none for a report', async () => {
      const reports: any[] = [];
      const { server, enqueue } = await start(() => {}, undefined, { onFailure: 'report' });
      server.handle(
        defineTask('report', { onFailure: 'flow' }),
        (failure, job) => (reports.push(failure), job.fail('too')),
      );
      await until(() => stage.count(`name = 'report'`, 'tickrow_tasks'));
      const bad = await server.enqueue(double, -1);
      const blocked = await enqueue({ dependsOn: bad.id, onDependencyFailure: 'fail' });
      await until(() => stage.count(`task = 'report' AND status = 'failed'`).then((count) => count === 2));
      await stage.finished();
      expect(reports.map(({ id }) => id)).to.deep.equal([bad.id, blocked]);
      expect(reports[0]).to.deep.equal({ id: bad.id, task: 'double', error: 'negative', schedule: null, period: null });
      expect(await stage.count()).to.equal(4);
    });

    it('enqueues no report for the descendants of a report', async () => {
      const { server, enqueue } = await start(
        (job) => job.fail('broken'),
        (depth, job) => (depth > 0 ? job.run('deeper', double, depth - 1) : job.fail('unreachable')),
        { onFailure: 'report' },
      );
      server.handle('report', (_, job) => job.run('send', double, 1));
      await until(() => stage.count(`name = 'flow' AND on_failure = 'report'`, 'tickrow_tasks'));
      await enqueue();
      await until(() => stage.count(`task = 'report' AND status = 'failed'`));
      expect(await stage.count(`task = 'report'`)).to.equal(1);
    });

    it('names the period of a schedule', async () => {
      const server = stage.scheduler();
      const failure = new Promise<any>((resolve) => server.handle('report', resolve));
      const period = new Promise<Date>((resolve) =>
        server.cron('tick', '* * * * * *', (job) => (resolve(job.period), job.fail('no')), { onFailure: 'report' }),
      );
      await server.start();
      expect(await failure).to.include({ schedule: 'tick', period: (await period).toISOString() });
    });
  });
});
