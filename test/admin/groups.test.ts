import { expect } from 'chai';
import * as fc from 'fast-check';
import { z } from 'zod';
import { defineTask } from '../../src/index.ts';
import { mount } from '../http/host.ts';
import { ago, everyItem, HOUR, MINUTE, rejectionOf, useTables } from './rows.ts';
import { untilExplained } from './workflow.ts';

describe('operating groups', () => {
  const tables = useTables();
  const explained = (id, code) => untilExplained(tables.scheduler, id, code);

  it('lists them by backlog or lag, and changes their settings over REST', async () => {
    for (const group of ['big', 'big', 'big', null, null]) await tables.job({ group });
    await tables.job({ group: 'a/b', run_at: ago(HOUR) });
    const api = await mount(tables.scheduler);
    const list = async (query = '') => (await api.answer(200, `GET tasks/mail/groups?${query}`)).items;
    const paged = await everyItem((cursor) => tables.scheduler.groups.list('mail', { limit: 2, cursor }));
    expect(paged.map(({ name, backlog }) => `${name} ${backlog}`)).to.eql(['big 3', 'null 2', 'a/b 1']);
    expect((await list('sort=lag'))[0].lag).to.be.closeTo(HOUR, MINUTE);
    expect((await api.answer(200, 'GET jobs?group=big')).items.map(({ group }) => group)).to.eql(['big', 'big', 'big']);

    await api.answer(400, 'POST tasks/mail/groups/pause', {});
    await api.answer(400, 'POST tasks/mail/groups/set', { group: 'big' });
    await api.answer(204, 'POST tasks/mail/groups/set', { group: 'big', rateLimit: { max: 9, per: '1s' }, weight: 3 });
    await api.answer(204, 'POST tasks/mail/groups/set', { group: 'big', concurrency: 2, weight: null });
    await api.answer(204, 'POST tasks/mail/groups/pause', { group: 'big' });
    const limits = { concurrency: 2, rateLimit: { max: 9, per: 1000 }, weight: 1, paused: true };
    expect((await list('search=BI'))[0]).to.deep.include(limits);
    await api.answer(204, 'POST tasks/mail/groups/reset', { group: 'big' });
    expect((await list())[0]).to.include({ concurrency: null, rateLimit: null, paused: true });
  });

  it('counts each pending and running job once, whichever of them have groups', async () => {
    const jobsIn = (groups) =>
      fc.array(
        fc.record({
          group: fc.constantFrom(...groups),
          task: fc.constantFrom('mail', 'mail', 'other'),
          status: fc.constantFrom('pending', 'pending', 'pending', 'running', 'waiting', 'done'),
          priority: fc.constantFrom(0, 5),
          run_at: fc.constantFrom(ago(HOUR), ago(2 * HOUR), ago(-HOUR)),
          changed_at: fc.constantFrom(ago(0), ago(3 * HOUR)),
          concurrency_key: fc.constant('key'),
          held: fc.constantFrom(false, false, true),
        }),
        { maxLength: 20 },
      );
    const hours = (ms) => (ms === null ? null : Math.round(ms / HOUR));
    const tablesOfJobs = fc.subarray([null, '', 'a', 'b'], { minLength: 1 }).chain(jobsIn);
    const property = fc.property(tablesOfJobs, async (jobs) => {
      await tables.empty();
      await tables.insert('jobs', jobs);
      const { items } = await tables.scheduler.groups.list('mail');
      const counted = await tables.query("SELECT * FROM tickrow_v_groups WHERE task = 'mail'");
      expect(items.map((it) => [it.name, it.backlog, it.running, hours(it.lag)])).to.have.deep.members(
        counted.map((it) => [it.group, +it.backlog, +it.running, hours(it.lag_seconds && it.lag_seconds * 1000)]),
      );
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  it('explains a pause, a limit and a hold', async () => {
    const { groups, tasks, jobs, enqueue, handle, start } = tables.scheduler;
    handle('mail', (what, job) => {
      if (what === 'block') return new Promise((resolve) => job.signal.addEventListener('abort', resolve));
      return what && job.snooze('1h', { scope: what });
    });
    await groups.pause('mail', 'paused');
    await groups.set('mail', 'narrow', { concurrency: 1 });
    await groups.set('mail', 'slow', { rateLimit: { max: 1, per: '1h' } });
    await start();
    const add = async (group, what = null) => (await enqueue('mail', what, { group })).id;
    const paused = await add('paused');
    expect((await explained(paused, 'GROUP_PAUSED')).message).to.include('"paused"');
    await explained(await add('narrow', 'block'), 'RUNNING');
    await explained(await add('narrow'), 'GROUP_CONCURRENCY_LIMIT');
    await jobs.wait(await add('slow'));
    expect((await explained(await add('slow'), 'GROUP_RATE_LIMIT')).until - Date.now()).to.be.closeTo(HOUR, 2 * MINUTE);

    await explained(await add('busy', 'group'), 'NOT_DUE');
    const held = await add('busy');
    await explained(held, 'GROUP_HELD');
    await groups.resume('mail', 'busy');
    await jobs.wait(held);
    await explained(await add('any', 'task'), 'NOT_DUE');
    const behind = await add(undefined);
    await explained(behind, 'TASK_HELD');
    await tasks.resume('mail');
    await jobs.wait(behind);
  });

  it('reports a blocked ordered key, until its job is mended', async () => {
    const { jobs, enqueue, handle, start, stats } = tables.scheduler;
    handle(defineTask('hook', { ordered: true }), (works, job) => works || job.fail('refused'));
    await start();
    const first = await enqueue('hook', false, { concurrencyKey: 'k' });
    const second = await enqueue('hook', true, { concurrencyKey: 'k' });
    expect((await explained(second.id, 'KEY_BLOCKED')).blockedBy).to.eql([first.id]);
    expect((await stats()).problems.map(({ code, names }) => [code, names])).to.eql([['KEY_BLOCKED', [first.id]]]);
    expect((await jobs.get(first.id)).blocksKey).to.equal(true);
    await jobs.update(first.id, { payload: true }, { ifStatus: 'failed' });
    await jobs.retry(first.id);
    await jobs.wait(second.id);
    expect((await stats()).problems).to.eql([]);
  });
});

describe('jobs.update', () => {
  const tables = useTables();

  it('changes what it is given, and refuses the rest', async () => {
    const { jobs, enqueue, handle, start } = tables.scheduler;
    handle(defineTask('mail', { schema: z.object({ to: z.string() }) }), ({ to }) => to);
    await start();
    const { id } = await enqueue('mail', { to: 'ada' }, { delay: '1h' });
    const refusal = async (...call) => (await rejectionOf(jobs.update(...call))).code;
    expect(await refusal(id, {})).to.equal('INVALID_ARGUMENT');
    expect(await refusal(id, { priority: 1 }, { ifStatus: 'failed' })).to.equal('CONFLICT');
    expect(await refusal(id, { payload: { to: 5 } })).to.equal('INVALID_PAYLOAD');
    expect(await refusal('999999', { priority: 1 })).to.equal('NOT_FOUND');
    await jobs.update(id, { priority: 5 });
    expect(await jobs.get(id)).to.deep.include({ priority: 5, payload: { to: 'ada' }, status: 'pending' });
    await jobs.update(id, { payload: { to: 'bob' }, delay: 0 });
    expect(await jobs.wait(id)).to.equal('bob');
    expect(await refusal(id, { priority: 1 })).to.equal('CONFLICT');
  });

  it('keeps the values that redact hid from the editor', async () => {
    const { id } = await tables.scheduler.enqueue('mail', { to: 'ada', token: 'secret' });
    const api = await mount(tables.scheduler, { redact: (value) => ({ ...value, token: '***' }) });
    await api.answer(204, `PATCH jobs/${id}`, { payload: { to: 'bob', token: '***' } });
    await api.answer(204, `PATCH jobs/${id}`, { priority: 1 });
    expect((await tables.scheduler.jobs.get(id)).payload).to.eql({ to: 'bob', token: 'secret' });
  });
});
