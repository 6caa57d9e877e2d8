// Runs the statements of docs/sql.md as they are written there, against a running scheduler.
import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { internalsOf } from '../../src/scheduler.ts';
import { readBlockers } from '../../src/store/queue/blockers.ts';
import { ago, HOUR, useTables } from '../admin/rows.ts';
import { until } from '../support/until.ts';

const PAGE = readFileSync(new URL('../../docs/sql.md', import.meta.url), 'utf8');
const RECIPES = new Map(
  [...PAGE.matchAll(/^### (.+)\n\n```sql\n([^`]+)```/gm)].map(([, title, text]) => [title, text]),
);

describe('the SQL cookbook', () => {
  const tables = useTables();
  const tested: string[] = [];

  /** A test of the recipes under these headings. It gets a function for each. */
  function recipe(titles: string[], behaviour: string, test: (...runs: (() => Promise<any>)[]) => Promise<void>) {
    tested.push(...titles);
    it(behaviour, () => test(...titles.map((title) => () => tables.query(RECIPES.get(title)!))));
  }

  async function serve(handler, options = {}) {
    const server = tables.open({ server: { name: 'web-1' } });
    server.handle(defineTask('send-email', options), handler);
    server.handle(defineTask('other'), () => {});
    await server.start();
    return server;
  }

  it('has a test for every statement', () => {
    expect(tested).to.have.members([...RECIPES.keys()]);
    expect(PAGE.match(/```sql/g)).to.have.length(RECIPES.size);
  });

  it('names every table, view and view column', async () => {
    const columns = await tables.query(`
      SELECT table_name AS owner, column_name AS name FROM information_schema.columns
      WHERE table_schema = DATABASE() ORDER BY ordinal_position`);
    for (const owner of new Set<string>(columns.map(({ owner }) => owner))) {
      const line = PAGE.split('\n').find((line) => line.startsWith(`| \`${owner}\``));
      expect(line, owner).to.be.a('string');
      const names = columns.filter((column) => column.owner === owner).map(({ name }) => `\`${name}\``);
      if (owner.includes('_v_')) expect(line).to.include(` ${names.join(', ')} `);
    }
  });

  it('has views that lend nobody their maker’s privileges, and show no stand-in values', async () => {
    const views = await tables.query(
      'SELECT security_type AS type FROM information_schema.views WHERE table_schema = DATABASE()',
    );
    expect(views.map(({ type }) => type)).to.eql(Array(7).fill('INVOKER'));
    await tables.job();
    const [job] = await tables.query('SELECT * FROM tickrow_v_jobs');
    expect(job).to.include({ started_at: null, finished_at: null, server: null });

    await tables.scheduler.schedules.put({ name: 'a', task: 'mail', cron: '0 9 * * *', timezone: 'Asia/Tokyo' });
    await tables.scheduler.schedules.put({ name: 'b', task: 'mail', every: '1h' });
    expect(await tables.query('SELECT cron, every_ms, timezone FROM tickrow_v_schedules ORDER BY name')).to.eql([
      { cron: '0 9 * * *', every_ms: null, timezone: 'Asia/Tokyo' },
      { cron: null, every_ms: HOUR, timezone: 'UTC' },
    ]);
  });

  recipe(
    ['Where is a workflow, and what does it wait for?', 'Send a notification'],
    'shows a wait, and ends it',
    async (steps, notify) => {
      await tables.job({ id: 42, task: 'send-email' });
      const { jobs } = await serve((_, job) => job.waitFor('paid:ch_1', { timeout: '1h' }));
      await until(async () => (await jobs.get(42)).suspended);
      expect((await steps())[0]).to.include({ status: 'waiting', notification: 'paid:ch_1' });
      await notify();
      await notify();
      expect(await jobs.wait(42)).to.eql({ timedOut: false, data: { amount: 500 } });
    },
  );

  recipe(
    ['Pause a group', 'Which groups are behind?', 'Resume a group'],
    'pauses a group, and shows its backlog',
    async (pause, behind, resume) => {
      await pause();
      const id = await tables.job({ task: 'send-email', group: 'acme' });
      const { jobs } = await serve(() => {});
      await jobs.wait(await tables.job({ task: 'send-email', group: 'other' }));
      expect((await behind()).map(({ group, backlog }) => [group, Number(backlog)])).to.eql([['acme', 1]]);
      await resume();
      await jobs.wait(id);
    },
  );

  recipe(['Which ordered keys are blocked?'], 'shows a blocked key', async (blocked) => {
    const server = await serve((_, job) => job.fail('refused'), { ordered: true });
    await server.enqueue('send-email', null, { concurrencyKey: 'hook-1' });
    expect(await until(async () => (await blocked())[0])).to.include({ concurrency_key: 'hook-1', error: 'refused' });
  });

  recipe(['Enqueue a job', 'Enqueue a job for later'], 'enqueues', async (now, later) => {
    const { jobs } = await serve((payload) => payload);
    const { insertId: delayed } = await later();
    expect(await jobs.wait((await now()).insertId)).to.eql({ to: 'a@example.com' });
    expect((await jobs.explain(delayed)).code).to.equal('NOT_DUE');
  });

  recipe(
    ['What is running?', 'Which servers are up?', 'Ask a running job to stop'],
    'shows a running job and its server, and stops it',
    async (running, servers, stop) => {
      await tables.job({ id: 43, task: 'send-email' });
      const { jobs } = await serve(
        (_, { signal }) => new Promise((_, reject) => signal.addEventListener('abort', reject)),
      );
      const job = await until(async () => (await running())[0]);
      expect(job).to.include({ id: 43, task: 'send-email', server: 'web-1', attempt: 1 });
      expect(job.started_at).to.be.within(ago(HOUR / 4), ago(-HOUR / 4));
      expect((await servers())[0]).to.include({ name: 'web-1', state: 'live', connected: 1 });
      await stop();
      await until(async () => (await jobs.get(43)).status === 'cancelled');
    },
  );

  recipe(
    ['What failed, and why?', 'What happened to one job?', 'Retry a failed job'],
    'shows a failure, and retries it with all its attempts',
    async (failures, history, retry) => {
      await tables.job({ id: 42, task: 'send-email', concurrency_key: 'tenant-1' });
      const handler = async (_, job) => (job.attempt < 4 ? Promise.reject(new Error('no route')) : 'sent');
      const { jobs } = await serve(handler, { maxAttempts: 2, backoff: 0 });
      expect(await until(async () => (await failures())[0])).to.include({ id: 42, attempt: 2, error: 'no route' });
      const [first] = await history();
      expect(first).to.include({ attempt: 1, kind: 'failed', server: 'web-1', message: 'no route' });
      expect(first.stack).to.include('cookbook.test.ts');
      await retry();
      expect(await jobs.wait(42)).to.equal('sent');
    },
  );

  it('retries a job behind one that has since started with its ordered key', async () => {
    await tables.job({ id: 42, task: 'send-email', concurrency_key: 'tenant-1' });
    await tables.job({ id: 43, task: 'send-email', concurrency_key: 'tenant-1' });
    const handler = (_, job) => (job.id === '42' ? job.fail('no route') : job.snooze('1h'));
    const server = await serve(handler, { ordered: { onFailure: 'continue' } });
    await until(async () => (await server.jobs.get(43))!.runAt > ago(-HOUR / 2));
    await server.stop();
    await tables.query(RECIPES.get('Retry a failed job')!);
    expect(await readBlockers(internalsOf.get(tables.open())!.context.store.client, 42)).to.eql([
      { kind: 'ordered', key: 'tenant-1', jobId: '43', status: 'pending' },
    ]);
  });

  recipe(['Pause a task', 'What is late?', 'Resume a task'], 'pauses a task', async (pause, late, resume) => {
    const server = await serve(() => 'sent');
    await pause();
    const runAt = ago(HOUR);
    const { id } = await server.enqueue('send-email', {}, { runAt });
    await server.jobs.wait((await server.enqueue('other', {})).id);
    expect(await late()).to.eql([{ task: 'send-email', jobs: 1, due_since: runAt }]);
    await resume();
    expect(await server.jobs.wait(id)).to.equal('sent');
  });

  recipe(
    ["Did last night's report run?", 'Which schedules need attention?', 'Pause a schedule', 'Resume a schedule'],
    'shows and pauses a schedule',
    async (periods, troubled, pause, resume) => {
      const server = tables.open();
      let broken = true;
      server.cron('daily-report', '* * * * * *', (job) => broken && job.fail('no disk'));
      await server.start();
      const period = (condition) => until(async () => (await periods()).find(condition));
      expect(await period(({ status }) => status === 'failed')).to.include({ error: 'no disk', periods: 1 });
      expect(await until(async () => (await troubled())[0])).to.include({
        name: 'daily-report',
        failing: 1,
        paused: 0,
      });

      await pause();
      const skipped = await period(({ status, error }) => status === 'skipped' && /paused/i.test(error));
      broken = false;
      await resume();
      await period(({ status, period }) => status === 'done' && period > skipped.period);
      await until(async () => (await troubled()).length === 0);
    },
  );

  recipe(['What keeps failing on a server?'], 'shows a server’s faults', async (faulty) => {
    for (const faults of [null, '[]', '[{"kind":"prune"}]']) await tables.server({ faults });
    expect((await faulty()).map(({ faults }) => faults)).to.eql(['[{"kind":"prune"}]']);
  });

  recipe(['Which jobs wait for a failed one?'], 'shows jobs behind a failure', async (waiting) => {
    const parents = [await tables.job({ status: 'failed', error: 'no route' }), await tables.job()];
    for (const dependsOn of parents) await tables.scheduler.enqueue('ship', null, { dependsOn });
    expect((await waiting()).map(({ task, error }) => [task, error])).to.eql([['ship', 'no route']]);
  });

  recipe(['Which locks are held?'], 'shows held locks', async (held) => {
    const { value } = await tables.scheduler.withLock('reindex', { atMostFor: '1h' }, held);
    expect([value.map(({ name }) => name), await held()]).to.eql([['reindex'], []]);
  });
});
