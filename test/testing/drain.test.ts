import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { drain, unfinishedJobs } from '../../src/testing/index.ts';
import { expectRefusal, range, useStage } from '../jobs/stage.ts';

describe('drain and unfinishedJobs', () => {
  const stage = useStage();
  const resultsOf = (runs) => runs.map((run) => run.result);
  function echoing(task: any = 't') {
    const scheduler = stage.scheduler();
    scheduler.handle(task, (payload) => payload);
    return scheduler;
  }

  for (const delayed of [false, true]) {
    it(`goes on with an ordered key once its workflow’s ${delayed ? 'sleep' : 'child'} has ended`, async () => {
      const scheduler = echoing();
      const flow = defineTask('flow', { ordered: true });
      scheduler.handle(flow, (_, job) => (delayed ? job.sleep('wait', '1d') : job.run('child', 't', 1)));
      await scheduler.enqueueMany(flow, [1, 2], { concurrencyKey: 'k' });
      await drain(scheduler, { delayed });
      expect(await unfinishedJobs(scheduler)).to.deep.equal([]);
    });
  }

  it('ends the sleeps of other groups while one is paused', async () => {
    const scheduler = stage.scheduler();
    scheduler.handle('flow', (_, job) => job.sleep('wait', '1d'));
    await scheduler.groups.pause('flow', 'paused');
    await scheduler.enqueueMany('flow', ['paused', 'free'], { each: (group: any) => ({ group }) });
    await drain(scheduler, { delayed: true });
    expect((await unfinishedJobs(scheduler)).map(({ payload }) => payload)).to.deep.equal(['paused']);
  });

  it('lists what was committed, with payloads', async () => {
    const [scheduler, db] = [stage.scheduler(), stage.knex()];
    const undone = (transaction) => scheduler.enqueue('t', 'undone', { transaction }).then(() => expect.fail());
    await db.transaction(undone).catch(() => {});
    const { id } = await scheduler.enqueue('t', { n: 1 }, { runAt: 5000, uniqueKey: 'k' });
    await scheduler.enqueue('other', 2, { dependsOn: id });
    expect(await unfinishedJobs(scheduler, 't')).to.deep.equal([
      {
        id,
        task: 't',
        status: 'pending',
        payload: { n: 1 },
        runAt: new Date(5000),
        priority: 0,
        uniqueKey: 'k',
        concurrencyKey: null,
        group: null,
      },
    ]);
    expect((await unfinishedJobs(scheduler)).map((job) => job.status)).to.deep.equal(['pending', 'waiting']);
  });

  it('runs due jobs, their follow-ups and their children, and stores what a server would', async () => {
    const scheduler = echoing();
    const events: string[] = [];
    scheduler.use((job, next) => (job.log('traced'), next()));
    for (const name of ['started', 'done'] as const) scheduler.on(name, () => events.push(name));
    scheduler.handle('order', (id, job) =>
      job.transaction(async (transaction) => {
        await transaction('orders').insert({ id });
        await scheduler.enqueue('t', 'follow-up', { transaction });
        return 'ordered';
      }),
    );
    const { id } = await scheduler.enqueue('order', 7);
    await scheduler.enqueue('t', 'child', { dependsOn: id });
    await scheduler.enqueue('t', 'later', { delay: '1h' });
    await scheduler.enqueue('unhandled');

    expect(resultsOf(await drain(scheduler))).to.deep.equal(['ordered', 'follow-up', 'child']);
    expect(await stage.orders()).to.deep.equal([7]);
    expect(await scheduler.jobs.get(id)).to.nested.include({ status: 'done', 'logs[0].message': 'traced' });
    expect(events).to.deep.equal(range(3).flatMap(() => ['started', 'done']));
    expect((await unfinishedJobs(scheduler)).map((job) => job.payload)).to.deep.equal(['later', undefined]);
  });

  it('leaves a retry for later, unless delayed jobs are asked for', async () => {
    const scheduler = stage.scheduler();
    scheduler.handle(defineTask('t', { maxAttempts: 3, backoff: '1h' }), () => expect.fail('boom'));
    await scheduler.enqueue('t');
    const summary = (runs) => runs.map((run) => `${run.attempt} ${run.outcome} ${run.error.message}`);
    expect(summary(await drain(scheduler))).to.deep.equal(['1 retrying boom']);
    expect(await drain(scheduler)).to.deep.equal([]);
    expect(summary(await drain(scheduler, { delayed: true }))).to.deep.equal(['2 retrying boom', '3 failed boom']);
  });

  it('goes by priority, then runs delayed jobs in the order of their times', async () => {
    const scheduler = echoing();
    scheduler.handle('other', (payload) => payload);
    await scheduler.enqueue('t', 'week', { delay: '7d', priority: 9 });
    await scheduler.enqueue('other', 'day', { delay: '1d' });
    await scheduler.enqueueMany('t', [0, 5], { each: (priority: any) => ({ priority }) });
    expect(resultsOf(await drain(scheduler, { delayed: true }))).to.deep.equal([5, 0, 'day', 'week']);
  });

  it('keeps each key’s order, and passes over rateLimit and runOn', async () => {
    const scheduler = echoing(defineTask('t', { rateLimit: { max: 1, per: '1h' }, runOn: { tags: ['gpu'] } }));
    await scheduler.enqueueMany('t', range(6), { each: (n: any) => ({ concurrencyKey: n % 2 }) });
    expect(resultsOf(await drain(scheduler))).to.deep.equal(range(6));
  });

  it('leaves paused tasks, other tasks and locked jobs alone', async () => {
    const scheduler = echoing();
    for (const name of ['paused', 'other', 'locked']) scheduler.handle(name, () => name);
    for (const name of ['paused', 'other', 't']) await scheduler.enqueue(name, name);
    const [{ id }, connection] = [await scheduler.enqueue('locked'), await stage.connect()];
    await connection.beginTransaction();
    await connection.query('SELECT 1 FROM tickrow_jobs WHERE id = ? FOR UPDATE', [Number(id)]);
    await scheduler.tasks.pause('paused');
    expect(resultsOf(await drain(scheduler, { tasks: ['t', 'paused', 'locked'] }))).to.deep.equal(['t']);
    await expectRefusal(drain(scheduler, { tasks: ['missing'] }), 'NOT_FOUND', 'missing');
  });

  it('fires no schedule, but runs a job of a cron task', async () => {
    const scheduler = stage.scheduler();
    scheduler.cron('tick', '* * * * * *', (job) => job.period instanceof Date);
    expect(await drain(scheduler, { delayed: true })).to.deep.equal([]);
    await scheduler.enqueue('tick');
    expect(resultsOf(await drain(scheduler))).to.deep.equal([true]);
  });

  it('gives up on work without end', async () => {
    const scheduler = stage.scheduler();
    scheduler.handle('poll', (_, job) => job.snooze('1m'));
    await scheduler.enqueue('poll');
    await expectRefusal(drain(scheduler, { delayed: true, limit: 3 }), 'TOO_LARGE', 'poll still has work after 3');
  });

  it('refuses a started scheduler', async () => {
    await expectRefusal(drain(await stage.server('t', () => {})), 'CONFLICT', 'started');
  });
});
