import { execFileSync } from 'node:child_process';
import { expect } from 'chai';
import { isolated } from '../../src/adapters/isolated/index.ts';
import { defineTask } from '../../src/index.ts';
import { rejectionOf, useTables } from '../admin/rows.ts';
import { startProcess } from '../support/processes.ts';
import { until } from '../support/until.ts';

const FILE = new URL('./fixtures/handler.js', import.meta.url);

/** A zombie has ended, though a container's first process may never collect it. */
const isAlive = (pid) =>
  new RegExp(`^\\s*${pid}\\s+[^Z\\s]`, 'm').test(execFileSync('ps', ['-A', '-o', 'pid=,stat='], { encoding: 'utf8' }));

describe('tickrow/isolated', () => {
  const tables = useTables();
  // Shared, as a process takes a while to start.
  const shared = isolated(FILE, { memory: '128 MB', grace: 100 });

  async function serve(options = {}, handler = shared) {
    tables.scheduler.handle(defineTask('work', { maxAttempts: 1, ...options }), handler);
    await tables.scheduler.start();
  }
  const enqueue = async (action, value?) => (await tables.scheduler.enqueue('work', { action, value })).id;
  const reach = (id, test) => until(() => tables.scheduler.jobs.get(id).then((job) => test(job) && job));
  const ended = (id) => reach(id, ({ status, attempts }) => status !== 'running' && attempts[0]?.endedAt);
  const run = async (action, value?) => ended(await enqueue(action, value));
  const pidsOf = async (id) => JSON.parse((await reach(id, ({ progress }) => progress)).progress.message);

  it('runs jobs in one reused process, with their log, progress and result', async () => {
    await serve();
    const { result: pid } = await run('pid');
    const { id, result, progress, logs } = await run('describe', { to: 'é😀' });
    expect(result).to.deep.equal({ value: { to: 'é😀' }, id, attempt: 1, url: 'https://shop.example/', count: '7' });
    expect(progress).to.deep.equal({ percent: 40, message: 'nearly' });
    expect(logs[0]).to.nested.include({ level: 'warn', message: 'careful', 'fields.error.name': 'TypeError' });
    expect(await run('circular'))
      .to.include({ status: 'done' })
      .and.have.nested.property('logs[0].level', 'warn');
    expect((await run('pid')).result)
      .to.equal(pid)
      .and.not.equal(process.pid);
  });

  it('hands over the job’s payload and meta', async () => {
    await serve();
    const data = { payload: { action: 'data' }, meta: { tenant: 7 } };
    const { id } = await tables.scheduler.enqueue('work', data.payload, { meta: data.meta });
    expect(await tables.scheduler.jobs.wait(id)).to.deep.equal(data);
  });

  it('serves scheduler.cron', async () => {
    tables.scheduler.cron('report', '0 0 1 1 *', shared);
    await tables.scheduler.start();
    const { id } = await tables.scheduler.schedules.trigger('report');
    const { period, result } = await ended(id);
    expect(result).to.equal(period.toISOString());
  });

  it('passes on errors, snooze and fail as if the handler ran here', async () => {
    await serve({ maxAttempts: 5, backoff: (_, error) => error.retryAfter ?? '1h' });
    const { attempts, status } = await run('throw');
    expect(status).to.equal('pending');
    expect(attempts[0].error).to.nested.include({ name: 'RangeError', code: 'E_FAR', 'cause.message': 'why' });
    expect((await run('snooze', '1h')).attempts[0].outcome).to.equal('snoozed');
    expect((await run('snooze', 'soon')).error).to.include('job.snooze');
    expect(await run('fail')).to.include({ status: 'failed', error: 'no such customer' });
    const refused = await run('transaction');
    expect([refused.status, refused.error]).to.match(/^failed,job.transaction does not work/);
  });

  it('fails only the attempt whose process crashes or runs out of memory', async () => {
    await serve();
    const bystander = await enqueue('polite');
    await pidsOf(bystander);
    const ids = await Promise.all(['exit', 'stray', 'heap', 'buffers'].map((action) => enqueue(action)));
    const [exit, stray, heap, buffers] = await Promise.all(ids.map(ended));
    expect(exit.error).to.include('exited with code 3');
    expect(stray.error).to.include('nobody caught this');
    for (const { error } of [heap, buffers]) expect(error).to.include('out of memory (128 MB)');
    expect((await run('pid')).status).to.equal('done');

    await tables.scheduler.jobs.cancel(bystander);
    expect(await ended(bystander)).to.nested.include({ status: 'cancelled', 'logs[0].message': 'CANCELLED' });
  });

  it('kills an endless loop, and what it has started, when the job is cancelled', async () => {
    await serve();
    const id = await enqueue('loop');
    const pids = await pidsOf(id);
    expect(pids.filter(isAlive)).to.have.length(2);
    await tables.scheduler.jobs.cancel(id);
    expect((await ended(id)).status).to.equal('cancelled');
    await until(() => !pids.some(isAlive));
  });

  it('ends an endless loop at its timeout, and a job that waits for its process', async () => {
    await serve({ timeout: '1.5s' }, isolated(FILE, { grace: 0, maxProcesses: 1 }));
    const jobs = await Promise.all([await enqueue('loop'), await enqueue('loop')].map(ended));
    expect(jobs.map(({ attempts }) => attempts[0].error.code)).to.deep.equal(['TIMEOUT', 'TIMEOUT']);
  });

  describe('with steps', () => {
    const steps = async (id) =>
      (await tables.query('SELECT name FROM tickrow_steps WHERE job_id = ?', [id])).map(({ name }) => name);
    const finished = (id) => reach(id, ({ finishedAt }) => finishedAt);

    it('runs a workflow, and frees its one process while it is suspended', async () => {
      const { scheduler } = tables;
      scheduler.handle('double', (n) => 2 * n);
      await serve({}, isolated(FILE, { maxProcesses: 1 }));
      const parent = await scheduler.enqueue('double', 50);
      const { id } = await scheduler.enqueue('work', { action: 'workflow' }, { dependsOn: [parent.id] });
      await until(async () => (await steps(id)).includes('paid'));
      expect((await run('pid')).status).to.equal('done');
      await scheduler.notify('paid', 'yes');
      expect(await scheduler.jobs.wait(id)).to.deep.equal({
        first: { at: '1970-01-01T00:00:00.000Z', attempt: 1 },
        paid: { timedOut: false, data: 'YES' },
        children: { done: 2, failed: 0, cancelled: 0 },
        results: [2, 4, 100],
      });
    });

    it('refuses a child’s data that JSON cannot hold, which copying would strip', async () => {
      tables.scheduler.handle('double', () => {});
      await serve();
      for (const where of ['payload', 'payloads', 'meta', 'each']) {
        const { status, error } = await finished(await enqueue('childWithInstance', where));
        expect([status, error], where).to.match(/^failed,.*price is an instance of Money/);
      }
      expect((await finished(await enqueue('childWithInstance', 'step'))).error).to.include('is inside step');
    });

    it('replays a race with the same winner', async () => {
      await serve();
      const { result, logs } = await finished(await enqueue('race'));
      expect([result, ...logs.map(({ message }) => message)]).to.deep.equal(['quick', 'quick', 'quick']);
    });

    it('retries a step by the child’s functions, and fails for good if its error is not caught', async () => {
      await serve({ maxAttempts: 5 });
      expect((await finished(await enqueue('compensate', true))).result).to.deep.equal(['STEP_FAILED', 'declined']);
      expect(await finished(await enqueue('compensate')))
        .to.include({ status: 'failed' })
        .and.property('error')
        .that.includes('"charge"');
      expect((await finished(await enqueue('nested'))).error).to.include('is inside step "outer"');
    });

    it('charges a crash to the step that was running, and a shutdown to none', async () => {
      await serve();
      expect(await finished(await enqueue('crashInStep'))).to.include({ status: 'done', result: 2 });
      const id = await enqueue('loopInStep');
      await pidsOf(id);
      await tables.scheduler.stop({ grace: 0 });
      const { status, attempts } = await ended(id);
      expect([status, await steps(id), attempts[0].outcome]).to.deep.equal(['pending', [], 'handedBack']);
    });
  });

  it('leaves no process behind after kill -9', async () => {
    const server = startProcess('test/adapters/fixtures/server.ts', { env: { DATABASE_URL: tables.schema.url } });
    const pids = await pidsOf(await enqueue('loop'));
    await server.kill('SIGKILL');
    await until(() => !pids.some(isAlive));
  });

  it('lets a stopped server’s process end, though a child is idle', async () => {
    const server = startProcess('test/adapters/fixtures/server.ts', { env: { DATABASE_URL: tables.schema.url } });
    const { result: pid } = await run('pid');
    server.signal('SIGTERM');
    // Less than the time after which the pool would end the child anyway.
    expect((await server.exited({ timeout: 25_000 })).code).to.equal(0);
    await until(() => !isAlive(pid));
  });

  it('names a wrong file, module or option', async () => {
    expect(() => isolated('./nowhere.js')).to.throw(/no file .*nowhere\.js/);
    for (const memory of ['lots', 8, 512 * 2 ** 20]) {
      expect(() => isolated(FILE, { memory })).to.throw(/memory: expected a number of megabytes/);
    }
    const job: any = { signal: new AbortController().signal };
    expect((await rejectionOf(isolated('src/model/text.ts')(null, job))).message).to.include('as the default');
    expect((await rejectionOf(isolated(FILE, { execArgv: ['--require', './nowhere'] })(null, job))).message).to.include(
      'exited',
    );
  });
});
