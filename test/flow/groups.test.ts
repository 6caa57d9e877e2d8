import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { internalsOf } from '../../src/scheduler.ts';
import { listGroups } from '../../src/store/admin/groups.ts';
import { pauseGroup, pruneGroups, resetGroup, setGroup } from '../../src/store/groups.ts';
import { readBlockers } from '../../src/store/queue/blockers.ts';
import { drain } from '../../src/testing/index.ts';
import { latch, range, useStage } from '../jobs/stage.ts';
import { until } from '../support/until.ts';

describe('groups', () => {
  const stage = useStage();

  function producer() {
    const scheduler = stage.scheduler();
    const add = (task, group: string | undefined, count: number, options = {}) =>
      scheduler.enqueueMany(
        task,
        range(count).map(() => group ?? 'none'),
        { group, ...options },
      );
    return { scheduler, add, db: internalsOf.get(scheduler)!.context.store.client };
  }
  const share = (ran: unknown[], group: string) => ran.filter((each) => each === group).length;

  it('take turns by weight, with the jobs that have no group as one more', async () => {
    const { add, db } = producer();
    await add('send', 'big', 300);
    await add('send', "ü's", 40);
    await add('send', undefined, 40);
    await setGroup(db, 'send', 'big', { weight: 3 });
    const ran: unknown[] = [];
    await stage.server('send', (group) => void ran.push(group), { concurrency: 1 });
    await until(() => ran.length >= 100);
    const first = ran.slice(0, 100);
    expect(share(first, 'big')).to.be.within(57, 63);
    expect(share(first, "ü's")).to.be.within(18, 22);
    expect(share(first, 'none')).to.be.within(18, 22);
  });

  it('give a plain INSERT its turn beside a backlog, with or without a group', async () => {
    const { add } = producer();
    await add('send', 'big', 2000);
    const [ran, gate] = [[] as unknown[], latch()];
    const handler = async (group) => {
      if (ran.push(group) === 1) await gate.opened;
      await new Promise((resolve) => setTimeout(resolve, 5));
    };
    await stage.server('send', handler, { concurrency: 1 });
    await until(() => ran.length === 1);
    await stage.query(
      `INSERT INTO tickrow_jobs (task, payload, \`group\`) VALUES ('send', '"small"', 'small'), ('send', '"none"', NULL)`,
    );
    gate.open();
    await until(() => ran.includes('small') && ran.includes('none'));
    expect(ran.length).to.be.below(200);
  });

  it('find a group behind a backlog that has none', async () => {
    const { add } = producer();
    await add('send', undefined, 2000);
    await add('send', 'small', 1);
    const ran: unknown[] = [];
    await stage.server('send', (group) => new Promise((resolve) => setTimeout(resolve, 5, ran.push(group))), {
      concurrency: 1,
    });
    await until(() => ran.includes('small'));
    expect(ran.length).to.be.below(200);
  });

  it('ignore the trailing spaces of a name that a plain INSERT gave, as the database does', async () => {
    const task = defineTask('send', { perGroup: { rateLimit: { max: 2, per: '1h' } } });
    const { scheduler, db } = producer();
    await scheduler.groups.pause(task, 'paused');
    await scheduler.groups.set(task, 'limited', { weight: 2 });
    await stage.query(`INSERT INTO tickrow_groups (task, name, paused) VALUES ('send', 'by-sql ', 1)`);
    const groups = ['paused ', 'by-sql', 'limited ', 'limited  ', 'limited', 'limited ', 'limited '];
    await stage.query('INSERT INTO tickrow_jobs (task, payload, `group`) VALUES ?', [
      groups.map((group) => ['send', JSON.stringify(group.trim()), group]),
    ]);
    const ran: unknown[] = [];
    scheduler.handle(task, (group) => void ran.push(group));
    await scheduler.runUntilIdle();
    expect(ran).to.eql(['limited', 'limited']);
    const [{ id }] = await stage.query('SELECT MIN(id) AS id FROM tickrow_jobs');
    expect(await readBlockers(db, id)).to.eql([{ kind: 'groupPaused', group: 'paused' }]);
    const { items } = await scheduler.groups.list(task);
    expect(items.map(({ name }) => name)).to.have.members(['paused', 'by-sql', 'limited']);
  });

  it('are found if a plain INSERT gave a name that sorts before the empty one', async () => {
    const { scheduler } = producer();
    await stage.query('INSERT INTO tickrow_jobs (task, `group`) VALUES (?, ?)', ['send', '\tacme']);
    scheduler.handle('send', () => {});
    expect(await scheduler.runUntilIdle({ timeout: '1m' })).to.include({ idle: true, done: 1 });
  });

  it('leave no row once paused and resumed by SQL', async () => {
    const { db } = producer();
    await stage.query(`INSERT INTO tickrow_groups (task, name, paused) VALUES ('send', 'a', 1), ('send', 'b', 1)`);
    await stage.query(`UPDATE tickrow_groups SET paused = 0 WHERE name = 'a'`);
    await pruneGroups(db);
    expect(await stage.query('SELECT name FROM tickrow_groups')).to.eql([{ name: 'b' }]);
  });

  for (const [state, change] of Object.entries({
    paused: (groups) => groups.pause('send', 'a'),
    'at a long rate limit': (groups) => groups.set('send', 'a', { rateLimit: { max: 1, per: '1h' } }),
  })) {
    for (const mode of ['start', 'runUntilIdle'] as const) {
      it(`pass a shared key on while one is ${state}, with ${mode}`, async () => {
        const { scheduler, add } = producer();
        await add('send', 'a', 450, { concurrencyKey: 'host' });
        const [other] = await add('send', 'b', 1, { concurrencyKey: 'host' });
        await stage.query('UPDATE tickrow_jobs SET held = 1'); // As when they all found the key busy.
        await change(scheduler.groups);
        scheduler.handle('send', () => {});
        await scheduler[mode]();
        await stage.reaches(other!.id, 'done');
        expect(await stage.count(`status = 'done' AND \`group\` = 'a'`)).to.be.at.most(state === 'paused' ? 0 : 1);
      });
    }
  }

  it('order a group’s own jobs by priority', async () => {
    const { scheduler } = producer();
    await scheduler.enqueueMany('send', [1, 3, 2], { group: 7, each: (priority) => ({ priority }) });
    const ran: unknown[] = [];
    await stage.server('send', (priority) => void ran.push(priority), { concurrency: 1 });
    await stage.finished();
    expect(ran).to.eql([3, 2, 1]);
  });

  it('drain when there are more than one scan finds', async () => {
    const { scheduler } = producer();
    await scheduler.enqueueMany('send', range(900), { each: (n) => ({ group: n % 300 }) });
    const ran = new Set();
    await stage.servers(2, 'send', (n) => void ran.add(n));
    await stage.finished();
    expect(ran.size).to.equal(900);
  });

  it('keep to perGroup.concurrency and its override, and say so', async () => {
    const task = defineTask('send', { perGroup: { concurrency: 2 } });
    const { add, db } = producer();
    const gate = latch();
    await setGroup(db, 'send', 'big', { concurrency: 4 });
    for (const group of ['big', undefined]) await add(task, group, 6);
    const last = (await add(task, 'small', 6)).at(-1)!;
    await stage.servers(2, task, () => gate.opened, { concurrency: 20 });
    await until(async () => (await stage.count(`status = 'running'`)) === 8);
    const listed = await listGroups(db, 'send', { limit: 10 });
    expect(Object.fromEntries(listed.map((row) => [row.name, [row.running, row.backlog]]))).to.eql({
      big: [4, 2],
      small: [2, 4],
      '': [2, 4],
    });
    expect(await listGroups(db, 'send', { limit: 10, search: 'SMA' })).to.have.length(1);
    expect(await readBlockers(db, last.id)).to.eql([{ kind: 'groupConcurrency', group: 'small', limit: 2 }]);
    await setGroup(db, 'send', 'small', { concurrency: 5 });
    await until(async () => (await stage.count(`status = 'running'`)) === 11);
    gate.open();
    await stage.finished();
  });

  it('write to no job while a group is at its rate limit, and go on when that is raised', async () => {
    const task = defineTask('send', { perGroup: { rateLimit: { max: 2, per: '1h' } } });
    const { add, db } = producer();
    const last = (await add(task, 'a', 5)).at(-1)!;
    const before = await stage.row(last.id);
    await stage.servers(2, task, () => {});
    await until(async () => (await stage.count(`status = 'done'`)) === 2);
    await stage.reaches((await add(task, 'b', 1))[0]!.id, 'done');
    expect(await stage.count(`status = 'pending'`)).to.equal(3);
    expect(await stage.row(last.id)).to.eql(before);
    expect((await readBlockers(db, last.id)).map(({ kind }) => kind)).to.eql(['groupRateLimit']);
    await setGroup(db, 'send', 'a', { rateLimit: { max: 100, per: 1000 } });
    await stage.finished();
  });

  for (const paused of ['a', undefined]) {
    it(`pause ${paused ? 'one group' : 'the jobs that have none'}, and leave no row once resumed`, async () => {
      const { add, db } = producer();
      await pauseGroup(db, 'send', paused ?? '', true);
      await setGroup(db, 'send', paused ?? '', { weight: 2 });
      await add('send', paused, 3);
      await stage.server('send', () => {});
      await stage.reaches((await add('send', 'b', 1))[0]!.id, 'done');
      expect(await stage.count(`status = 'pending'`)).to.equal(3);
      await pauseGroup(db, 'send', paused ?? '', false);
      await stage.finished();
      await resetGroup(db, 'send', paused ?? '');
      await pruneGroups(db);
      expect(await stage.count('TRUE', 'tickrow_groups')).to.equal(0);
    });
  }

  for (const [scope, group, others] of [
    ['group', 'a', 'run'],
    ['group', undefined, 'run'],
    ['task', 'a', 'wait'],
    ['task', undefined, 'wait'],
  ] as const) {
    it(`hold back the ${scope} of a job ${group ? 'with' : 'without'} a group when it snoozes`, async () => {
      const { add, db } = producer();
      const [first, second] = await add('send', group, 3);
      const handler = (_, job) => job.id === first!.id && job.snooze(new Date(Date.now() + 3_600_000), { scope });
      await stage.server('send', handler, { concurrency: 1 });
      await until(() => stage.count('TRUE', 'tickrow_holds'));
      const [other] = await add(others === 'run' ? 'send' : 'other', 'b', 1);
      if (others === 'run') await stage.reaches(other!.id, 'done');
      expect(await stage.count(`task = 'send' AND status = 'pending'`)).to.equal(3);
      expect((await readBlockers(db, second!.id)).map(({ kind }) => kind)).to.eql([`${scope}Held`]);
      await stage.query('UPDATE tickrow_holds SET held_until = UTC_TIMESTAMP(3)');
      await stage.reaches(second!.id, 'done');
      await pruneGroups(db);
      expect(await stage.count('TRUE', 'tickrow_holds')).to.equal(0);
    });
  }

  it('come from a schedule, and pass to children', async () => {
    const scheduler = stage.scheduler();
    scheduler.cron('report', '0 0 1 1 *', (job) => job.run('part', 'part'), { group: 'acme' });
    scheduler.handle('part', () => {});
    await scheduler.start();
    await scheduler.schedules.trigger('report');
    await stage.finished();
    expect(await stage.query('SELECT task, `group` FROM tickrow_v_jobs ORDER BY id')).to.eql([
      { task: 'report', group: 'acme' },
      { task: 'part', group: 'acme' },
    ]);
  });

  it('are drained by a test, through a hold', async () => {
    const { scheduler, add } = producer();
    let calls = 0;
    scheduler.handle('send', (_, job) => calls++ === 0 && job.snooze('1h', { scope: 'group' }));
    await add('send', 'a', 2);
    await add('send', undefined, 1);
    await drain(scheduler, { delayed: true });
    expect(await stage.count(`status = 'done'`)).to.equal(3);
  });
});
