import { expect } from 'chai';
import { z } from 'zod';
import { createScheduler, defineTask } from '../../src/index.ts';
import { createFakeProducer, runHandler, runTask } from '../../src/testing/index.ts';
import { expectRefusal, untilAborted } from '../jobs/stage.ts';

const task = defineTask('double', { schema: z.string().transform(Number), maxAttempts: 3, backoff: '1m' });

describe('runHandler', () => {
  it('hands over the schema’s output, and reports the result, logs and progress', async () => {
    const run = await runHandler(
      task,
      (n, job) => {
        job.log.warn({ n }, 'working');
        job.progress(50, 'half');
        return { doubled: n * 2, at: new Date(0), id: job.id };
      },
      '21',
      { id: 7 },
    );
    expect(run).to.deep.equal({
      ...{ id: '7', task: 'double', attempt: 1, outcome: 'done', error: undefined, delay: undefined },
      result: { doubled: 42, at: '1970-01-01T00:00:00.000Z', id: '7' },
      logs: [{ level: 'warn', message: 'working', fields: { n: 21 } }],
      progress: { percent: 50, message: 'half' },
    });
  });

  it('tells a retry from the last attempt, a snooze and a final failure', async () => {
    const error = new Error('boom');
    const throwing = () => Promise.reject(error);
    expect(await runHandler(task, throwing, '1', { attempt: 2 })).to.include({
      outcome: 'retrying',
      error,
      delay: 60_000,
    });
    expect(await runHandler(task, throwing, '1', { attempt: 3 })).to.include({ outcome: 'failed', error });
    expect(await runHandler(task, (_, job) => job.snooze('5s'), '1')).to.include({ outcome: 'snoozed', delay: 5000 });
    expect(await runHandler(task, (_, job) => job.fail(error), '1')).to.include({ outcome: 'failed', error });
  });

  it('fails a payload that does not fit, and refuses one that could not be enqueued', async () => {
    const run = await runHandler(task, () => expect.fail(), 1 as any);
    expect(run).to.nested.include({ outcome: 'failed', 'error.code': 'INVALID_PAYLOAD' });
    await expectRefusal(
      runHandler('t', () => {}, { at: new Date() }),
      'INVALID_PAYLOAD',
      'payload.at',
    );
    await expectRefusal(
      runHandler('t', () => {}, 1, { atempt: 2 } as any),
      'INVALID_ARGUMENT',
      'atempt',
    );
  });

  it('aborts on the task’s timeout and on the caller’s signal', async () => {
    const handler = (_, job) => untilAborted(job.signal);
    const timedOut = await runHandler(defineTask('t', { timeout: 5 }), handler);
    expect(timedOut).to.nested.include({ outcome: 'retrying', 'error.code': 'TIMEOUT' });
    const controller = new AbortController();
    const running = runHandler('t', handler, null, { signal: controller.signal });
    controller.abort();
    expect((await running).outcome).to.equal('cancelled');
    expect((await runHandler('t', () => 1, null, { signal: controller.signal })).outcome).to.equal('cancelled');
  });

  it('gives job.transaction the test’s stand-in, once', async () => {
    const handler = async (_, job) => {
      await job.transaction((trx) => trx);
      await job.transaction(() => 'again').catch((error) => job.log(error.code));
    };
    const run = await runHandler('t', handler, null, { transaction: 'stub' });
    expect(run).to.nested.include({ outcome: 'done', result: 'stub', 'logs[0].message': 'CONFLICT' });
    expect(String((await runHandler('t', handler)).error)).to.include('pass the transaction option');
  });
});

