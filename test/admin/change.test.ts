import { expect } from 'chai';
import { previewChange } from '../../src/admin/jobs/change.ts';
import { internalsOf } from '../../src/scheduler.ts';
import { ago, HOUR, rejectionOf, useTables } from './rows.ts';
import { doneSteps, startWorkflow, untilExplained } from './workflow.ts';

describe('jobs.retry, cancel and remove', () => {
  const tables = useTables();
  const add = (count: number, row: object) => tables.insert('jobs', Array(count).fill({ task: 'mail', ...row }));
  async function tally() {
    const rows = await tables.query('SELECT task, status, COUNT(*) AS count FROM tickrow_jobs GROUP BY task, status');
    return Object.fromEntries(rows.map(({ task, status, count }) => [`${task} ${status}`, count]));
  }

  it('changes one job, or says why not', async () => {
    const { jobs } = tables.scheduler;
    const id = await tables.job({ status: 'failed' });
    expect((await rejectionOf(jobs.cancel(id))).code).to.equal('CONFLICT');
    await jobs.retry(id);
    expect(await tally()).to.eql({ 'mail pending': 1 });
    await jobs.cancel(Number(id));
    expect(await tally()).to.eql({ 'mail cancelled': 1 });
    await jobs.remove(id);
    for (const verb of ['retry', 'cancel', 'remove'])
      expect((await rejectionOf(jobs[verb](id))).code).to.equal('NOT_FOUND');
  });

  it('changes a list of jobs, and names those that it could not', async () => {
    const [failed, running] = [await tables.job({ status: 'failed' }), await tables.job({ status: 'running' })];
    const result = await tables.scheduler.jobs.retry([failed, running, failed, '999999999']);
    expect(result).to.include({ changed: 1, refused: 2, aborted: false });
    expect(result.refusals.map(({ id, code }) => [id, code])).to.have.deep.members([
      [running, 'CONFLICT'],
      ['999999999', 'NOT_FOUND'],
    ]);
  });

  it('takes only the statuses that are safe, unless the filter names others', async () => {
    const { jobs } = tables.scheduler;
    for (const status of ['pending', 'done', 'failed'])
      for (const task of ['mail', 'ship']) await add(1, { task, status });
    const ship = { 'ship pending': 1, 'ship done': 1, 'ship failed': 1 };
    await jobs.retry({ task: 'mail' });
    expect(await tally()).to.eql({ ...ship, 'mail pending': 2, 'mail done': 1 });
    await jobs.remove({ task: 'mail' });
    expect(await tally()).to.eql({ ...ship, 'mail pending': 2 });
    await jobs.cancel({ task: 'mail' });
    expect(await tally()).to.eql({ ...ship, 'mail cancelled': 2 });
    await jobs.retry({ status: 'cancelled' });
    await jobs.remove({ all: true });
    expect(await tally()).to.eql({ 'ship pending': 1, 'mail pending': 2 });
  });

  it('never takes a slip for "every job"', async () => {
    await add(1, { status: 'failed' });
    const slips = [undefined, null, '', {}, { task: undefined }, { status: 'failed', task: undefined }, { task: '' }];
    for (const slip of [
      ...slips,
      { task: null },
      { tsk: 'a' },
      { status: [] },
      { error: ' ' },
      { all: false },
      { limit: 1 },
    ]) {
      for (const verb of ['retry', 'cancel', 'remove']) {
        const error = await rejectionOf(tables.scheduler.jobs[verb](slip));
        expect(error.code, `${verb} ${JSON.stringify(slip)}`).to.equal('INVALID_ARGUMENT');
      }
    }
    expect(await tables.scheduler.jobs.remove([])).to.include({ changed: 0 });
    expect(await tally()).to.eql({ 'mail failed': 1 });
  });

  it('works in batches, and reports after each', async () => {
    await add(1100, { status: 'failed', error: 'Timeout' });
    await add(600, { status: 'failed', error: 'Refused' });
    const reports: number[] = [];
    const result = await tables.scheduler.jobs.retry(
      { error: 'timeout' },
      { onProgress: ({ changed }) => reports.push(changed) },
    );
    expect([result.changed, reports.at(-1)]).to.eql([1100, 1100]);
    expect(Math.max(...reports.map((changed, index) => changed - (reports[index - 1] ?? 0)))).to.be.at.most(500);
    expect(await tally()).to.eql({ 'mail pending': 1100, 'mail failed': 600 });
  });

  it('stops after the batch under way when it is aborted', async () => {
    await add(1100, { status: 'done' });
    const controller = new AbortController();
    const options = { signal: controller.signal, onProgress: () => controller.abort() };
    expect(await tables.scheduler.jobs.remove({ all: true }, options)).to.include({ changed: 500, aborted: true });
    expect(await tally()).to.eql({ 'mail done': 600 });
  });

  it('retries a job once, even if it fails again meanwhile', async () => {
    await add(600, { status: 'failed' });
    const onProgress = () =>
      tables.query("UPDATE tickrow_jobs SET status = 'failed', changed_at = UTC_TIMESTAMP(3) WHERE status = 'pending'");
    expect((await tables.scheduler.jobs.retry({ task: 'mail' }, { onProgress })).changed).to.equal(600);
  });

  it('cancels a job that moves up the queue meanwhile, but none that is new', async () => {
    await add(600, {});
    async function onProgress() {
      await tables.query("UPDATE tickrow_jobs SET priority = 9 WHERE status = 'pending'");
      await add(1, {});
    }
    expect((await tables.scheduler.jobs.cancel({ task: 'mail' }, { onProgress })).changed).to.equal(600);
    expect(await tally()).to.eql({ 'mail cancelled': 600, 'mail pending': 2 });
  });

  describe('leaves a job that meets the filter only because of the change', () => {
    const enqueue = async (options = {}) => (await tables.scheduler.enqueue('mail', null, options)).id;
    async function expectChanged(count: number, verb, filter) {
      const { total } = await previewChange(internalsOf.get(tables.scheduler).context.store.client, verb, filter, {});
      expect(total, 'the dry run').to.equal(count);
      expect(await tables.scheduler.jobs[verb](filter)).to.include({ changed: count, refused: 0 });
    }

    for (const verb of ['cancel', 'remove']) {
      it(`one that is to run when its dependency ends, on a ${verb}`, async () => {
        const cleanUp = await enqueue({ dependsOn: await enqueue(), onDependencyFailure: 'run' });
        await add(600, {});
        await expectChanged(601, verb, { status: 'pending' });
        expect(await tables.scheduler.jobs.get(cleanUp)).to.include({ status: 'pending' });
      });
    }

    it('a workflow that wakes because its child is cancelled', async () => {
      const server = tables.open();
      const id = await startWorkflow(server, (job) => job.run('send', 'idle', null));
      await untilExplained(server, id, 'WAITING_FOR_CHILDREN');
      await server.stop();
      await expectChanged(1, 'cancel', { status: 'pending' });
      expect(await tables.scheduler.jobs.get(id)).to.include({ status: 'pending' });
    });

    it('one that is cancelled in turn by a removal', async () => {
      await enqueue({ dependsOn: await enqueue() });
      await expectChanged(1, 'remove', { status: 'pending,cancelled' });
      expect(await tally()).to.eql({ 'mail cancelled': 1 });
    });

    it('one whose backoff the retry has ended', async () => {
      const id = await tables.job({ status: 'waiting', has_steps: 1, suspended: 1 });
      await tables.insert('steps', [{ ...doneSteps(id, [null])[0], status: 'retrying' }]);
      await expectChanged(1, 'retry', { status: 'waiting,pending' });
    });
  });

  it('retries a cancelled job together with the one that it depends on', async () => {
    const { jobs, enqueue } = tables.scheduler;
    const { id } = await enqueue('mail', null);
    await enqueue('mail', null, { dependsOn: id });
    await jobs.cancel(id);
    expect(await jobs.retry({ status: 'cancelled' })).to.include({ changed: 2, refused: 0 });
  });

  it('refuses no job for having been cancelled in turn by an earlier batch', async () => {
    const server = tables.open();
    const id = await startWorkflow(server, (job) => job.runMany('send', 'idle', Array(600).fill(null)));
    await untilExplained(server, id, 'WAITING_FOR_CHILDREN');
    await server.stop();
    const { changed, dependents, refused } = await tables.scheduler.jobs.cancel({ all: true });
    expect([changed + dependents, refused]).to.eql([601, 0]);
  });

  it('cancels by key only the job that the key finds, and not the one that it was to follow', async () => {
    const { jobs, enqueue } = tables.scheduler;
    const debounce = async () => (await enqueue('mail', null, { uniqueKey: 7, onDuplicate: 'replace' })).id;
    const first = await debounce();
    await tables.query("UPDATE tickrow_jobs SET status = 'running', server_id = 9, started = 1, attempt = 1");
    const successor = await debounce();
    expect((await jobs.list({ key: 7 })).items.map(({ id }) => id)).to.eql([successor]);
    expect(await jobs.cancel({ key: 7 })).to.include({ changed: 1, stopping: 0 });
    expect(await jobs.get(first)).to.include({ cancelRequested: false });
  });

  it('asks a running job to stop, and counts it once', async () => {
    const id = await tables.job({ status: 'running', server_id: await tables.server() });
    expect(await tables.scheduler.jobs.cancel({ all: true })).to.include({ changed: 1, refused: 0, stopping: 1 });
    expect(await tables.scheduler.jobs.get(id)).to.include({ status: 'running', cancelRequested: true });
    expect(await tables.scheduler.jobs.cancel(id)).to.eql({ stopping: true, dependents: 0 });
  });

  it('counts each job that is cancelled in turn once', async () => {
    const { scheduler } = tables;
    const after = async (...dependsOn) => (await scheduler.enqueue('mail', null, { dependsOn })).id;
    for (const verb of ['cancel', 'remove']) {
      const root = await after();
      const [left, right, earlier] = [await after(root), await after(root), await after(root)];
      await after(await after(left, right));
      await tables.query("UPDATE tickrow_jobs SET status = 'cancelled', changed_at = ? WHERE id = ?", [
        ago(HOUR),
        earlier,
      ]);
      expect(await scheduler.jobs[verb]([root, left])).to.include({ changed: 2, dependents: 3, stopping: 0 });
    }
  });

  it('refuses a job that is not as the caller saw it, and says what it is now', async () => {
    const { jobs } = tables.scheduler;
    const id = await tables.job({ status: 'done' });
    for (const verb of ['retry', 'cancel', 'remove']) {
      expect(await rejectionOf(jobs[verb](id, { ifStatus: 'pending' }))).to.include({
        code: 'CONFLICT',
        message: `Job ${id} is done now, not pending`,
      });
      const result = await jobs[verb]([id, '999999999'], { ifStatus: ['pending', 'failed'] });
      expect(result).to.deep.include({ changed: 0, left: { done: 1, gone: 1 } });
      for (const options of [{ unknown: 1 }, { ifStatus: 'faled' }, { ifStatus: [] }, null]) {
        for (const target of [id, [id]]) {
          expect((await rejectionOf(jobs[verb](target, options))).code).to.equal('INVALID_ARGUMENT');
        }
      }
    }
    expect(await tally()).to.eql({ 'mail done': 1 });
  });

  it('tells a job that has failed again from the failure that was seen', async () => {
    const { jobs } = tables.scheduler;
    const id = await tables.job({ status: 'failed', changed_at: ago(HOUR) });
    const seen = { ifStatus: 'failed', ifUnchangedSince: (await jobs.get(id)).changedAt };
    await jobs.retry(id, seen);
    await tables.query("UPDATE tickrow_jobs SET status = 'failed'");
    expect((await rejectionOf(jobs.retry(id, seen))).code).to.equal('CONFLICT');
  });

  it('retries each job once when operators race, by ids or by a filter', async () => {
    const { scheduler } = tables;
    const enqueued = await Promise.all(
      Array.from({ length: 50 }, (_, key) => scheduler.enqueue('mail', key, { uniqueKey: key })),
    );
    await tables.query("UPDATE tickrow_jobs SET status = 'failed'");
    const ids = enqueued.map(({ id }) => id);
    const results = await Promise.all([
      ...[ids, ids.toReversed()].map((list) => tables.open().jobs.retry(list, { ifStatus: 'failed' })),
      ...[1, 2].map(() => tables.open().jobs.retry({ task: 'mail' })),
    ]);
    expect(results.reduce((sum, { changed }) => sum + changed, 0)).to.equal(50);
  });

  it('counts what a filter finds, and leaves out the exceptions', async () => {
    const { jobs } = tables.scheduler;
    await add(2100, { status: 'failed', error: 'Timeout' });
    await add(2, { status: 'pending', error: 'Timeout' });
    const except = [await tables.job({ status: 'failed', error: 'Timeout' }), await tables.job({ task: 'ship' })];
    for (const filter of [{}, { task: 'mail' }, { error: 'timeout' }, { status: 'failed,pending', from: ago(HOUR) }]) {
      const count = await jobs.count({ ...filter, except });
      expect(count).to.include({ total: 2102, complete: true });
      expect(count.byStatus).to.include({ failed: 2100, pending: 2, done: 0 });
    }
    expect((await rejectionOf(jobs.remove({ except }))).code).to.equal('INVALID_ARGUMENT');
    expect(await jobs.remove({ all: true, except })).to.include({ changed: 2100 });
    expect(await tally()).to.eql({ 'mail failed': 1, 'mail pending': 2, 'ship pending': 1 });
  });
});
