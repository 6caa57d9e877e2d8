import { expect } from 'chai';
import * as fc from 'fast-check';
import mysql from 'mysql2/promise';
import { defineTask } from '../../src/index.ts';
import { internalsOf } from '../../src/scheduler.ts';
import { DONE, finalFailure } from '../../src/model/outcome.ts';
import { claimAtOnce } from '../../src/store/queue/claim-at-once.ts';
import { claimSelected, selectNext } from '../../src/store/queue/claim.ts';
import { exchange } from '../../src/store/queue/exchange.ts';
import { selectWithinLimits } from '../../src/store/queue/limits.ts';
import { readHeads, readNewest } from '../../src/store/queue/poll.ts';
import { sql } from '../../src/store/database/sql.ts';
import { startRewriter } from '../database/rewriter.ts';
import { cleanup, createSchema } from '../support/database.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

const engineOf = (scheduler) => internalsOf.get(scheduler)!.context.store.engine;
const claimant = { server: { id: 7, name: 'a' }, claim: 1, bytes: 1000 };
/** What server 7 knows of a job that it claimed. */
const CLAIMED = {
  claim: 4,
  attempt: 1,
  claimedAt: '2020-01-01',
  children: 0,
  hasRecords: 0,
  historyRows: 0,
  hasWaits: 0,
};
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
    const completions = numbers(5).map((n) => ({ job: { id: n + 1, ...CLAIMED }, outcome: DONE }));
    const { completed }: any = await exchange(engineOf(scheduler), { claimant, completions, requests: [] }).result;
    expect(completed.map(({ state }) => state)).to.deep.equal(['stored', 'stored', 'lost', 'stored', 'stored']);
    expect(await statuses()).to.deep.equal(['done', 'done', 'running', 'done', 'done']);
  });

  it('gives a claim of several tasks the time of its last select, however slow the database is', async () => {
    const scheduler = newScheduler(schema);
    for (const task of ['first', 'last']) await scheduler.enqueue(task, 1);
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('first'), ('last')");
    const requests = ['first', 'last'].map((task) => ({ task, count: 1, inlineBytes: 1000 }));
    const lastSelect = await engineOf(scheduler).transaction(async (tx) => {
      const first = await selectNext(tx, requests[0]);
      tx.later(sql`DO SLEEP(0.02)`);
      const last = await selectNext(tx, requests[1]);
      const { claimedAt } = last.jobs[0];
      await claimSelected(tx, claimant, requests, [first, last]).written;
      return claimedAt;
    });
    const rows = await schema.query('SELECT CAST(claimed_at AS CHAR) AS at FROM tickrow_jobs');
    expect(rows.map(({ at }) => at)).to.deep.equal([lastSelect, lastSelect]);
  });

  it('reads next to nothing of a paused backlog, of future jobs, or of an unchanged table', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('paused', numbers(2000));
    await scheduler.enqueueMany('later', numbers(2000), { delay: '1 day' });
    await schema.query("INSERT INTO tickrow_tasks (name, paused) VALUES ('paused', 1), ('later', 0)");
    const tasks = ['paused', 'later'];
    for (const task of tasks) {
      const request = { task, count: 25, inlineBytes: 100 };
      for (const claim of [
        (tx) => selectNext(tx, request),
        async (tx) => (await claimAtOnce(tx, claimant, [request]))[0],
      ]) {
        expect(await rowsReadBy(scheduler, async (tx) => expect((await claim(tx)).jobs).to.be.empty)).to.be.below(100);
      }
    }
    expect(await rowsReadBy(scheduler, (tx) => readHeads(tx, tasks, true))).to.be.below(100);
    const quiet = async (tx) =>
      expect((await readNewest(tx, 3999, 100)).jobs.map(({ id }) => Number(id))).to.deep.equal([4000]);
    expect(await rowsReadBy(scheduler, quiet)).to.be.below(100);
  });

  it('reads next to nothing of a group’s backlog, alone or in a range of groups', async () => {
    const scheduler = newScheduler(schema);
    for (const group of ['a', 'é']) await scheduler.enqueueMany('tâche', numbers(group === 'a' ? 2 : 2000), { group });
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('tâche')");
    for (const turns of ['aaééé', 'ééééé']) {
      const groups = { turns: [...turns], free: true, inRange: true };
      const request = { task: 'tâche', count: 5, inlineBytes: 100, limits: { concurrencyPerKey: 1, groups } };
      const claim = async (tx) => {
        const [{ jobs }] = await claimAtOnce(tx, claimant, [request]);
        expect(jobs.map((job) => job.group).join('')).to.equal(turns);
      };
      expect(await rowsReadBy(scheduler, claim)).to.be.below(100);
    }
    expect((await statuses()).filter((status) => status === 'running')).to.have.length(10);
    const names = ['b', 'é', ...numbers(500).map(String)];
    await schema.query('INSERT INTO tickrow_groups (task, name, starts) VALUES ?', [
      names.map((name) => ['tâche', name, '[]']),
    ]);
    await schema.query('INSERT INTO tickrow_holds (task, scope, name, held_until, job_id) VALUES ?', [
      names.map((name) => ['tâche', 'group', name, '9999-01-01', 1]),
    ]);
    const waiting = [{ name: 'c' }, { name: 'b', cause: 'hold' }, { name: 'é', cause: { max: null, per: null } }];
    const poll = async (tx) => {
      const { heads } = await readHeads(tx, ['tâche'], true, [{ task: 'tâche', paused: [], waiting }]);
      expect(heads[0].stillBlocked).to.equal(true);
    };
    expect(await rowsReadBy(scheduler, poll)).to.be.below(100);
  });

  it('reads next to nothing of a key’s backlog, whatever the names', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('tâche', numbers(2000), { concurrencyKey: 'clé' });
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('tâche')");
    await schema.query('UPDATE tickrow_jobs SET held = 0');
    const first = {
      task: 'tâche',
      count: 1,
      inlineBytes: 100,
      limits: { concurrencyPerKey: 1, keys: { window: 1, freed: [] } },
    };
    const claim = async (tx) => expect((await claimAtOnce(tx, claimant, [first]))[0].jobs).to.have.length(1);
    expect(await rowsReadBy(scheduler, claim)).to.be.below(100);
    await schema.query("UPDATE tickrow_jobs SET held = 1 WHERE status = 'pending'");
    for (const ordered of [undefined, { onFailure: 'block' } as const]) {
      await schema.query("UPDATE tickrow_jobs SET status = 'done' WHERE status <> 'done' ORDER BY id LIMIT 1");
      const limits = { concurrencyPerKey: 1, ordered, keys: { window: 5, freed: ['clé'] } };
      const request = { task: 'tâche', count: 5, inlineBytes: 100, limits };
      const select = async (tx) => expect((await selectWithinLimits(tx, request)).jobs).to.have.length(1);
      expect(await rowsReadBy(scheduler, select)).to.be.below(100);
    }
  });

  it('starts the job that waited for a freed key, though no other job is due', async () => {
    const scheduler = newScheduler(schema);
    const [, follower] = await scheduler.enqueueMany('note', ['leader', 'follower'], { concurrencyKey: 'k' });
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('note')");
    await schema.query("UPDATE tickrow_jobs SET status = 'done' WHERE NOT held");
    const limits = { concurrencyPerKey: 1, keys: { window: 3, freed: ['k'] } };
    const requests = [{ task: 'note', count: 3, inlineBytes: 100, limits }];
    const { claimed }: any = await exchange(engineOf(scheduler), { claimant, completions: [], requests }).result;
    expect(claimed[0].jobs.map((job) => String(job.id))).to.deep.equal([follower!.id]);
  });

  it('starts other processes’ jobs while reading the heads of the queues costs too much to repeat', async () => {
    let polls = 0;
    const via = await startRewriter(schema, (text) => {
      if (!text.includes('tickrow:poll')) return text;
      polls++;
      return text.replace('NOW(6)', 'NOW(6) - INTERVAL 1 SECOND');
    });
    const [server, producer] = [newScheduler(via), newScheduler(schema)];
    server.handle('note', () => {});
    await server.start();
    await until(() => polls >= 2);
    const before = polls;
    for (const n of numbers(10)) await producer.jobs.wait((await producer.enqueue('note', n)).id);
    expect(polls - before).to.be.below(10);
  });

  it('stores outcomes, logs and retries, and claims the next jobs, all in one round trip', async () => {
    const requests: string[] = [];
    const via = await startRewriter(schema, (text) => (requests.push(text), text));
    const scheduler = newScheduler(via, { concurrency: 10 });
    const task = defineTask<number>('note', { backoff: '1h' });
    scheduler.handle(task, (n, job) => (n % 7 === 0 ? Promise.reject(new Error('no')) : n % 3 ? n : job.log('hello')));
    await scheduler.enqueueMany(task, numbers(100));
    await scheduler.start();
    await until(
      async () =>
        (await schema.query("SELECT 1 FROM tickrow_jobs WHERE attempt AND status <> 'running'")).length === 100,
    );
    const exchanges = requests.filter((text) => /tickrow:(claim|succeed|retry)/.test(text));
    expect(exchanges.filter((text) => !/^BEGIN[^]*COMMIT$/.test(text))).to.deep.equal([]);
    expect(exchanges.filter((text) => /tickrow:retry[^]*tickrow:claim/.test(text))).to.have.length.above(5);
  });

  const LIMITED = {
    concurrency: [{ concurrency: 8 }, () => ({})],
    keys: [{}, (n) => ({ concurrencyKey: n % 50 })],
    order: [{ ordered: true }, (n) => ({ concurrencyKey: n % 50 })],
    groups: [{}, (n) => ({ group: n % 5 })],
    'many groups': [{}, (n) => ({ group: n % 200 })],
  };
  for (const [what, [options, each]] of Object.entries<any>(LIMITED)) {
    it(`claims in one round trip under ${what}, while nothing has to wait`, async () => {
      const requests: string[] = [];
      const via = await startRewriter(schema, (text) => (requests.push(text), text));
      const scheduler = newScheduler(via, { concurrency: 10 });
      const task = defineTask<number>('note', options);
      scheduler.handle(task, () => {});
      await scheduler.enqueueMany(task, numbers(400), { each });
      requests.length = 0;
      await scheduler.start();
      await until(async () => (await statuses()).every((status) => status === 'done'));
      const claims = requests.filter((text) => text.includes('tickrow:claim'));
      expect(claims.filter((text) => /^BEGIN[^]*COMMIT$/.test(text))).to.have.length.above(0.7 * claims.length);
      expect(requests.filter((text) => text === 'ROLLBACK')).to.have.length.at.most(1);
    });
  }

  for (const discard of [false, true]) {
    it(`passes over a locked row, and heeds a cancellation, as it ${discard ? 'deletes' : 'stores'} successes`, async () => {
      const scheduler = newScheduler(schema);
      await scheduler.enqueueMany('note', numbers(4));
      await schema.query(
        "UPDATE tickrow_jobs SET status = 'running', server_id = 7, claim = 4, cancel_requested = id = 4",
      );
      async function store(ids) {
        const completions = ids.map((id) => ({ job: { id, ...CLAIMED }, outcome: DONE, discard }));
        const { completed }: any = await exchange(engineOf(scheduler), { claimant, completions, requests: [] }).result;
        return completed.map(({ state, outcome }) => outcome?.kind ?? state);
      }
      await (await openTransaction(schema)).query('SELECT id FROM tickrow_jobs WHERE id = 2 FOR UPDATE');
      expect(await store([1, 2])).to.deep.equal(['succeed', 'locked']);
      expect(await store([3, 4])).to.deep.equal(['succeed', 'cancel']);
      expect(await statuses()).to.deep.equal(
        discard ? ['running', 'cancelled'] : ['done', 'running', 'done', 'cancelled'],
      );
    });
  }

  it('passes over a pending job, a running job and a task whose rows someone has locked', async () => {
    const scheduler = newScheduler(schema, { concurrency: 5 });
    const transaction = await openTransaction(schema);
    scheduler.handle<number>('note', async (n, { id }) => {
      if (n === 1) await transaction.query(`SELECT id FROM tickrow_jobs WHERE id = ${id} FOR UPDATE`);
    });
    await scheduler.enqueueMany('note', numbers(50));
    await transaction.query('SELECT id FROM tickrow_jobs WHERE id = 1 FOR UPDATE');
    await schema.query("INSERT INTO tickrow_tasks (name, paused) VALUES ('note', 1)");
    await scheduler.start();
    await schema.query('UPDATE tickrow_tasks SET paused = 0');
    await transaction.query('SELECT name FROM tickrow_tasks FOR UPDATE');
    await until(async () => (await statuses()).filter((status) => status === 'done').length === 48);
    expect((await statuses()).slice(0, 2)).to.deep.equal(['pending', 'running']);
    await transaction.commit();
    await until(async () => (await statuses()).every((status) => status === 'done'));
    expect(scheduler.logs).to.deep.equal([]);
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

  it('hands the places of ending jobs on without the task’s row, unless their claim is lost', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('note', numbers(8));
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('note')");
    const requests = [{ task: 'note', count: 5, inlineBytes: 100, limits: { concurrency: 2, concurrencyPerKey: 1 } }];
    async function trade(jobs) {
      const completions = jobs.map((job) => ({ task: 'note', job, outcome: DONE }));
      return ((await exchange(engineOf(scheduler), { claimant, completions, requests }).result) as any).claimed[0].jobs;
    }
    const first = await trade([]);
    const other = await openTransaction(schema);
    await other.query('SELECT 1 FROM tickrow_tasks FOR UPDATE');
    const second = await trade(first);
    expect(second.map(({ id }) => id)).to.deep.equal([3, 4]);

    await other.commit();
    await schema.query('UPDATE tickrow_jobs SET server_id = 8 WHERE id = 3');
    expect((await trade(second)).map(({ id }) => id)).to.deep.equal([5]);
    expect((await statuses()).filter((status) => status === 'running')).to.have.length(2);
  });

  it('never passes a task’s concurrency, whatever a claim asks for and however many jobs end', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('note', numbers(400), { group: 'g' });
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('note')");
    const running: any[] = [];
    const trades = await fc.sample(fc.tuple(fc.integer({ min: 1, max: 6 }), fc.nat(4)), { seed: 1, numRuns: 60 });
    for (const [count, ending] of trades) {
      const groups = { turns: Array(count).fill('g'), free: true, inRange: false };
      const requests = [
        { task: 'note', count, inlineBytes: 100, limits: { concurrency: 3, concurrencyPerKey: 1, groups } },
      ];
      const completions = running.splice(0, ending).map((job) => ({ task: 'note', job, outcome: DONE }));
      const { claimed }: any = await exchange(engineOf(scheduler), { claimant, completions, requests }).result;
      expect(claimed[0].jobs).to.have.length(Math.min(count, 3 - running.length));
      running.push(...claimed[0].jobs);
    }
  });

  it('passes a key on in the round trip that stores its job’s success, and at no other outcome', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('note', numbers(3), { concurrencyKey: 'k' });
    await schema.query('UPDATE tickrow_jobs SET held = 0');
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('note')");
    const limits = {
      concurrencyPerKey: 1,
      ordered: { onFailure: 'block' } as const,
      keys: { window: 1, freed: ['k'] },
    };
    const requests = [{ task: 'note', count: 1, inlineBytes: 100, limits }];
    const trade = async (completions) =>
      (await exchange(engineOf(scheduler), { claimant, completions, requests }).result) as any;

    const [first] = (await trade([])).claimed[0].jobs;
    const { claimed, fellBack } = await trade([{ task: 'note', job: first, outcome: DONE }]);
    expect([fellBack, await statuses()]).to.deep.equal([false, ['done', 'running', 'pending']]);
    const [ended, started] = await schema.query('SELECT changed_at FROM tickrow_jobs ORDER BY id');
    expect(ended).to.deep.equal(started);
    await trade([{ task: 'note', job: claimed[0].jobs[0], outcome: finalFailure(new Error('no')) }]);
    expect(await statuses()).to.deep.equal(['done', 'failed', 'pending']);
  });

  it('does not start a held job ahead of an older one of its key that lies beyond the window', async () => {
    const scheduler = newScheduler(schema);
    await scheduler.enqueueMany('note', numbers(3));
    const [leader] = await scheduler.enqueueMany('note', ['leader', 'follower'], { concurrencyKey: 'k' });
    await schema.query("INSERT INTO tickrow_tasks (name) VALUES ('note')");
    const requests = [
      {
        task: 'note',
        count: 10,
        inlineBytes: 100,
        limits: { concurrencyPerKey: 1, keys: { window: 3, freed: ['k'] } },
      },
    ];
    const claim = async () => {
      const { claimed }: any = await exchange(engineOf(scheduler), { claimant, completions: [], requests }).result;
      return claimed[0].jobs.map((job) => String(job.id));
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
    const INSERT_AND_CLAIM = /tickrow:enqueue[^]*tickrow:claim/;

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
      await enqueueUntil(proxy.cutAfter(INSERT_AND_CLAIM), enqueue);
      await until(async () => (await statuses()).every((status) => status === 'done'));
      expect(codes).to.deep.equal(['DATABASE_UNAVAILABLE']);
      expect(ran).to.have.members(numbers(count));
    });
  });
});
