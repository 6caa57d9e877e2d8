import { expect } from 'chai';
import mysql from 'mysql2/promise';
import { defineTask } from '../../src/index.ts';
import { internalsOf } from '../../src/scheduler.ts';
import { exchange } from '../../src/store/claims/exchange.ts';
import { pick } from '../../src/store/claims/pick.ts';
import { glance, probe } from '../../src/store/claims/probe.ts';
import { record } from '../../src/store/claims/record.ts';
import { sql } from '../../src/store/database/sql.ts';
import { startRewriter } from '../database/rewriter.ts';
import { cleanup, createSchema } from '../support/database.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

const engineOf = (scheduler) => internalsOf.get(scheduler)!.context.store.engine;
const numbers = (count) => Array.from({ length: count }, (_, n) => n);

async function openTransaction(schema) {
  const connection = await mysql.createConnection(schema.url);
  cleanup(() => connection.destroy());
  await connection.beginTransaction();
  return connection;
}

/** How many index entries and rows the work reads, by the database's own count. */
function rowsReadBy(scheduler, work) {
  return engineOf(scheduler).transaction(async (tx) => {
    const read = async () => {
      const counters = await tx.rows<any>(sql`SHOW SESSION STATUS LIKE 'Handler_read_%'`);
      return counters.filter((row) => !/rnd/.test(row.Variable_name)).reduce((sum, row) => sum + Number(row.Value), 0);
    };
    const before = await read();
    await work(tx);
    return (await read()) - before;
  });
}

