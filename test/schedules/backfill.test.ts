import { expect } from 'chai';
import { SKIP_REASONS } from '../../src/model/periods.ts';
import { createGate, useCluster } from '../cluster/cluster.ts';
import { refusal } from '../database/refusal.ts';
import { until } from '../support/until.ts';
import { EVERY_SECOND, expectAccounted, HOUR, hourly, listed, rewind } from './ledger.ts';

const DAY = 24 * HOUR;
const march = (day: number, hour = 9) => Date.UTC(2020, 2, day, hour);

describe('backfilling', () => {
  const cluster = useCluster();
  const settled = () => until(async () => !(await cluster.count(`status IN ('pending', 'running')`)));

  /** A server that notes each period that it runs, and fails those in `failing`. */
  async function serve(options = {}) {
    const [ran, failing] = [[] as number[], new Set<number>()];
    const payloads: unknown[] = [];
    const server = await cluster.start(
      (s) =>
        s.handle('t', (payload, job) => {
          ran.push(+job.period!);
          payloads.push(payload);
          if (failing.has(+job.period!)) job.fail('no disk');
        }),
      options,
    );
    const removeAll = () => settled().then(() => server.jobs.remove({ all: true }));
    return { ...server, ran, failing, payloads, removeAll };
  }

  /** Lets the tick account for 1 to 10 March, each day at 09:00. */
  async function liveThroughMarch(options: object) {
    const rule = { name: 's', task: 't', cron: '0 9 * * *', endAt: march(11, 0), ...options };
    await cluster.scheduler().schedules.put(rule);
    await rewind(cluster, 's', march(1));
    await until(() => cluster.count('1'));
    await settled();
    return rule;
  }

  it('leaves out a workflow that went on after a failed step, and runs the rest', async () => {
    const { rule, hoursAgo } = await hourly(cluster);
    let broken = true;
    const { schedules, jobs } = await cluster.start((s) =>
      s.handle('t', async (_, job) => {
        try {
          await job.step('ship', () => broken && Promise.reject(new Error('no van')), { maxAttempts: 1 });
        } catch (error) {
          if (+job.period! === hoursAgo(2)) await job.step('refund', () => {});
          throw error;
        }
      }),
    );
    await schedules.put({ name: 's', task: 't', ...rule });
    const { ids } = await schedules.backfill('s', hoursAgo(3), hoursAgo(2));
    await settled();
    broken = false;
    await schedules.put({ name: 's', task: 't', ...rule, group: 'new' });

    for (const options of [{ dryRun: true }, { dryRun: true, rerun: true }, {}]) {
      const { periods, runs, leftOut } = await schedules.backfill('s', hoursAgo(3), hoursAgo(1), options);
      expect([periods, runs.map(Number)]).to.deep.equal([3, [hoursAgo(3), hoursAgo(1)]]);
      expect(leftOut).to.deep.equal({ succeeded: 0, unfinished: 0, refused: 1 });
    }
    await settled();
    expect(await cluster.count(`status = 'done'`)).to.equal(2);
    expect(await cluster.job(ids[1]!)).to.include({ status: 'failed', group: null });
    await jobs.retry(ids[1]!, { from: 'ship' });
    await cluster.reaches(ids[1]!, 'done');
  });

  it('runs the periods with no successful run, oldest first, and only once', async () => {
    const { rule, hoursAgo } = await hourly(cluster);
    const { schedules, ran, failing } = await serve();
    await schedules.put({ name: 's', task: 't', ...rule });
    await rewind(cluster, 's', hoursAgo(2));
    await until(() => cluster.count(`status = 'done'`));
    failing.add(hoursAgo(3));
    const [failed] = (await schedules.backfill('s', hoursAgo(3), hoursAgo(3))).ids;
    await cluster.reaches(failed!, 'failed');
    failing.clear();

    const { periods, ids, leftOut } = await schedules.backfill('s', new Date(hoursAgo(4)), new Date(hoursAgo(-5)));
    expect([periods, ids.length, ids[1], leftOut]).to.deep.equal([
      5,
      4,
      failed,
      { succeeded: 1, unfinished: 0, refused: 0 },
    ]);
    await settled();
    expect(ran).to.deep.equal([0, 3, 4, 3, 2, 1].map(hoursAgo));
    const again = await schedules.backfill('s', { from: hoursAgo(4), to: hoursAgo(0) });
    expect(again).to.deep.equal({
      periods: 5,
      runs: [],
      ids: [],
      leftOut: { succeeded: 5, unfinished: 0, refused: 0 },
    });
  });

  for (const [how, keep] of [
    ['pruned', { done: '1s', failed: '1s' }],
    ['deleted as they succeed', { done: 0, failed: '1s' }],
  ] as const) {
    it(`repeats no success, and still runs a failure, once jobs are ${how}`, async () => {
      const { schedules, ran, failing } = await serve({ keep });
      failing.add(march(4));
      await schedules.put({ name: 's', task: 't', cron: '0 9 * * *' });
      await schedules.backfill('s', march(1, 0), march(11, 0));
      await until(async () => !(await cluster.count('1')), { interval: 100 });
      expect(await listed(schedules, 's')).to.deep.equal([[march(4), 1, 'failed']]);

      failing.clear();
      const { runs, leftOut } = await schedules.backfill('s', march(1, 0), march(13, 0));
      expect([runs.map(Number), leftOut.succeeded]).to.deep.equal([[march(4), march(11), march(12)], 9]);
      await settled();
      expect(ran).to.have.length(13);
      expect((await schedules.backfill('s', march(1, 0), march(13, 0))).ids).to.be.empty;
    });
  }

  it('runs only what did not succeed after a move from 09:00 to 10:00, with the current payload', async () => {
    const { schedules, ran, failing, payloads } = await serve();
    failing.add(march(4));
    const rule = await liveThroughMarch({ missed: 'all', payload: 'old' });
    failing.clear();
    await schedules.put({ ...rule, cron: '0 10 * * *', payload: 'new' });
    const { periods, runs } = await schedules.backfill('s', march(1, 0), march(11, 0));
    await settled();
    expect([periods, runs.map(Number), ran.slice(10), payloads.at(-1)]).to.deep.equal([
      10,
      [march(4)],
      [march(4)],
      'new',
    ]);
  });

  for (const gone of [false, true]) {
    it(`gives each period of a skipped row one outcome, by its own rule${gone ? ', after all is removed' : ''}`, async () => {
      const { schedules, removeAll } = await serve();
      const rule = await liveThroughMarch({ cron: '0 9 * * MON-FRI' });
      if (gone) await removeAll().then(() => schedules.remove('s'));
      await schedules.put({ ...rule, cron: '0 10 * * *' });
      await schedules.backfill('s', march(5, 0), march(7, 23));
      await settled();
      expect((await listed(schedules, 's')).slice(gone ? 0 : 1)).to.deep.equal([
        [march(9), 1, 'skipped'],
        [march(6), 1, 'done'],
        [march(5), 1, 'done'],
        [march(2), 3, 'skipped'],
      ]);
      await removeAll();
      const { runs } = await schedules.backfill('s', march(2, 0), march(11, 0));
      expect(runs.map(Number)).to.deep.equal([2, 3, 4, 9].map((day) => march(day)));
    });
  }

  it('keeps a long run of like outcomes as one row, and a removed unfinished job as cancelled', async () => {
    const { schedules, jobs } = cluster.scheduler();
    await schedules.put({ name: 's', task: 't', cron: '0 9 * * *' });
    const { ids } = await schedules.backfill('s', march(1), march(10));
    await schedules.trigger('s');
    for (const some of [ids.slice(0, 4), ids.slice(4, 5), ids.slice(6)]) await jobs.remove(some);
    await jobs.remove({ from: march(20), status: 'pending' });
    const expected = [
      [march(7), 4, 'cancelled'],
      [march(6), 1, 'pending'],
      [march(1), 5, 'cancelled'],
    ];
    expect(await listed(schedules, 's')).to.deep.equal(expected);
    const { runs, leftOut } = await schedules.backfill('s', march(3), march(8));
    expect([runs.length, leftOut]).to.deep.equal([5, { succeeded: 0, unfinished: 1, refused: 0 }]);
  });

  it('changes nothing in a dry run', async () => {
    const { schedules } = await serve();
    await liveThroughMarch({});
    const dump = () =>
      Promise.all(['jobs', 'keys', 'periods'].map((table) => cluster.query(`SELECT * FROM tickrow_${table}`)));
    const before = await dump();
    const dry = await schedules.backfill('s', march(1) - 2 * DAY, march(10), { dryRun: true });
    expect([dry.periods, dry.runs.length, dry.ids, await dump()]).to.deep.equal([12, 11, [], before]);
    expect(await schedules.backfill('s', march(1) - 2 * DAY, march(10))).to.deep.include({ runs: dry.runs });
  });

  it('reruns successes only when told to, and does not forget them if the rerun is called off', async () => {
    const server = await serve();
    await liveThroughMarch({ missed: 'all' });
    await server.jobs.remove({ to: Date.now() + DAY, except: [(await server.schedules.get('s'))!.recent[0]!.jobId!] });
    await server.stop();
    const { schedules, jobs } = cluster.scheduler();
    const { ids } = await schedules.backfill('s', { from: march(8), to: march(10), rerun: true });
    expect(await listed(schedules, 's')).to.deep.equal([10, 9, 8].map((day) => [march(day), 1, 'pending']));
    await jobs.cancel(ids);
    expect((await schedules.backfill('s', march(1), march(10))).ids).to.be.empty;
    await jobs.remove(ids);
    expect((await schedules.backfill('s', march(1), march(10))).ids).to.be.empty;
    expect((await schedules.backfill('s', march(1), march(10), { rerun: true })).ids).to.have.length(10);
  });

  it('takes time that release 0.1 pruned for succeeded, and its backfills for what they were', async () => {
    const { schedules, jobs } = cluster.scheduler();
    await schedules.put({ name: 's', task: 't', cron: '0 9 * * *' });
    await cluster.query('UPDATE tickrow_schedules SET created_at = ?', [new Date(march(1, 0))]);
    async function insert(day: number, status: string, suffix = '', span = {}) {
      const row = { task: 't', schedule: 's', period: new Date(march(day)), status, has_records: 1, ...span };
      const { insertId } = await cluster.query('INSERT INTO tickrow_jobs SET ?', [row]);
      const key = { kind: 'period', scope: 's', name: row.period.toISOString() + suffix, job_id: insertId };
      await cluster.query('INSERT INTO tickrow_keys SET ?', [key]);
    }
    await insert(4, 'skipped', ' skipped 1', { last_period: new Date(march(6)), periods: 3 });
    await insert(5, 'done');
    const owed = async () => (await schedules.backfill('s', march(0), march(10), { dryRun: true })).runs.map(Number);
    for (const status of ['done', 'skipped', 'failed'] as const) {
      expect(await owed()).to.deep.equal([march(0), march(4), march(6)]);
      expect(await listed(schedules, 's')).to.deep.equal([
        [march(5), 1, 'done'],
        [march(4), 2, 'skipped'],
      ]);
      await jobs.remove({ status });
    }
  });

  it('makes one job a period from backfills at the same time, and leaves due periods to the tick', async () => {
    const { rule, hoursAgo } = await hourly(cluster);
    await cluster.scheduler().schedules.put({ name: 's', task: 't', ...rule });
    await rewind(cluster, 's', hoursAgo(1));
    const results = await Promise.all(
      [1, 2, 3].map(() => cluster.scheduler().schedules.backfill('s', hoursAgo(9), hoursAgo(0))),
    );
    expect(results.flatMap(({ ids }) => ids)).to.have.length(8);
    await cluster.start();
    await until(() => cluster.count(`error = '${SKIP_REASONS.missed}'`));
    expect((await expectAccounted(cluster, 's', HOUR)).at(-1)!.last).to.equal(hoursAgo(0));
  });

  it('runs a live period that was already waiting first, and the backfilled one after it', async () => {
    const { rule, hoursAgo } = await hourly(cluster);
    const { schedules } = await cluster.start();
    await schedules.put({ name: 's', task: 't', ...rule });
    await rewind(cluster, 's', hoursAgo(0));
    await until(() => cluster.count(`status = 'pending'`));
    await schedules.backfill('s', hoursAgo(1), hoursAgo(1));
    const gate = createGate();
    await Promise.all([1, 2].map(() => cluster.start((s) => s.handle('t', gate.handler), { concurrency: 1 })));
    await until(async () => gate.entered.length && cluster.count('held'));
    expect(await cluster.count(`status = 'running'`)).to.equal(1);
    gate.open();
    await settled();
    expect(gate.entered.map(({ period }) => +period!)).to.deep.equal([hoursAgo(0), hoursAgo(1)]);
  });

  it('refuses a range that is backwards or too long and an unknown option, and makes nothing of the future', async () => {
    const { schedules } = cluster.scheduler();
    await schedules.put({ name: 's', task: 't', cron: EVERY_SECOND });
    const now = await cluster.now();
    expect((await refusal(schedules.backfill('s', now, now - 1))).message).to.include('from is after to');
    expect((await refusal(schedules.backfill('s', 0, now))).code).to.equal('TOO_LARGE');
    expect((await refusal(schedules.backfill('s', 0, 1, { dryrun: true } as object))).message).to.include('"dryrun"');
    expect(await schedules.backfill('s', now + HOUR, now + 2 * HOUR)).to.deep.include({ periods: 0, ids: [] });
  });
});
