import { expect } from 'chai';
import mysql from 'mysql2/promise';
import type { PrivateDatabase } from '../../scripts/services/database.ts';
import { defineTask } from '../../src/index.ts';
import { complaints, createCluster, createGate } from '../cluster/cluster.ts';
import { EVERY_SECOND, expectAccounted, moreDone } from '../schedules/ledger.ts';
import { cleanup, createSchema, startDatabase } from '../support/database.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';
import { createAccount } from './accounts.ts';
import { refusal } from './refusal.ts';

const AWKWARD = `it's "quoted", \\ and \\' with ? :name \0 Ж😀`;

describe('a database server with odd settings', () => {
  let database: PrivateDatabase;
  before(async () => {
    // With no time zone tables, a server can have a zone with daylight saving only from its environment.
    const zone = process.env.TZ;
    process.env.TZ = 'CET-1CEST,M3.5.0,M10.5.0/3'; // Europe/Berlin
    const flags = [
      '--log-bin=binlog',
      '--server-id=1',
      '--sync-binlog=0',
      '--character-set-server=latin1',
      '--collation-server=latin1_swedish_ci',
    ];
    database = await startDatabase({ flags }).finally(() => (zone ? (process.env.TZ = zone) : delete process.env.TZ));
  });

  /** Only connections that open later have the setting. */
  async function setGlobal(name: string, value: string | number) {
    const root = await mysql.createConnection(database.url);
    const [[{ before }]] = await root.query<any>(`SELECT @@GLOBAL.${name} AS \`before\``);
    cleanup(() => root.query(`SET GLOBAL ${name} = ?`, [before]).finally(() => root.end()));
    await root.query(`SET GLOBAL ${name} = ?`, [value]);
  }

  it('stores a time in the gap of its zone exactly, for processes in Tokyo and Los Angeles', async function () {
    if (!database.pid()) this.skip(); // A container has an environment of its own.
    const cluster = await createCluster(database);
    const [{ zone }] = await cluster.query('SELECT @@system_time_zone AS zone');
    expect(zone).to.match(/^CES?T$/);
    const due = new Date('2026-03-29T02:30:00Z');
    const client = cluster.scheduler();
    await client.schedules.put({ name: 's', task: 't', cron: '30 2 * * *' });
    const [id] = (await client.schedules.backfill('s', due, due)).ids;
    const delayed = await client.enqueue('other', null, { runAt: due });
    expect((await client.jobs.get(delayed.id))!.runAt).to.deep.equal(due);

    for (const TZ of ['Asia/Tokyo', 'America/Los_Angeles']) {
      const server = await cluster.spawn({ tasks: { t: {} }, crons: { each: {} } }, { TZ });
      await cluster.reaches(id!, 'done');
      expect((await server.message(({ task }) => task === 't')).period).to.equal(due.getTime());
      const { period, at } = await server.message(({ task }) => task === 'each');
      expect(at - period).to.be.within(0, 600_000);
      await server.kill('SIGTERM');
      await client.jobs.retry(id!);
    }
    const stored = await cluster.query(
      `SELECT DISTINCT CAST(run_at AS CHAR) AS at FROM tickrow_jobs WHERE task <> 'each'`,
    );
    expect(stored).to.deep.equal([{ at: '2026-03-29 02:30:00.000' }]);
  });

  for (const settings of [
    { sql_mode: 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES', autocommit: 0, auto_increment_increment: 3 },
    { sql_mode: '', completion_type: 'CHAIN', sql_safe_updates: 1, wait_timeout: 5 },
    { sql_mode: 'ORACLE' },
  ]) {
    it(`gives the same results and the right ids under ${JSON.stringify(settings)}`, async function () {
      if (settings.sql_mode === 'ORACLE' && database.flavor === 'mysql') this.skip();
      const schema = await createSchema(database);
      for (const [name, value] of Object.entries(settings)) await setGlobal(name, value);
      const server = newScheduler(schema);
      const [plain, inTransaction] = [`it's "a" \\`, 'b'];
      server.handle(plain, (payload) => payload);
      server.handle(inTransaction, (payload, job) =>
        job.transaction(async (transaction) => {
          await server.enqueueMany('next', [1, 2], { transaction, uniqueKey: job.id, dependsOn: job.id });
          return payload;
        }),
      );
      await server.start();

      const payloads = [0, 1, 2].map((n) => `${n} ${AWKWARD}`);
      const batches = await Promise.all([
        server.enqueueMany(plain, payloads),
        Promise.all(payloads.map((payload) => server.enqueue(inTransaction, payload))),
        Promise.all(payloads.map((payload, n) => server.enqueue(plain, payload, { uniqueKey: `${n}'\\` }))),
      ]);
      await server.schedules.put({ name: plain, task: plain, payload: AWKWARD, cron: '@yearly' });
      const { ids } = await server.schedules.backfill(plain, '2020-01-01T00:00:00Z', '2022-01-01T00:00:00Z');

      const reader = newScheduler(schema);
      const resultOf = async (id: string) =>
        (await until(() => reader.jobs.get(id).then((job) => job?.status === 'done' && job))).result;
      for (const batch of batches)
        expect(await Promise.all(batch.map(({ id }) => resultOf(id)))).to.deep.equal(payloads);
      expect(await Promise.all(ids.map(resultOf))).to.deep.equal([AWKWARD, AWKWARD, AWKWARD]);
      expect(server.logs).to.deep.equal([]);
    });
  }

  for (const [name, value] of [
    ['innodb_snapshot_isolation', 'ON'],
    ['optimizer_switch', 'derived_merge=off'],
  ] as const) {
    it(`lets servers share a backlog under ${name} = ${value}, and reads few rows for each job`, async function () {
      const schema = await createSchema(database);
      if ((await schema.query(`SHOW VARIABLES LIKE '${name}'`)).length === 0) this.skip();
      await setGlobal(name, value);
      const servers = Array.from({ length: 6 }, () => newScheduler(schema));
      const jobs = await servers[0]!.enqueueMany('t', [...Array(10_000).keys()]);
      const rowsRead = async () => Number((await schema.query(`SHOW GLOBAL STATUS LIKE 'Handler_read_next'`))[0].Value);
      const [ran, before] = [[] as unknown[], await rowsRead()];
      for (const server of servers) server.handle('t', (payload) => void ran.push(payload));
      await Promise.all(servers.map((server) => server.start()));
      await until(() => ran.length >= jobs.length);

      expect((await rowsRead()) - before).to.be.below(30 * jobs.length);
      expect([new Set(ran).size, ran.length]).to.deep.equal([jobs.length, jobs.length]);
      expect(servers.flatMap(({ logs }) => logs)).to.deep.equal([]);
    });
  }

  it('keeps every statement under a max_allowed_packet of 1 MiB, and fails only a job that is over it', async () => {
    await setGlobal('max_allowed_packet', 2 ** 20);
    const schema = await createSchema(database);
    const [producer, transaction] = [newScheduler(schema), await mysql.createConnection(schema.url)];
    cleanup(() => transaction.destroy());
    const [large, tooLarge, wide] = ['字'.repeat(100_000), '字'.repeat(200_000), '😀'.repeat(100)];
    const each = (n) => ({ uniqueKey: `${n}${wide}`, concurrencyKey: wide, meta: { wide } });
    await producer.enqueueMany('t', Array(20).fill(large));
    await producer.enqueueMany('😀'.repeat(50), [...Array(2000).keys()], { each });

    const calls = await Promise.allSettled(
      [1, large, tooLarge, large, 2].map((payload) => producer.enqueue('t', payload)),
    );
    expect(calls.map((call: any) => call.reason?.code ?? 'ok')).to.deep.equal(['ok', 'ok', 'TOO_LARGE', 'ok', 'ok']);
    await transaction.beginTransaction();
    await producer.enqueueMany('t', [large, large], { transaction });
    expect((await refusal(producer.enqueue('t', tooLarge, { transaction }))).code).to.equal('TOO_LARGE');
    await transaction.commit();
    expect(await schema.query('SELECT COUNT(*) AS n FROM tickrow_jobs')).to.deep.equal([{ n: 2026 }]);
  });

  it('starts no job.transaction, and so costs no attempt, while it is read-only', async () => {
    const schema = await createSchema(database);
    const server = newScheduler(await createAccount(schema, 'ALL'));
    const gate = createGate();
    let runs = 0;
    server.handle(defineTask('t', { maxAttempts: 1 }), (_, job) =>
      gate.hold(job).then(() => job.transaction(() => ++runs)),
    );
    await server.start();
    const { id } = await server.enqueue('t');
    await until(() => gate.entered.length);
    await setGlobal('read_only', 1);
    gate.open();
    await until(() => server.logs.some(({ message }) => message.includes('waiting for a connection')));
    await schema.query('SET GLOBAL read_only = 0');
    expect(await server.jobs.wait(id)).to.equal(1);
  });

  it('is refused with statement-format binary logging, and taken with mixed', async () => {
    const schema = await createSchema(database);
    await setGlobal('binlog_format', 'STATEMENT');
    const server = newScheduler(schema);
    const error = await refusal(server.start());
    expect(error.code).to.equal('DATABASE_UNSUPPORTED');
    expect(error.message).to.include('binlog_format=STATEMENT');

    await setGlobal('binlog_format', 'MIXED');
    server.handle('t', () => 'ran');
    await server.start();
    const { id } = await server.enqueue('t', null);
    await until(async () => (await server.jobs.get(id))!.result);
  });

  it('reaps nobody after it has crashed and restarted, and goes on with every job and period', async () => {
    const cluster = await createCluster(database);
    const gate = createGate();
    const declare = (s: any) => [
      s.handle(defineTask('t', { onCrash: 'fail' }), gate.handler),
      s.cron('s', EVERY_SECOND, () => {}),
    ];
    const servers = [
      await cluster.start(declare, { concurrency: 2 }),
      await cluster.start(declare, { concurrency: 2 }),
    ];
    await servers[0]!.enqueueMany('t', [1, 2, 3]);
    await until(() => gate.entered.length === 3);
    await database.kill();
    await database.start();
    await until(() => cluster.now().catch(() => false));
    await moreDone(cluster, 's', 2);
    gate.open();
    await until(async () => (await cluster.count(`task = 't' AND status = 'done'`)) === 3);
    await expectAccounted(cluster, 's');
    expect([gate.entered.length, await cluster.count('crashes')]).to.deep.equal([3, 0]);
    expect(complaints(...servers).filter(({ level }) => level === 'error')).to.have.length(2);
  });
});
