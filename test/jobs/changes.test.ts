import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { until } from '../support/until.ts';
import { expectRefusal, latch, range, untilAborted, useStage } from './stage.ts';

describe('changing jobs from another process', () => {
  const stage = useStage();

  it('cancels a pending job, which then never runs', async () => {
    const operator = stage.scheduler();
    const [cancelled, other] = await operator.enqueueMany('t', [1, 2]);
    await operator.jobs.cancel(cancelled.id);
    await stage.server('t', () => {});
    await operator.jobs.wait(other.id);
    expect(await stage.row(cancelled.id)).to.include({ status: 'cancelled', attempt: 0 });
    await expectRefusal(operator.jobs.cancel(other.id), 'CONFLICT', 'done');
  });

  it('aborts a job that runs elsewhere, and does not retry it', async () => {
    let code;
    const handler = (_, { signal }) => untilAborted(signal).finally(() => (code = signal.reason.code));
    await stage.server(defineTask('t', { backoff: 0 }), handler);
    const operator = stage.scheduler();
    const { id } = await operator.enqueue('t');
    await stage.reaches(id, 'running');
    await operator.jobs.cancel(id);
    await expectRefusal(operator.jobs.wait(id), 'CANCELLED');
    expect(code).to.equal('CANCELLED');
    expect(await stage.row(id)).to.include({ status: 'cancelled', attempt: 1 });
  });

  it('keeps a cancelled job running, with its key, until its handler ends', async () => {
    const [end, operator] = [latch(), stage.scheduler()];
    await stage.server('t', () => end.opened);
    const { id } = await operator.enqueue('t', 1, { uniqueKey: 'k' });
    await stage.reaches(id, 'running');
    await operator.jobs.cancel(id);
    await expectRefusal(operator.jobs.remove(id), 'CONFLICT', 'running');
    await expectRefusal(operator.jobs.retry(id), 'CONFLICT', 'running');
    expect((await operator.enqueue('t', 2, { uniqueKey: 'k' })).created).to.equal(false);
    end.open();
    await stage.reaches(id, 'cancelled');
    await operator.jobs.retry(id);
    expect(await stage.reaches(id, 'done')).to.include({ attempt: 2 });
  });

  it('retries a failed job with a fresh allowance, and keeps its history', async () => {
    await stage.server(defineTask('t', { maxAttempts: 2, backoff: 0 }), (_, job) => job.attempt > 3 || expect.fail());
    const operator = stage.scheduler();
    const { id } = await operator.enqueue('t');
    await stage.reaches(id, 'failed');
    await operator.jobs.retry(id);
    await operator.jobs.wait(id);
    await operator.jobs.retry(id);
    await operator.jobs.wait(id);
    const outcomes = (await operator.jobs.get(id))!.attempts.map((each) => each.outcome);
    expect(outcomes).to.deep.equal(['failed', 'failed', 'failed', 'done', 'done']);
  });

  it('runs a delayed job now on retry', async () => {
    await stage.server('t', () => 'ran');
    const operator = stage.scheduler();
    const { id } = await operator.enqueue('t', 1, { delay: '1d' });
    await operator.jobs.retry(id);
    expect(await operator.jobs.wait(id)).to.equal('ran');
  });

  it('retries and removes by filter, leaving nothing behind', async () => {
    await stage.server('t', (n, job) => (job.log('hello'), n % 2 && job.attempt === 1 && job.fail('odd')));
    const operator = stage.scheduler();
    const [parent] = await operator.enqueueMany('t', range(20), { each: (uniqueKey) => ({ uniqueKey }) });
    await operator.enqueue('t', 0, { dependsOn: parent.id });
    await stage.finished();
    expect(await operator.jobs.retry({ task: 't' })).to.include({ changed: 10 });
    await stage.finished();
    expect(await operator.jobs.remove({ task: 't', status: 'done' })).to.include({ changed: 21 });
    for (const table of ['jobs', 'history', 'keys', 'dependencies'])
      expect(await stage.count('TRUE', `tickrow_${table}`), table).to.equal(0);
  });
});