describe('runTask', () => {
  const stream = () => expect.fail('it connected');
  const newScheduler = () => createScheduler({ database: { database: 'none', stream } });

  it('runs a cron handler inside the middleware, without connecting', async () => {
    const scheduler = newScheduler();
    scheduler.cron('report', '0 9 * * *', (job) => [job.schedule, job.period]);
    scheduler.use((job, next) => (job.log('traced'), next()));
    const run = await runTask(scheduler, 'report', undefined, { period: '2030-01-01T09:00Z' });
    expect(run.result).to.deep.equal(['report', '2030-01-01T09:00:00.000Z']);
    expect(run.logs[0].message).to.equal('traced');
  });

  it('refuses a task with no handler, and what is not a scheduler', async () => {
    await expectRefusal(runTask(newScheduler(), task, '1'), 'NOT_FOUND', 'double');
    await expectRefusal(runTask({} as any, task, '1'), 'INVALID_ARGUMENT', 'createScheduler');
  });
});

describe('createFakeProducer', () => {
  it('records jobs with the options that were given', async () => {
    const [producer, transaction] = [createFakeProducer(), { query() {} }];
    const { id } = await producer.enqueue(task, '1', { delay: '1m', uniqueKey: 5 });
    await producer.enqueueMany('other', [{ n: 2 }], { dependsOn: id, runAt: 0, transaction });
    expect(producer.jobs(task)).to.deep.equal([{ id, task: 'double', payload: '1', delay: 60_000, uniqueKey: '5' }]);
    expect(producer.jobs().at(-1)).to.deep.equal({
      ...{ id: '2', task: 'other', payload: { n: 2 }, dependsOn: [id], runAt: new Date(0), transaction },
    });
  });

  it('honours uniqueKey until it is cleared', async () => {
    const producer = createFakeProducer();
    const add = (name) => producer.enqueue(name, 1, { uniqueKey: 'k' });
    expect([await add('a'), await add('b'), await add('a')].map(({ id, created }) => `${id} ${created}`)).to.deep.equal(
      [...['1 true', '2 true', '1 false']],
    );
    producer.clear();
    expect(producer.jobs()).to.deep.equal([]);
    expect((await add('a')).created).to.equal(true);
  });

  it('replaces only the payload, meta and time of a duplicate', async () => {
    const producer = createFakeProducer();
    const replace = { uniqueKey: 'k', onDuplicate: 'replace' } as const;
    await producer.enqueue('a', 1, { ...replace, priority: 5, delay: '1m', meta: { old: true } });
    await producer.enqueue('a', 2, { ...replace, priority: 9, runAt: 0 });
    expect(producer.jobs()).to.deep.equal([
      { id: '1', task: 'a', payload: 2, ...replace, priority: 5, runAt: new Date(0) },
    ]);
  });

  it('records notifications, and keeps the first of each name until it is cleared', async () => {
    const [producer, transaction] = [createFakeProducer(), { query() {} }];
    expect(await producer.notify('paid', { cents: 5 })).to.deep.equal({ created: true });
    expect(await producer.notify('paid', { cents: 6 })).to.deep.equal({ created: false });
    await producer.notify('shipped', undefined, { keep: '1m', transaction });
    expect(producer.notifications()).to.deep.equal([
      { name: 'paid', data: { cents: 5 } },
      { name: 'shipped', data: undefined, keep: 60_000, transaction },
    ]);
    producer.clear();
    await expectRefusal(producer.notify(''), 'INVALID_ARGUMENT', 'name');
    await expectRefusal(producer.notify('paid', new Map()), 'INVALID_PAYLOAD', 'data');
    await expectRefusal(producer.notify('paid', 1, { kepe: '1m' } as any), 'INVALID_ARGUMENT', 'kepe');
    expect(producer.notifications()).to.deep.equal([]);
  });

  it('refuses what a scheduler would', async () => {
    const producer = createFakeProducer();
    await expectRefusal(producer.enqueueMany(task, ['1', 2 as any]), 'INVALID_PAYLOAD', 'payloads[1]');
    await expectRefusal(producer.enqueue(task, '1', { dealy: 1 } as any), 'INVALID_ARGUMENT', 'dealy');
    expect(producer.jobs()).to.deep.equal([]);
  });
});
