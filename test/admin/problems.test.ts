import { expect } from 'chai';
import mysql from 'mysql2/promise';
import { createAlerts, onProblemOption } from '../../src/admin/stats/alerts.ts';
import { createHealth } from '../../src/admin/stats/health.ts';
import { defineTask } from '../../src/index.ts';
import { internalsOf } from '../../src/scheduler.ts';
import { RELEASED } from '../../src/model/outcome.ts';
import { promote } from '../../src/store/queue/poll.ts';
import { endClaims, runningOn } from '../../src/store/queue/running.ts';
import { cleanup } from '../support/cleanup.ts';
import { until } from '../support/until.ts';
import { ago, HOUR, MINUTE, useTables } from './rows.ts';

const FULL = { code: 'DATABASE_ERROR', message: 'The table is full (errno 1114)', since: '2030-01-01T09:00:00.000Z' };
/** Ahead of now, so that it stays new however slow the test is. */
const JUST_STARTED = { started_at: ago(-HOUR) };

describe('problems', () => {
  const tables = useTables();
  const problems = async () => (await tables.scheduler.stats()).problems.map(({ code, names }) => [code, ...names]);
  const since = (ms: number) => ({ created_at: ago(ms), run_at: ago(ms), changed_at: ago(ms) });

  it('lists a server whose background work keeps failing, with the cause, and one that runs 0.1', async () => {
    await tables.server({ faults: JSON.stringify([{ kind: 'prune', ...FULL }]) });
    await tables.server({ name: 'web-2', version: null, faults: 'not JSON' });
    await tables.server({ name: 'web-3', version: null, state: 'stopped', ended_at: ago(0) });
    expect(await problems()).to.eql([
      ['SERVER_FAULT', 'web-1'],
      ['SERVER_OUTDATED', 'web-2'],
    ]);
    const [{ message }] = (await tables.scheduler.stats()).problems;
    expect(message).to.include('pruning since 2030-01-01 09:00:00 UTC (The table is full');
  });

  it('lists a job that runs far past its timeout, or past what its task usually takes', async () => {
    const server_id = await tables.server();
    const running = (task, ms) => tables.job({ task, status: 'running', server_id, ...since(ms) });
    const succeeded = (task, ms) => tables.job({ task, status: 'done', server_id, claimed_at: ago(ms) });
    await tables.task('timed', { timeout: MINUTE });
    await tables.task('allowed', { timeout: 48 * HOUR });
    await succeeded('quick', 1000);
    await succeeded('slow', HOUR);
    const stuck = [
      await running('timed', 3 * MINUTE),
      await running('quick', 2 * HOUR),
      await running('new', 25 * HOUR),
    ];
    await running('timed', MINUTE);
    await running('allowed', 25 * HOUR);
    await running('quick', HOUR / 2);
    await running('slow', 2 * HOUR);
    await running('new', 2 * HOUR);
    expect(await problems()).to.eql([['JOB_STUCK', ...stuck]]);
  });

  it('lists the jobs that wait for a failed one, until it is retried or they are cancelled', async () => {
    const { scheduler } = tables;
    await tables.server();
    const [failed, pending] = [await tables.job({ status: 'failed' }), await tables.job()];
    const after = async (...dependsOn) => (await scheduler.enqueue('mail', null, { dependsOn })).id;
    const [first, second] = [await after(failed), await after(failed, pending), await after(pending)];
    expect(await problems()).to.eql([['DEPENDENCY_FAILED', first, second]]);
    await scheduler.jobs.cancel(first);
    expect(await problems()).to.eql([['DEPENDENCY_FAILED', second]]);
    await scheduler.jobs.retry(failed);
    expect(await problems()).to.eql([]);
  });

  it('lists a paused task only while jobs are due', async () => {
    await tables.server();
    await tables.scheduler.tasks.pause('mail');
    await tables.job({ run_at: ago(-HOUR) });
    expect(await problems()).to.eql([]);
    await tables.job();
    expect(await problems()).to.eql([['TASK_PAUSED', 'mail']]);
  });

  it('lists a task whose due jobs wait beside free slots, unless something explains it', async () => {
    const names = ['stalled', 'moving', 'backdated', 'limited', 'keyed', 'discarding'];
    const tasks = Object.fromEntries(names.map((name) => [name, {}]));
    const server_id = await tables.server({ tasks, started_at: ago(HOUR) });
    await tables.server({ name: 'full', tasks: { crowded: {} }, started_at: ago(HOUR), running: 5 });
    await tables.server({ name: 'new', tasks: { starting: {} }, ...JUST_STARTED });
    for (const task of ['stalled', 'moving', 'limited', 'discarding', 'crowded', 'starting']) {
      await tables.job({ task, ...since(5 * MINUTE) });
    }
    await tables.job({ task: 'moving', status: 'done' });
    await tables.job({ task: 'backdated', run_at: ago(HOUR) });
    await tables.task('limited', { concurrency: 1 });
    await tables.task('discarding', { keep: { done: 0 } });
    await tables.insert('stats', [{ bucket: ago(0), done: 1, failed: 0, retried: 0, reaped: 0 }]);
    await tables.job({ task: 'keyed', held: 1, concurrency_key: 'k', ...since(5 * MINUTE) });
    for (const task of ['limited', 'keyed']) {
      await tables.job({ task, status: 'running', server_id, concurrency_key: 'k', ...since(5 * MINUTE) });
    }
    expect(await problems()).to.eql([['TASK_STALLED', 'stalled']]);
  });

  it('lists a task whose servers keep dying before they start a job', async () => {
    await tables.job(since(5 * MINUTE));
    await tables.server({
      name: 'previous',
      tasks: { mail: {} },
      started_at: ago(HOUR),
      state: 'stopped',
      ended_at: ago(0),
    });
    await tables.server({ name: 'new', tasks: { mail: {} }, ...JUST_STARTED });
    expect(await problems()).to.eql([]);
    await tables.server({ name: 'crashed', tasks: { mail: {} }, state: 'lost', ended_at: ago(0) });
    expect(await problems()).to.eql([['TASK_STALLED', 'mail']]);
  });

  it('does not forget a stall for long when its server is replaced', async () => {
    await tables.job(since(5 * MINUTE));
    await tables.server({ started_at: ago(MINUTE / 4) });
    expect(await problems()).to.eql([['TASK_STALLED', 'mail']]);
  });

  it('counts a stall from the last start, and not from when that job was reaped or handed back', async () => {
    async function requeued(task, kind, claimed, changed) {
      const [started_at, recorded_at] = [ago(claimed), ago(changed)];
      const claim = { server_id: 9, started: 1, claimed_at: started_at, changed_at: recorded_at };
      const job_id = await tables.job({ task, ...since(HOUR), ...claim });
      await tables.insert('history', [{ job_id, kind, attempt: 1, started_at, recorded_at }]);
    }
    const names = ['reaped', 'returned', 'recent', 'restarting', 'retried'];
    await tables.server({ tasks: Object.fromEntries(names.map((name) => [name, {}])), started_at: ago(HOUR) });
    await requeued('reaped', 'crashed', 5 * MINUTE, MINUTE / 4);
    await requeued('returned', 'handed_back', 5 * MINUTE, MINUTE / 4);
    await requeued('recent', 'crashed', MINUTE / 3, MINUTE / 4);
    await requeued('restarting', 'crashed', 5 * MINUTE, -MINUTE);
    await tables.job({ task: 'retried', ...since(HOUR), schedule: 's', period: ago(HOUR), changed_at: ago(-MINUTE) });
    expect(await problems()).to.eql([['TASK_STALLED', 'reaped', 'returned']]);
  });

  describe('a stall that no handler has ended', () => {
    const STALLED = ['TASK_STALLED', 'mail'];
    const database = () => internalsOf.get(tables.scheduler)!.context.store.client;
    let server_id;
    beforeEach(async () => void (server_id = await tables.server({ started_at: ago(HOUR) })));

    it('stays listed when a stopping server releases its claim', async () => {
      const claim = { status: 'running', server_id, attempt: 1, started: 1, claimed_at: ago(0), changed_at: ago(0) };
      await tables.job({ ...since(5 * MINUTE), ...claim });
      await database().transaction(async (tx) => {
        const [job] = await runningOn(tx, server_id);
        endClaims(tx, 'web-1', [{ job, outcome: RELEASED }]);
      });
      expect(await problems()).to.eql([STALLED]);
    });

    it('stays listed while a claim is so fresh that its handler may not have started', async () => {
      await tables.job(since(5 * MINUTE));
      await tables.job({ status: 'running', server_id, changed_at: ago(-HOUR) });
      expect(await problems()).to.eql([STALLED]);
      await tables.job({ status: 'running', server_id, changed_at: ago(MINUTE / 6) });
      expect(await problems()).to.eql([]);
    });

    it('stays listed when a delayed job moves up to its lane', async () => {
      await tables.job({ ...since(HOUR), run_at: ago(5 * MINUTE) });
      expect(await promote(database(), ['mail'])).to.eql([1]);
      expect(await problems()).to.eql([STALLED]);
    });

    it('stays listed when its job is replaced, edited or retried', async () => {
      const { jobs, enqueue } = tables.scheduler;
      const debounce = () => enqueue('mail', null, { uniqueKey: 7, onDuplicate: 'replace' });
      const { id } = await debounce();
      for (const change of [debounce, () => jobs.update(id, { priority: 1 }), () => jobs.retry(id)]) {
        await tables.query('UPDATE tickrow_jobs SET ?', [since(5 * MINUTE)]);
        await change();
        expect(await problems()).to.eql([STALLED]);
      }
    });

    it('stays listed when another job fails with its dependency', async () => {
      await tables.job(since(5 * MINUTE));
      await tables.job({ status: 'failed' });
      expect(await problems()).to.eql([STALLED]);
      await tables.job({ status: 'failed', server_id });
      expect(await problems()).to.eql([]);
    });

    it('ends when a workflow has started, and now waits', async () => {
      await tables.job(since(5 * MINUTE));
      await tables.job({ status: 'waiting' });
      expect(await problems()).to.eql([STALLED]);
      await tables.job({ status: 'waiting', suspended: 1, server_id });
      expect(await problems()).to.eql([]);
    });

    it('is not hidden by older jobs of a paused group', async () => {
      await tables.scheduler.groups.pause('mail', 'acme');
      await tables.insert('jobs', Array(1500).fill({ task: 'mail', group: 'acme', ...since(HOUR) }));
      await tables.job({ group: 'initech' });
      expect(await problems()).to.eql([]);
      await tables.job({ group: 'globex', ...since(5 * MINUTE) });
      expect(await problems()).to.eql([STALLED]);
    });

    it('is not hidden by an older job that waits for its key', async () => {
      await tables.task('mail', { ordered: { onFailure: 'block' } }, { failure_blocks_key: 1 });
      const failed = await tables.job({ status: 'failed', concurrency_key: 'a', started: 1, ...since(HOUR) });
      await tables.job({ concurrency_key: 'a', held: 1, ...since(HOUR) });
      expect(await problems()).to.eql([['KEY_BLOCKED', failed]]);
      await tables.job({ concurrency_key: 'b', ...since(5 * MINUTE) });
      expect(await problems()).to.eql([STALLED, ['KEY_BLOCKED', failed]]);
    });

    it('is not hidden by many other tasks that are at their limits', async () => {
      const limited = Array.from({ length: 25 }, (_, index) => `import-${index}`);
      const tasks = Object.fromEntries(limited.map((name) => [name, {}]));
      await tables.server({ name: 'web-2', tasks, started_at: ago(HOUR) });
      for (const task of limited) {
        await tables.task(task, { concurrency: 1 });
        for (const status of ['running', 'pending']) await tables.job({ task, status, ...since(5 * MINUTE) });
      }
      await tables.job(since(5 * MINUTE));
      expect(await problems()).to.eql([STALLED]);
    });
  });

  it('lists the task of a job that an open transaction keeps from a running server', async () => {
    const id = await tables.job(since(5 * MINUTE));
    const holder = await mysql.createConnection(tables.schema.url);
    cleanup(() => holder.destroy());
    await holder.beginTransaction();
    await holder.query('SELECT id FROM tickrow_jobs WHERE id = ? FOR UPDATE', [id]);
    tables.scheduler.handle(defineTask('mail'), () => {});
    await tables.scheduler.start();
    await tables.query('UPDATE tickrow_servers SET started_at = ?', [ago(HOUR)]);
    expect(await problems()).to.deep.include(['TASK_STALLED', 'mail']);
    await holder.rollback();
    await tables.scheduler.jobs.wait(id);
    expect(await problems()).not.to.deep.include(['TASK_STALLED', 'mail']);
  });

  it('counts the wait behind a concurrencyKey as lag, among any number of keys', async () => {
    const held = (key: string, ms: number) => ({ task: 'mail', held: 1, concurrency_key: key, ...since(ms) });
    await tables.insert('jobs', [held('slow', HOUR)]);
    expect((await tables.scheduler.stats()).lag).to.be.closeTo(HOUR, 5 * MINUTE);

    await tables.insert(
      'jobs',
      Array.from({ length: 2500 }, (_, key) => held(`tenant-${key}`, MINUTE)),
    );
    const [last] = await tables.query('SELECT id, concurrency_key FROM tickrow_jobs ORDER BY lane DESC LIMIT 1');
    await tables.query('UPDATE tickrow_jobs SET run_at = ? WHERE id = ?', [ago(2 * HOUR), last.id]);
    await tables.job({ status: 'running', concurrency_key: last.concurrency_key });
    expect((await tables.scheduler.stats()).lag).to.be.closeTo(2 * HOUR, 5 * MINUTE);
  });

  it('is unhealthy on a server that cannot claim or store outcomes, but not for a failing pruner', async () => {
    const { context } = internalsOf.get(tables.scheduler)!;
    for (const [kind, ok] of Object.entries({ claim: false, complete: false, prune: true })) {
      const local = { ...context.health(), started: true, ready: true, faults: [{ kind, ...FULL }] };
      const check = createHealth({ ...context, health: () => local as any });
      const health = await until(async () => [await check()].find(({ database }) => database.ok));
      expect(health).to.deep.include({ ok, ready: ok, faults: local.faults });
      if (!ok) expect(health.problem).to.include('The table is full');
    }
  });

  it('shows a server that cannot store outcomes, until it can', async () => {
    const { scheduler } = tables;
    const repair = () => tables.query('DROP TRIGGER IF EXISTS table_full');
    cleanup(repair);
    await tables.query(`
      CREATE TRIGGER table_full BEFORE UPDATE ON tickrow_jobs FOR EACH ROW
      IF NEW.status = 'done' THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114, MESSAGE_TEXT = 'The table is full'; END IF`);
    scheduler.handle(defineTask('mail'), () => {});
    await scheduler.start();
    const { id } = await scheduler.enqueue('mail');
    const fault = await until(async () =>
      (await scheduler.stats()).problems.find(({ code }) => code === 'SERVER_FAULT'),
    );
    expect(fault.message).to.match(/storing outcomes.*1114/);
    expect(await scheduler.health()).to.include({ ok: false, ready: false });
    await repair();
    await scheduler.jobs.wait(id);
    await until(async () => (await scheduler.health()).ok && (await problems()).length === 0);
  });

  describe('onProblem', () => {
    let passes: (() => Promise<number>)[];
    beforeEach(async () => {
      await tables.server({ tasks: { mail: {}, alert: {} } });
      passes = [1, 2, 3].map(() => createAlerts(internalsOf.get(tables.open())!.context, 'alert'));
    });

    /** Lets the interval pass `times` times, with three servers racing, and returns what was newly announced. */
    async function check(times = 2) {
      for (let round = 0; round < times; round++) {
        await tables.query('UPDATE tickrow_problems SET checked_at = ?', [ago(HOUR)]);
        await Promise.all(passes.map((pass) => pass()));
      }
      const rows = await tables.query("SELECT payload FROM tickrow_jobs WHERE task = 'alert' ORDER BY id");
      await tables.query("DELETE FROM tickrow_jobs WHERE task = 'alert'");
      return rows.map(({ payload }) => JSON.parse(payload)).map(({ state, code, names }) => [state, code, ...names]);
    }

    it('announces each change once in the cluster', async () => {
      expect(await check()).to.eql([]);
      const first = await tables.job({ task: 'a' });
      expect(await check(4)).to.eql([['opened', 'NO_HANDLER', 'a']]);
      const second = await tables.job({ task: 'b' });
      expect(await check()).to.eql([['opened', 'NO_HANDLER', 'a', 'b']]);
      await tables.scheduler.jobs.cancel(first);
      expect(await check()).to.eql([]);
      await tables.scheduler.jobs.retry(first);
      expect(await check()).to.eql([['opened', 'NO_HANDLER', 'a', 'b']]);
      await tables.scheduler.jobs.cancel([first, second]);
      expect(await check(4)).to.eql([['cleared', 'NO_HANDLER', 'a', 'b']]);
    });

    it('passes over what only one check sees', async () => {
      const id = await tables.job({ task: 'a' });
      const { jobs } = tables.scheduler;
      for (const change of [jobs.cancel, jobs.retry]) {
        expect(await check(1)).to.eql([]);
        await change(id);
      }
      expect(await check()).to.eql([['opened', 'NO_HANDLER', 'a']]);
      for (const change of [jobs.cancel, jobs.retry]) {
        await change(id);
        expect(await check(1)).to.eql([]);
      }
    });

    it('runs the task on a server, with nobody looking', async () => {
      const server = tables.open({ onProblem: 'alert' });
      const events: any[] = [];
      server.handle(defineTask('alert'), (event) => void events.push(event));
      await tables.job({ task: 'a' });
      await check(1);
      await tables.query('UPDATE tickrow_problems SET checked_at = ?', [ago(HOUR)]);
      await server.start();
      expect(await until(() => events[0])).to.deep.include({ state: 'opened', code: 'NO_HANDLER', names: ['a'] });
    });

    it('takes a task or its name', () => {
      for (const task of ['alert', defineTask('alert')]) expect(onProblemOption.parse(task)).to.equal('alert');
      expect(onProblemOption.safeParse(function alert() {}).success).to.equal(false);
    });
  });
});
