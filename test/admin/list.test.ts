import { expect } from 'chai';
import * as fc from 'fast-check';
import { PARKED_LANE } from '../../src/model/lane.ts';
import { FINISHED, STATUSES } from '../../src/model/status.ts';
import { startProxy } from '../support/proxy.ts';
import { ago, everyItem, HOUR, rejectionOf, useTables } from './rows.ts';

const TASKS = ['mail', 'Mail', 'réport', "it's"];
const START = Date.UTC(2020, 0, 1);

describe('jobs.list', () => {
  const tables = useTables();
  const ids = async (query: object) => (await tables.scheduler.jobs.list(query)).items.map(({ id }) => id);
  const all = (query: object) => everyItem((cursor) => tables.scheduler.jobs.list({ ...query, cursor }));

  it('returns each matching job once and in order, for any filter and page size', async () => {
    // Few distinct times, so that pages end in the middle of a tie.
    const time = fc.integer({ min: 0, max: 5 }).map((second) => new Date(START + second * 1000));
    const job = fc.record({
      task: fc.constantFrom(...TASKS),
      status: fc.constantFrom(...STATUSES, 'pending', 'pending', 'done'),
      priority: fc.constantFrom(-1, 0, 0, 5),
      run_at: time,
      changed_at: time,
      error: fc.constantFrom(null, 'Timeout', 'disk 100% full'),
      concurrency_key: fc.constantFrom(null, 'a', 'b'),
      held: fc.boolean(),
      group: fc.constantFrom(null, '', 'acme', 'acme', 'Acme'),
    });
    await tables.insert('jobs', await fc.sample(job, { seed: 1, numRuns: 150 }));
    await tables.query("UPDATE tickrow_jobs SET error = NULL WHERE status = 'done'");
    const rows = await tables.query('SELECT * FROM tickrow_jobs');

    const filter = fc.record(
      {
        status: fc.subarray([...STATUSES], { minLength: 1 }),
        task: fc.constantFrom(...TASKS),
        error: fc.constantFrom('TIMEOUT', '%'),
        concurrencyKey: fc.constant('a'),
        group: fc.constant('acme'),
        from: fc.constantFrom(START + 1000, START + 2000),
        to: fc.constantFrom(START + 3000, START + 5000),
      },
      { requiredKeys: [] },
    );
    const property = fc.property(filter, fc.integer({ min: 2, max: 40 }), async (query, limit) => {
      const { status = STATUSES, task, error, concurrencyKey, group, from = 0, to = Infinity } = query;
      const order = error
        ? [['failed'], ['running'], ['pending'], ['cancelled', 'skipped'], ['waiting']]
        : [['running'], ['pending'], ['waiting'], FINISHED];
      const part = (row) => order.findIndex((statuses: readonly string[]) => statuses.includes(row.status));
      const comesLater = (row) => Number(Boolean(group) && row.lane >= PARKED_LANE);
      const inQueue = (a, b) =>
        comesLater(a) - comesLater(b) ||
        (a.task === b.task ? a.lane - b.lane || a.lane_at - b.lane_at || a.id - b.id : a.task < b.task ? -1 : 1);
      const expected = rows
        .filter((row) => status.includes(row.status) && row.task === (task ?? row.task))
        .filter((row) => !error || row.error?.toUpperCase().includes(error))
        .filter((row) => !concurrencyKey || row.concurrency_key === concurrencyKey)
        .filter((row) => !group || row.group === group)
        .filter((row) => row.lane_at >= from && row.lane_at < to)
        .sort((a, b) => {
          if (Object.keys(query).length === 0) return b.id - a.id;
          return part(a) - part(b) || (a.status === 'pending' ? inQueue(a, b) : b.lane_at - a.lane_at || b.id - a.id);
        });
      expect((await all({ ...query, limit })).map(({ id }) => Number(id))).to.eql(expected.map(({ id }) => id));
    });
    const examples: any = [
      [{}, 40],
      [{ status: ['pending'] }, 3],
      [{ status: ['pending'], from: START + 1000 }, 2],
      [{ group: 'acme' }, 2],
      [{ group: 'acme', status: ['pending'], from: START + 1000 }, 2],
    ];
    await fc.assert(property, { seed: 1, numRuns: 40, examples });
  });

  it('ends without an empty last page', async () => {
    await tables.insert('jobs', Array(4).fill({ task: 'mail', status: 'done' }));
    const first = await tables.scheduler.jobs.list({ task: 'mail', limit: 2 });
    const second = await tables.scheduler.jobs.list({ task: 'mail', limit: 2, cursor: first.next });
    expect([second.items.length, second.next]).to.eql([2, null]);
  });

  it('keeps its place when jobs come and go between pages', async () => {
    const made: string[] = [];
    for (let n = 4; n > 0; n--) made.unshift(await tables.job({ status: 'failed', changed_at: ago(n * HOUR) }));
    const { next } = await tables.scheduler.jobs.list({ status: 'failed', limit: 2 });
    await tables.job({ status: 'failed' });
    await tables.query('DELETE FROM tickrow_jobs WHERE id = ?', [made[1]]);
    expect(await ids({ status: 'failed', cursor: next })).to.eql(made.slice(2));
  });

  it('lists a schedule’s jobs by period, and narrows them by the other conditions', async () => {
    const late = await tables.period('daily', ago(HOUR), { status: 'failed' });
    const early = await tables.period('daily', ago(3 * HOUR), { status: 'failed' });
    const middle = await tables.period('daily', ago(2 * HOUR));
    await tables.period('Daily', ago(HOUR));
    expect((await all({ schedule: 'daily', limit: 1 })).map(({ id }) => id)).to.eql([late, middle, early]);
    expect(await ids({ schedule: 'daily', status: 'failed' })).to.eql([late, early]);
  });

  it('finds a uniqueKey in every task, or in one', async () => {
    const { scheduler } = tables;
    const mail = await scheduler.enqueue('mail', {}, { uniqueKey: 'order-7' });
    const ship = await scheduler.enqueue('ship', {}, { uniqueKey: 'order-7' });
    await scheduler.enqueue('ship', {}, { uniqueKey: 'Order-7' });
    expect((await all({ key: 'order-7', limit: 1 })).map(({ id }) => id)).to.eql([ship.id, mail.id]);
    expect(await ids({ key: 'order-7', task: 'mail' })).to.eql([mail.id]);
  });

  it('searches errors as plain text, in any letter case', async () => {
    const id = await tables.job({ status: 'failed', error: "ÉCHEC: can't open C:\\a_b" });
    await tables.job({ status: 'failed', error: 'echec: C:/aXb' });
    for (const error of ['échec', "CAN'T", '\\', 'a_b']) expect(await ids({ error }), error).to.eql([id]);
    expect(await ids({ error: "' OR 1=1 -- " })).to.eql([]);
  });

  it('hands a long search back with a cursor, and loses nothing by it', async () => {
    const id = await tables.job({ status: 'failed', error: 'needle', changed_at: ago(HOUR) });
    await tables.insert('jobs', Array(7500).fill({ task: 'mail', status: 'failed', error: 'hay' }));
    const proxy = await startProxy(tables.schema);
    proxy.delay(50);
    const { items, next } = await tables.open({ database: proxy.url }).jobs.list({ error: 'needle' });
    expect([items, typeof next]).to.eql([[], 'string']);
    expect(await ids({ error: 'needle', cursor: next })).to.eql([id]);
  });

  it('leaves out payloads and results, and cuts errors', async () => {
    const large = JSON.stringify('x'.repeat(1 << 20));
    await tables.job({ status: 'failed', payload: large, result: large, error: 'e'.repeat(4000) });
    for (const query of [{}, { status: 'failed' }, { task: 'mail' }, { error: 'e' }, { from: 0 }]) {
      const { items } = await tables.scheduler.jobs.list(query);
      expect(items[0].error).to.have.length(500);
      expect(JSON.stringify(items).length).to.be.below(1500);
    }
  });

  it('reads a filter as people type it', async () => {
    const id = await tables.job({ status: 'cancelled' });
    expect(await ids({ status: ' Failed, CANCELED', limit: '5', from: '2020-01-01 00:00 UTC' })).to.eql([id]);
  });

  it('names what is wrong with a query', async () => {
    await tables.insert('jobs', Array(2).fill({ task: 'mail' }));
    const { next } = await tables.scheduler.jobs.list({ limit: 1 });
    const cases: [object, RegExp][] = [
      [{ state: 'failed' }, /unknown option "state"/],
      [{ status: 'broken' }, /status.*expected one of/],
      [{ status: [] }, /must name a status/],
      [{ task: false }, /task/],
      [{ limit: 1001 }, /limit/],
      [{ from: 5, to: 4 }, /to: must not be before from/],
      [{ cursor: 'nonsense' }, /cursor/],
      [{ cursor: next, status: 'failed' }, /cursor/],
    ];
    for (const [query, message] of cases) {
      const error = await rejectionOf(tables.scheduler.jobs.list(query));
      expect(error.code).to.equal('INVALID_ARGUMENT');
      expect(error.message).to.match(message);
    }
  });
});