describe('the exchange', () => {
  let schema;
  beforeEach(async () => (schema = await createSchema()));
  const statuses = async () =>
    (await schema.query('SELECT status FROM tickrow_jobs ORDER BY id')).map((row) => row.status);

  it('deletes finished jobs from a small table while a producer’s transaction is open', async () => {
    const scheduler = newScheduler(schema, { keep: { done: 0 } });
    const transaction = await openTransaction(schema);
    await scheduler.enqueue('note', 'late', { transaction });
    await scheduler.enqueueMany('note', numbers(20), { each: (n) => ({ uniqueKey: n }) });
    await schema.query('ANALYZE TABLE tickrow_jobs, tickrow_keys');
    const ran: unknown[] = [];
    scheduler.handle('note', (payload) => void ran.push(payload));
    await scheduler.start();
    await until(async () => ran.length === 20 && (await statuses()).length === 0, { timeout: 20_000 });

    await transaction.commit();
    await until(() => ran.includes('late'));
    expect(scheduler.logs).to.deep.equal([]);
  });

  it('does not take a later claim by the same server for the one reported', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('note', numbers(5));
    await schema.query("UPDATE tickrow_jobs SET status = 'running', server_id = 7, claim = IF(id = 3, 9, 4)");
    const outcome = { kind: 'done', status: 'done' } as const;
    const reports = numbers(5).map((n) => ({ job: { id: n + 1, claim: 4, attempt: 1 }, outcome }));
    const receipts = await engineOf(scheduler).transaction((tx) => record(tx, { id: 7, name: 'a' }, reports));
    expect(receipts.map(({ state }) => state)).to.deep.equal(['stored', 'stored', 'lost', 'stored', 'stored']);
    expect(await statuses()).to.deep.equal(['done', 'done', 'running', 'done', 'done']);
  });

  it('reads next to nothing of a paused backlog, of future jobs, or of an unchanged table', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('paused', numbers(2000));
    await scheduler.enqueueMany('later', numbers(2000), { delay: '1 day' });
    await schema.query("INSERT INTO tickrow_tasks (name, paused) VALUES ('paused', 1), ('later', 0)");
    const tasks = ['paused', 'later'];
    for (const task of tasks) {
      const claim = async (tx) => expect((await pick(tx, { task, limit: 25, suspects: 'report' })).jobs).to.be.empty;
      expect(await rowsReadBy(scheduler, claim)).to.be.below(100);
    }
    expect(await rowsReadBy(scheduler, (tx) => probe(tx, tasks, true))).to.be.below(100);
    const quiet = async (tx) =>
      expect((await glance(tx, 3999, 100)).newcomers.map(({ id }) => Number(id))).to.deep.equal([4000]);
    expect(await rowsReadBy(scheduler, quiet)).to.be.below(100);
  });

  it('starts other processes’ jobs without a probe, while probes are too dear to repeat', async () => {
    let probes = 0;
    const via = await startRewriter(schema, (text) => {
      if (!text.includes('AS head')) return text;
      probes++;
      return text.replace('NOW(6)', 'NOW(6) - INTERVAL 1 SECOND');
    });
    const [server, producer] = [newScheduler(via), newScheduler(schema)];
    server.handle('note', () => {});
    await server.start();
    await until(() => probes >= 2);
    const before = probes;
    for (const n of numbers(10)) await producer.jobs.wait((await producer.enqueue('note', n)).id);
    expect(probes - before).to.be.below(10);
  });

  it('runs a job that commits behind the cursor while the backlog is still draining', async () => {
    const scheduler = newScheduler(schema, { concurrency: 2 });
    const transaction = await openTransaction(schema);
    await scheduler.enqueue('note', 'late', { transaction });
    await scheduler.enqueueMany('note', numbers(5000));
    const ran: unknown[] = [];
    scheduler.handle('note', (payload) => void ran.push(payload));
    await scheduler.start();
    await until(() => ran.length > 20);
    await transaction.commit();
    await until(() => ran.includes('late'));
    expect(ran.indexOf('late')).to.be.below(5000);
  });

  it('runs each job once, within its slots, with four exchanges under way', async () => {
    const scheduler = newScheduler(schema, { concurrency: 4000 });
    const runs = numbers(6000).fill(0);
    let [running, most] = [0, 0];
    let release;
    const released = new Promise((resolve) => (release = resolve));
    scheduler.handle<number>('note', async (n) => {
      most = Math.max(most, ++running);
      runs[n]!++;
      await released;
      running--;
    });
    await scheduler.enqueueMany('note', numbers(6000));
    await scheduler.start();
    await until(() => running === 4000);
    expect((await statuses()).filter((status) => status === 'running')).to.have.length(4000);
    release();
    await until(async () => (await statuses()).every((status) => status === 'done'), { interval: 250 });
    expect({ most, runs: [...new Set(runs)] }).to.deep.equal({ most: 4000, runs: [1] });
  });

  it('keeps to a limit of one while two claims overlap', async () => {
    const scheduler = newScheduler(schema, { concurrency: 200 });
    const single = defineTask('single', { concurrency: 1 });
    let [running, most, done] = [0, 0, 0];
    scheduler.handle('filler', () => {});
    scheduler.handle(single, async () => {
      most = Math.max(most, ++running);
      await new Promise(setImmediate);
      running--;
      done++;
    });
    await scheduler.enqueueMany('filler', numbers(1000));
    await scheduler.enqueueMany(single, numbers(20));
    await scheduler.start();
    await until(() => done === 20);
    expect(most).to.equal(1);
  });

  it('does not start a held job ahead of an elder of its key that lies beyond the window', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('note', numbers(3));
    const [leader] = await scheduler.enqueueMany('note', ['leader', 'follower'], { concurrencyKey: 'k' });
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('note')");
    const gate = { concurrencyPerKey: 1, window: 3, freed: ['k'] };
    const asks = [{ task: 'note', limit: 10, suspects: 'report' as const, gate }];
    const claim = async () => {
      const request = { owner: { id: 1, name: 'a' }, claim: 1, reports: [], asks, beforeCommit() {} };
      return (await exchange(engineOf(scheduler), request)).answers[0]!.jobs.map((job) => String(job.id));
    };
    expect(await claim()).to.deep.equal(['1', '2', '3']);
    expect(await claim()).to.deep.equal([leader!.id]);
  });

  describe('when an idle server stores a job in the transaction that claims it', () => {
    /** Enqueues until one insert has shared its request with a claim, which `strike` must match. */
    async function enqueueUntil(struck: Promise<void>, enqueue: () => Promise<unknown>) {
      let over = false;
      void struck.then(() => (over = true));
      await until(async () => (await enqueue(), over), { interval: 100 });
    }
    const CARRIED = /INSERT INTO `tickrow_jobs`[^]*SKIP LOCKED/;

    it('lets the caller go on before the handler starts', async () => {
      const scheduler = newScheduler(schema);
      const order: string[] = [];
      scheduler.handle('note', (n) => void order.push(`ran ${n}`));
      await scheduler.start();
      for (const n of numbers(10)) {
        await scheduler.enqueue('note', n);
        order.push(`enqueued ${n}`);
        await until(async () => (await statuses())[n] === 'done');
      }
      expect(order).to.deep.equal(numbers(10).flatMap((n) => [`enqueued ${n}`, `ran ${n}`]));
    });

    it('leaves the job of a paused task pending', async () => {
      const scheduler = newScheduler(schema);
      const ran: string[] = [];
      for (const task of ['paused', 'open']) scheduler.handle(task, () => void ran.push(task));
      await scheduler.start();
      await schema.query("UPDATE tickrow_tasks SET paused = 1 WHERE name = 'paused'");
      await scheduler.enqueue('paused');
      await scheduler.jobs.wait((await scheduler.enqueue('open')).id);
      expect(ran).to.deep.equal(['open']);
      expect(await statuses()).to.deep.equal(['pending', 'done']);
    });

    it('tells the caller if the commit is never answered, and still runs the stored job once', async () => {
      const proxy = await startProxy(schema);
      const scheduler = newScheduler(proxy);
      const ran: unknown[] = [];
      scheduler.handle('note', (n) => void ran.push(n));
      await scheduler.start();
      const codes: string[] = [];
      let count = 0;
      const enqueue = () => scheduler.enqueue('note', count++).catch((error) => codes.push(error.code));
      await enqueueUntil(proxy.cutAfter(CARRIED, /COMMIT/), enqueue);
      await until(async () => (await statuses()).every((status) => status === 'done'));
      expect(codes).to.deep.equal(['DATABASE_UNAVAILABLE']);
      expect(ran).to.have.members(numbers(count));
    });
  });
});
