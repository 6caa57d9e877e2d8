import { expect } from 'chai';
import { getTasks } from 'node-cron';
import { SKIP_REASONS } from '../../src/model/periods.ts';
import { createCluster, type Cluster } from '../cluster/cluster.ts';
import { startDatabaseWithClock } from '../support/database-clock.ts';
import { until } from '../support/until.ts';
import { EVERY_SECOND, expectDistinct, HOUR, ledger, listed } from './ledger.ts';

describe('schedules on a database whose clock moves', () => {
  let database: Awaited<ReturnType<typeof startDatabaseWithClock>>;
  let cluster: Cluster;
  before(async function () {
    database = await startDatabaseWithClock();
    if (!database) this.skip();
  });
  beforeEach(async () => {
    await database!.setOffset(0);
    cluster = await createCluster(database);
  });

  const goTo = (time: string, less = 0) => database!.setOffset(Date.parse(time) - less - Date.now());
  const periodsOf = async (name: string) =>
    (await ledger(cluster, name)).map(({ first, status }) => `${new Date(first).toISOString().slice(5, 16)} ${status}`);
  const accountedPast = (time: string) =>
    until(async () => {
      const due = await cluster.query('SELECT 1 FROM tickrow_schedules WHERE next_at <= ?', [new Date(time)]);
      return due.length === 0 && !(await cluster.count(`status IN ('pending', 'running')`));
    });

  /** Steps to just before each time, and lets the clock run past it. */
  async function liveThrough(...times: string[]) {
    for (const time of times) {
      await goTo(time, 300);
      await until(async () => (await cluster.now()) > Date.parse(time));
      await accountedPast(time);
    }
  }

  async function serveBerlin(from: string) {
    await goTo(from);
    const options = { timezone: 'Europe/Berlin' };
    await cluster.start((s) => {
      s.cron('nightly', '30 2 * * *', () => {}, options);
      s.cron('half-hourly', '*/30 * * * *', () => {}, options);
    });
  }

  it('runs 02:30 at the end of the gap when the clocks go forward', async () => {
    await serveBerlin('2030-03-31T00:10Z');
    await liveThrough('2030-03-31T00:30Z', '2030-03-31T01:00Z', '2030-03-31T01:30Z');
    expect(await periodsOf('nightly')).to.deep.equal(['03-31T01:00 done']);
    expect(await periodsOf('half-hourly')).to.deep.equal(['00:30', '01:00', '01:30'].map((at) => `03-31T${at} done`));
  });

  it('runs 02:30 once, and a rhythm in both hours, when the clocks go back', async () => {
    await serveBerlin('2030-10-27T00:10Z');
    await liveThrough('2030-10-27T00:30Z', '2030-10-27T01:00Z', '2030-10-27T01:30Z');
    expect(await periodsOf('nightly')).to.deep.equal(['10-27T00:30 done']);
    expect(await periodsOf('half-hourly')).to.deep.equal(['00:30', '01:00', '01:30'].map((at) => `10-27T${at} done`));
  });

  it('runs each month once, however its zone is changed on the day', async () => {
    const [tokyo, angeles] = ['Asia/Tokyo', 'America/Los_Angeles'];
    await goTo('2030-05-31T23:00Z');
    const { schedules } = await cluster.start((s) => s.handle('t', () => {}));
    const put = (name: string, timezone: string, payload = 0) =>
      schedules.put({ name, task: 't', cron: '0 9 1 * *', timezone, payload });
    for (const name of ['west', 'there-and-back']) await put(name, tokyo);
    for (const name of ['east', 'east-and-back']) await put(name, angeles);
    await liveThrough('2030-06-01T00:00Z');
    await goTo('2030-06-01T02:00Z');
    for (const name of ['west', 'there-and-back']) await put(name, angeles);
    for (const name of ['east', 'east-and-back', 'there-and-back', 'corrected']) await put(name, tokyo);
    for (const name of ['west', 'east-and-back', 'corrected']) await put(name, angeles, 1);
    await liveThrough('2030-06-01T16:00Z');

    for (const name of ['west', 'there-and-back', 'east', 'east-and-back']) {
      expect(await periodsOf(name), name).to.deep.equal(['06-01T00:00 done']);
      expect((await schedules.backfill(name, '2030-05-31T23:30Z', '2030-06-02T00:00Z')).ids, name).to.be.empty;
      expect((await schedules.get(name))!.nextRunAt!.toISOString()).to.match(/^2030-07-01/);
    }
    expect(await periodsOf('corrected')).to.deep.equal(['06-01T16:00 done']);
  });

  it('says that a schedule is ahead after a step forward and back, and goes on after a reset', async () => {
    const ran: number[] = [];
    const server = await cluster.start((s) => s.cron('s', EVERY_SECOND, (job) => void ran.push(+job.period)));
    const { schedules } = server;
    await until(() => ran.length);
    await database!.setOffset(HOUR);
    await until(() => ran.filter((period) => period > Date.now() + HOUR / 2).length >= 2);
    await schedules.put({ name: 'new', task: 's', every: '1s', endAt: Date.now() + HOUR / 2 });
    await database!.setOffset(0);

    const logged = await until(() => server.logs.find(({ message }) => message.includes('schedules reset')));
    expect(logged.schedules).to.deep.equal(['new', 's']);
    const ahead = async () => (await server.stats()).problems.find(({ code }) => code === 'SCHEDULE_AHEAD');
    expect((await until(ahead)).names).to.deep.equal(['new', 's']);
    const resetAt = Date.now();
    expect(+(await schedules.reset('new')).nextRunAt!).to.be.within(resetAt, Date.now() + 1000);
    await schedules.remove('new');
    const before = ran.length;
    const early = ran.filter((period) => period > Date.now() + HOUR / 2);
    await schedules.reset('s');
    await until(async () => ran.length >= before + 2 && !(await ahead()));

    // When the hour has really come, its periods that ran early are passed over, and are in no skipped row.
    await database!.setOffset(HOUR + 10_000);
    await until(() => ran.at(-1)! > early.at(-1)!);
    const { runs } = await schedules.backfill('s', early[0]! - 2000, early.at(-1)! + 2000, { dryRun: true });
    expect(runs.map(Number))
      .to.include(early[0]! - 1000)
      .and.not.include.members(early);
    const own = await ledger(cluster, 's');
    own.slice(1).forEach(({ first }, index) => expect(first).to.be.above(own[index]!.last));
    expectDistinct(own.filter(({ status }) => status === 'done').map(({ first }) => first));
  });

  it('repeats no period after a step back, even if its jobs are gone and it is reset or made again', async () => {
    await goTo('2030-01-01T09:59Z');
    const { schedules } = await cluster.start((s) => s.handle('t', () => {}), { keep: { done: 0 } });
    const put = (name: string) => schedules.put({ name, task: 't', cron: '0 * * * *' });
    for (const name of ['reset', 'remade']) await put(name);
    await liveThrough('2030-01-01T10:00Z');
    await goTo('2030-01-01T09:59:30Z');
    await schedules.reset('reset');
    await schedules.remove('remade');
    await put('remade');
    for (const name of ['reset', 'remade']) {
      expect(await schedules.get(name)).to.deep.include({ ahead: false, nextRunAt: new Date('2030-01-01T11:00Z') });
    }
  });

  it('skips what came due while SQL had it paused and no server was up', async () => {
    await goTo('2030-01-01T09:30Z');
    const { schedules } = cluster.scheduler();
    for (const name of ['paused', 'edited']) await schedules.put({ name, task: 't', cron: '0 * * * *', missed: 'all' });
    await cluster.query(`UPDATE tickrow_schedules SET paused = 1 WHERE name = 'paused'`);
    await goTo('2030-01-01T11:30Z');
    await cluster.query(`UPDATE tickrow_schedules SET paused = 0 WHERE name = 'paused'`);
    await cluster.query(`UPDATE tickrow_schedules SET payload = '1' WHERE name = 'edited'`);
    await goTo('2030-01-01T12:30Z');
    const { id } = await schedules.trigger('paused');
    await cluster.scheduler().jobs.remove(id);
    await cluster.start((s) => s.handle('t', () => {}));
    await accountedPast('2030-01-01T12:00Z');

    const at = (hour: number) => Date.UTC(2030, 0, 1, hour);
    expect(await listed(schedules, 'paused')).to.deep.equal([
      [at(12), 1, 'done'],
      [at(10), 2, 'skipped'],
    ]);
    expect((await ledger(cluster, 'paused'))[0]!.error).to.equal(SKIP_REASONS.paused);
    expect(await listed(schedules, 'edited')).to.deep.equal([12, 11, 10].map((hour) => [at(hour), 1, 'done']));
  });

  it('starts a spread schedule at its offset, on time, also if it is edited while a period waits', async () => {
    await goTo('2030-01-01T09:30Z');
    const started: unknown[] = [];
    const { schedules } = await cluster.start((s) =>
      s.handle('t', (payload, job) => void started.push([payload, job.period!.toISOString()])),
    );
    const rule = { name: 'tenant:1', task: 't', cron: '0 * * * *', spread: '30m', missed: 'skip' } as const;
    await schedules.put({ ...rule, payload: 'old' });
    const { offset } = (await schedules.get(rule.name))!;
    const due = Date.parse('2030-01-01T10:00Z') + offset;
    expect(offset).to.be.within(120_000, HOUR / 2);

    await goTo(new Date(due).toISOString(), 30_000);
    await schedules.put({ ...rule, payload: 'new' });
    expect(await schedules.get(rule.name)).to.deep.include({ offset, overdue: false, recent: [] });
    await liveThrough(new Date(due).toISOString());
    expect(started).to.deep.equal([['new', '2030-01-01T10:00:00.000Z']]);
    expect((await ledger(cluster, rule.name))[0]!.createdAt).to.be.at.least(due);
  });

  it('keeps one node-cron task for as long as a server runs', async () => {
    const others = new Set(getTasks().keys());
    const own = () => [...getTasks().keys()].filter((id) => !others.has(id));
    const seen = new Set<string>();
    let runs = 0;
    const server = await cluster.start((s) =>
      s.cron('s', EVERY_SECOND, () => void (runs++, own().map((id) => seen.add(id)))),
    );
    await until(() => runs >= 2);
    await server.stop();
    expect([seen.size, own()]).to.deep.equal([1, []]);
  });
});