describe('pruning', () => {
  const stage = useStage();
  const left = async () => (await stage.query('SELECT payload FROM tickrow_jobs')).map((row) => row.payload);
  const plant = (rows: [task: string, status: string, days: number, schedule?: string][]) =>
    stage.query('INSERT INTO tickrow_jobs (task, status, changed_at, schedule, payload) VALUES ?', [
      rows.map(([task, status, days, schedule]) => [
        ...[task, status, new Date(Date.now() - days * 86_400_000), schedule ?? null],
        [task, status, days, schedule].join(' ').trim(),
      ]),
    ]);

  it('keeps finished jobs 7 days, failed periods 30, and other failed jobs for good', async () => {
    await plant([
      ...['done', 'cancelled', 'skipped'].flatMap((status): any => [6, 8].map((days) => ['t', status, days])),
      ['t', 'failed', 400],
      ['t', 'failed', 29, 's'],
      ['t', 'failed', 31, 's'],
      ['t', 'waiting', 400],
    ]);
    await stage.server('t', () => {});
    await until(async () => (await stage.count()) <= 6);
    expect(await left()).to.have.members([
      ...['t done 6', 't cancelled 6', 't skipped 6', 't failed 400', 't failed 29 s', 't waiting 400'],
    ]);
  });

  it('follows the task’s keep over the scheduler’s, in batches', async () => {
    await plant([...Array(2500).fill(['a', 'done', 2]), ['a', 'failed', 2], ['b', 'done', 400], ['b', 'failed', 2]]);
    const server = stage.scheduler({ keep: { done: '1d', failed: '1d' } });
    server.handle('a', () => {});
    server.handle(defineTask('b', { keep: { done: 'forever' } }), () => {});
    await server.start();
    await until(async () => (await stage.count()) <= 1);
    expect(await left()).to.deep.equal(['b done 400']);
  });

  it('prunes cancelled jobs of a task that nobody ever handled', async () => {
    const operator = stage.scheduler();
    await operator.jobs.cancel((await operator.enqueue('misspelt')).id);
    await stage.query('UPDATE tickrow_jobs SET changed_at = changed_at - INTERVAL 8 DAY');
    await stage.server('t', () => {});
    await until(async () => (await stage.count()) === 0);
  });

  it('spares only those failed jobs of an ordered task that block a key', async () => {
    await plant([
      ['t', 'failed', 2],
      ['t', 'failed', 3],
      ['t', 'failed', 4, 's'],
    ]);
    await stage.query(`UPDATE tickrow_jobs SET concurrency_key = 'k' WHERE payload <> 't failed 2'`);
    const server = stage.scheduler({ keep: { failed: '1d' } });
    server.handle(defineTask('t', { ordered: true }), () => {});
    await server.runUntilIdle();
    expect(await left()).to.deep.equal(['t failed 3']);
  });

  it('keeps the dependencies of a failed job, which a retry reads again', async () => {
    let broken = true;
    const server = stage.scheduler({ keep: { done: 0 } });
    server.handle('part', (n) => n);
    server.handle(defineTask('sum', { keep: { done: '1d' } }), async (_, job) => {
      let sum = 0;
      for await (const { result } of job.dependencies()) sum += result as number;
      return broken ? job.fail('no') : sum;
    });
    const parts = await server.enqueueMany('part', [1, 2, 3]);
    const { id } = await server.enqueue('sum', null, { dependsOn: parts.map((part) => part.id) });
    // Each run begins by pruning.
    const runAndPrune = () => server.runUntilIdle().then(() => server.runUntilIdle());
    await runAndPrune();
    broken = false;
    await server.jobs.retry(id);
    await runAndPrune();
    expect([(await stage.row(id)).result, await stage.count()]).to.deep.equal(['6', 1]);
  });

  it('deletes a job as it succeeds under keep: { done: 0 }, with its records', async () => {
    const task = defineTask('t', { backoff: 0 });
    const handler = (how, job) => {
      if (how === 'retried' && job.attempt === 1) throw new Error('again');
      job.log('hello');
      return how === 'failed' ? job.fail('no') : how === 'committed' ? job.transaction(() => 1) : 1;
    };
    const server = await stage.server(task, handler, { keep: { done: 0 } });
    let done = 0;
    server.on('done', () => done++);
    await server.enqueueMany(task, ['plain', 'retried', 'committed', 'failed'], {
      each: (uniqueKey: any) => ({ uniqueKey }),
    });
    await until(() => done === 3);
    await stage.finished();
    expect(await left()).to.deep.equal(['"failed"']);
    expect([await stage.count('TRUE', 'tickrow_keys'), await stage.count('TRUE', 'tickrow_history')]).to.deep.equal([
      1, 2,
    ]);
  });

  it('spares a parent whose child is still waiting', async () => {
    const server = stage.scheduler({ keep: { failed: 0 } });
    server.handle('t', (_, job) => job.fail('no'));
    const [parent, bystander] = await server.enqueueMany('t', [1, 2]);
    await server.enqueue('child', 3, { dependsOn: parent.id });
    await server.start();
    await until(async () => !(await stage.row(bystander.id)));
    expect(await stage.row(parent.id)).to.include({ status: 'failed' });
  });
});
