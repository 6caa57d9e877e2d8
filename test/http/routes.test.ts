import { once } from 'node:events';
import { expect } from 'chai';
import { z } from 'zod';
import { defineTask } from '../../src/index.ts';
import { ago, everyItem, HOUR, useTables } from '../admin/rows.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';
import { mount, VERSIONS } from './host.ts';

describe('the REST routes', () => {
  const tables = useTables();
  const failMany = (count) => tables.insert('jobs', Array(count).fill({ task: 'mail', status: 'failed' }));

  for (const version of VERSIONS) {
    describe(version.name, () => {
      let scheduler, api;
      beforeEach(async () => {
        scheduler = newScheduler(tables.schema);
        api = await mount(scheduler, { version });
      });
      const changes = () => scheduler.logs.filter(({ message }) => message === 'An operator made a change');

      it('takes only a duration or the word forever as the time to keep a notification', async () => {
        for (const keep of [{ toString: 1 }, ['forever']]) {
          const { errors } = await api.answer(400, 'POST notifications', { name: 'paid:1', keep });
          expect(errors[0].path).to.deep.equal(['keep']);
        }
        await api.answer(201, 'POST notifications', { name: 'paid:1', keep: ' Forever ' });
      });

      it('logs a notification without replacing the name that pino gives each line', async () => {
        await api.answer(201, 'POST notifications', { name: 'paid:1' });
        expect(changes()[0]).to.include({ notification: 'paid:1' }).and.not.have.property('name');
      });

      it('reaches the names "." and ".." with a space after them, which keeps them in the path', async () => {
        for (const name of ['.', '..']) {
          await api.answer(201, `PUT schedules/${name}%20`, { name, task: name, cron: '0 9 * * *' });
          await api.answer(204, `POST schedules/${name}%20/pause`);
          expect(await api.answer(200, `GET schedules/${name}%20`)).to.include({ name, paused: true });
          await api.answer(204, `POST tasks/${name}%20/pause`);
        }
        expect((await scheduler.tasks.list()).map(({ name }) => name)).to.eql(['.', '..']);
        await api.answer(400, 'POST tasks/mail%20/pause');
      });

      it('enqueues a job, explains it, shows its failure, and retries it', async () => {
        const wanted = { task: 'mail', payload: { to: 'ü@example.com' }, uniqueKey: 7, priority: 3 };
        const { id } = await api.answer(201, 'POST jobs', wanted);
        expect(await api.answer(200, 'POST jobs', wanted)).to.deep.equal({ id, created: false });
        const waiting = await api.answer(200, `GET jobs/${id}`);
        expect(waiting).to.deep.include({ status: 'pending', payload: wanted.payload, uniqueKey: '7', priority: 3 });
        expect(waiting.explanation.code).to.equal('NO_HANDLER');
        expect(waiting.runAt).to.match(/^\d{4}-.*Z$/);

        scheduler.handle(defineTask('mail', { maxAttempts: 1 }), async (_, job) => {
          job.log.info('connecting');
          if (job.attempt === 1) throw new Error('<b>refused</b>');
          return 'sent';
        });
        await scheduler.start();
        await scheduler.jobs.wait(id).catch(() => {});
        const failed = await api.answer(200, `GET jobs/${id}`);
        expect(failed.attempts[0].error.message).to.equal('<b>refused</b>');
        expect(failed.logs[0].message).to.equal('connecting');

        await api.answer(204, `POST jobs/${id}/retry`);
        expect(await scheduler.jobs.wait(id)).to.equal('sent');
        expect((await api.answer(409, `POST jobs/${id}/cancel`)).code).to.equal('CONFLICT');
        await api.answer(204, `DELETE jobs/${id}`);
        await api.answer(404, `GET jobs/${id}`);
        await api.answer(404, `DELETE jobs/${id}`);

        const operations = ['jobs.enqueue', 'jobs.enqueue', 'jobs.retry', 'jobs.remove'];
        expect(changes().map(({ operation }) => operation)).to.deep.equal(operations);
        expect(changes()[3]).to.include({ level: 'info', target: id, ip: '127.0.0.1' });
        expect(JSON.stringify(changes())).not.to.include('example.com');
      });

      it('checks a payload against the task’s schema, and a parent’s existence', async () => {
        scheduler.handle(defineTask('mail', { schema: z.object({ to: z.email() }) }), () => {});
        const problem = await api.answer(400, 'POST jobs', { task: 'mail', payload: { to: 'secret' } });
        expect(problem.code).to.equal('INVALID_PAYLOAD');
        expect(problem.detail).to.include('payload.to').and.not.include('secret');
        await api.answer(404, 'POST jobs', { task: 'other', dependsOn: ['999999'] });
      });

      it('filters and pages jobs, and leaves 1 MB payloads out under every filter', async () => {
        const payload = JSON.stringify('x'.repeat(2 ** 20));
        const row = { payload, status: 'failed', error: 'Timed out', concurrency_key: 'c' };
        const ids = [await tables.period('daily', ago(HOUR), row), await tables.period('daily', ago(0), row)];
        const keyed = await scheduler.enqueue('other', 'x'.repeat(2 ** 20), { uniqueKey: 'a b&c' });
        const found = async (query) => {
          const items = await everyItem((cursor = '') => api.answer(200, `GET jobs?${query}&limit=1&cursor=${cursor}`));
          expect(JSON.stringify(items).length).to.be.below(5000);
          return items.map(({ id }) => id);
        };
        for (const query of ['status=FAILED', 'task=mail', 'schedule=daily', 'error=timed+OUT', 'concurrencyKey=c']) {
          expect(await found(query), query).to.have.members(ids);
        }
        for (const query of ['', 'status=failed&status=pending', 'status=failed,+pending', 'from=2001-01-01T00:00Z']) {
          expect(await found(query), query).to.have.members([...ids, keyed.id]);
        }
        expect(await found('key=a%20b%26c')).to.deep.equal([keyed.id]);
        expect(await found('to=2001-01-01T00:00Z')).to.deep.equal([]);
      });

      it('changes jobs by ids or by a filter, and never by an empty or misspelt one', async () => {
        const [first, second] = [await tables.job({ status: 'failed' }), await tables.job({ status: 'failed' })];
        const other = await tables.job({ task: 'other' });
        for (const body of [undefined, {}, { tsak: 'mail' }, { task: null }, { ids: [first], task: 'mail' }, [first]]) {
          await api.answer(400, 'POST jobs/remove', body);
        }
        await api.answer(400, 'POST jobs/remove?task=other', { all: true });
        expect(await api.answer(200, 'POST jobs/remove', { ids: [] })).to.include({ changed: 0 });

        const retried = await api.answer(200, 'POST jobs/retry', { ids: [first, '999999'] });
        expect(retried).to.include({ changed: 1, refused: 1 });
        expect(retried.refusals[0]).to.include({ id: '999999', code: 'NOT_FOUND' });
        expect(await api.answer(200, 'POST jobs/cancel', { task: 'mail' })).to.include({ changed: 1 });
        expect(changes().at(-1)).to.deep.include({ filter: { task: 'mail' }, changed: 1 });
        expect(await api.answer(200, 'POST jobs/remove', { all: true })).to.include({ changed: 2 });
        expect(await scheduler.jobs.get(second)).to.equal(null);
        expect(await scheduler.jobs.get(other)).to.include({ status: 'pending' });
      });

      it('counts first, and changes only what the caller saw', async () => {
        const [first, second] = [await tables.job({ status: 'failed' }), await tables.job({ status: 'failed' })];
        const selection = { task: 'mail', except: [first] };
        const { total, now } = await api.answer(200, 'POST jobs/count', selection);
        expect(total).to.equal(1);
        const retried = await api.answer(200, 'POST jobs/retry', { ...selection, ifUnchangedSince: now });
        expect(retried).to.include({ changed: 1 });

        const again = await api.answer(200, 'POST jobs/retry', { ids: [second], ifStatus: 'failed' });
        expect(again).to.deep.include({ changed: 0, left: { pending: 1 } });
        const { detail } = await api.answer(409, `POST jobs/${second}/retry`, { ifStatus: 'failed' });
        expect(detail).to.equal(`Job ${second} is pending now, not failed`);
        await api.answer(409, `DELETE jobs/${second}?ifStatus=failed`);
        await api.answer(400, `DELETE jobs/${second}?ifStatus=failed`, { ifStatus: 'pending' });
        await api.answer(400, 'POST jobs/remove', { ifStatus: 'failed' });
        await api.answer(204, `DELETE jobs/${first}?ifStatus=failed`);
      });

      it('finds a lock, and releases only the holder that the caller saw', async () => {
        const hold = { atMostFor: '1h', atLeastFor: '1h' };
        for (const name of ['import', 'export']) await scheduler.withLock(name, hold, () => {});
        const { items } = await api.answer(200, 'GET locks?search=IMP');
        expect(items.map(({ name }) => name)).to.eql(['import']);
        await api.answer(409, 'POST locks/import/release', { ifToken: items[0].token + 1 });
        await api.answer(204, 'POST locks/import/release', {
          ifToken: items[0].token,
          ifLockedAt: items[0].lockedAt,
        });
      });

      it('is ready only between start and stop', async () => {
        await api.answer(503, 'GET ready');
        await scheduler.start();
        await until(async () => (await api.call('GET ready')).status === 200);
        await scheduler.stop();
        await api.answer(503, 'GET ready');
      });

      it('streams the progress of a bulk change', async () => {
        await failMany(600);
        const { raw, headers } = await api.call('POST jobs/remove', { all: true }, { Accept: 'application/x-ndjson' });
        expect(headers['content-type']).to.equal('application/x-ndjson');
        expect(
          raw
            .trim()
            .split('\n')
            .map(JSON.parse as any),
        ).to.deep.equal([
          { changed: 500, refused: 0 },
          { changed: 600, refused: 0 },
          { changed: 600, refused: 0, stopping: 0, dependents: 0, left: {}, refusals: [], aborted: false },
        ]);
      });

      it('stores, reads, runs and removes a schedule whose name needs escaping', async () => {
        const name = 'tenant/7 100% <b>?#';
        const path = `schedules/${encodeURIComponent(name)}`;
        const rule = { task: 'report', cron: '0 9 * * *', timezone: 'europe/berlin', payload: { tenant: 7 } };
        await api.answer(201, `PUT ${path}`, rule);
        await api.answer(200, `PUT ${path}`, { ...rule, name, cron: '0 10 * * *' });
        await api.answer(400, `PUT ${path}`, { ...rule, name: 'another' });
        expect((await api.answer(400, `PUT ${path}`, { ...rule, cron: '0 25 * * *' })).code).to.equal('INVALID_CRON');
        await api.answer(413, `PUT ${path}`, { ...rule, payload: 'x'.repeat(300_000) });
        const stored = await api.answer(200, `GET ${path}`);
        expect(stored).to.deep.include({ name, payload: { tenant: 7 } });
        expect(stored.description).to.include('10:00').and.include('Europe/Berlin');
        expect(stored.nextRuns).to.have.length(10);
        await api.answer(200, `PUT ${path}`, { task: stored.task, payload: stored.payload, ...stored.rule });

        const { id } = await api.answer(201, `POST ${path}/trigger`);
        const range = { from: '2020-01-01T00:00Z', to: '2020-01-04T00:00Z' };
        const { periods, ids } = await api.answer(200, `POST ${path}/backfill`, range);
        expect(periods).to.equal(3);
        const { items } = await api.answer(200, `GET ${path}/periods`);
        expect(items.map(({ jobId }) => jobId)).to.deep.equal([id, ...ids.reverse()]);

        await api.answer(204, `POST ${path}/pause`);
        expect((await api.answer(200, 'GET schedules?state=paused')).items[0].name).to.equal(name);
        await api.answer(204, `POST ${path}/resume`);
        expect((await api.answer(200, 'GET schedules?state=paused')).items).to.deep.equal([]);
        await api.answer(204, `DELETE ${path}`);
        for (const route of [`GET ${path}`, `DELETE ${path}`, `POST ${path}/trigger`]) await api.answer(404, route);
      });

      it('refuses to replace or remove a schedule that is declared in code', async () => {
        await tables.schedule('nightly', { source: 'code' });
        await tables.server({ schedules: ['nightly'] });
        await api.answer(409, 'PUT schedules/nightly', { task: 'mail', every: '1h' });
        await api.answer(409, 'DELETE schedules/nightly');
      });

      it('previews a rule', async () => {
        const rule = { cron: '0 9 * * *', timezone: 'Europe/Berlin', except: '01-02', overlap: 'wait' };
        const preview = await api.answer(200, 'POST preview', { ...rule, from: '2030-01-01T00:00Z', count: 2 });
        expect(preview.nextRuns).to.deep.equal(['2030-01-01T08:00:00.000Z', '2030-01-03T08:00:00.000Z']);
        expect(preview.description).to.include('09:00');
        const ending = { every: '1h', startAt: 0, endAt: 2 * HOUR, from: 0 };
        expect((await api.answer(200, 'POST preview', ending)).nextRuns).to.have.length(2);
        expect((await api.answer(400, 'POST preview', { cron: '61 * * * *' })).detail).to.include('61');
        expect(changes()).to.deep.equal([]);
      });

      it('serves tasks, servers, locks, stats and health', async () => {
        await tables.job();
        await tables.server();
        await api.answer(204, 'POST tasks/mail/pause');
        expect((await api.answer(200, 'GET tasks')).items[0]).to.include({ name: 'mail', paused: true });
        await api.answer(204, 'POST tasks/mail/resume');
        expect((await api.answer(200, 'GET tasks')).items[0].paused).to.equal(false);
        await api.answer(404, 'POST tasks/unheard-of/resume');
        expect((await api.answer(200, 'GET servers?ended=true')).items[0].name).to.equal('web-1');
        expect((await api.answer(200, 'GET stats?window=5m')).counts.pending.value).to.equal(1);
        expect(await api.answer(200, 'GET health')).to.include({ ok: true, started: false });

        await scheduler.withLock('a/b', { atMostFor: '1h', atLeastFor: '1h' }, () => {});
        expect((await api.answer(200, 'GET locks')).items[0].name).to.equal('a/b');
        await api.answer(204, 'POST locks/a%2Fb/release');
        await api.answer(404, 'POST locks/a%2Fb/release');
      });

      it('responds with 503 while the database is down, and recovers', async () => {
        const proxy = await startProxy(tables.schema);
        const behind = newScheduler(proxy);
        const { answer } = await mount(behind, { version });
        await answer(200, 'GET jobs');
        proxy.refuse();
        proxy.cut();
        for (const path of ['jobs', 'jobs/1', 'schedules', 'schedules/a', 'tasks', 'servers', 'locks', 'stats']) {
          expect((await answer(503, `GET ${path}`)).code).to.equal('DATABASE_UNAVAILABLE');
        }
        await answer(503, 'POST jobs', { task: 'mail' });
        expect(behind.logs.at(-1)).to.include({ level: 'warn', operation: 'jobs.enqueue' });
        expect(await answer(503, 'GET health')).to.include({ ok: false, code: 'UNHEALTHY' });
        await answer(200, 'GET me');
        proxy.resume();
        await answer(200, 'GET jobs');
      });
    });
  }

  it('stops a bulk change whose caller has gone, and logs how far it came', async () => {
    await failMany(1600);
    const proxy = await startProxy(tables.schema);
    const scheduler = newScheduler(proxy);
    let closed;
    const prepare = (app) => app.use((_, response, next) => ((closed = once(response, 'close')), next()));
    const api = await mount(scheduler, { prepare });
    const stalled = proxy.stallBefore(/DELETE/);
    const request = api.open('POST jobs/remove', { all: true }).on('error', () => {});
    await stalled;
    request.destroy();
    await closed;
    proxy.resume();
    const line = await until(() => scheduler.logs.find(({ operation }) => operation === 'jobs.removeMany'));
    expect(line).to.include({ aborted: true, changed: 500 });
    expect(await tables.query('SELECT id FROM tickrow_jobs')).to.have.length(1100);
  });

  it('shows a job whose payload SQL stored with any nesting', async () => {
    const payload = '['.repeat(50_000) + ']'.repeat(50_000);
    const id = await tables.job({ payload });
    const api = await mount(tables.scheduler);
    expect((await api.answer(200, `GET jobs/${id}`)).unreadable.payload).to.equal(payload);
  });
});
