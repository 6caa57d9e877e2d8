import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import knex from 'knex';
import callbacks from 'mysql2';
import promises from 'mysql2/promise';
import { freePort } from '../../scripts/services/service.ts';
import { complaints, createGate, useCluster } from '../cluster/cluster.ts';
import { EVERY_SECOND } from '../schedules/ledger.ts';
import { cleanup, createSchema, optionsOf } from '../support/database.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';
import { createAccount } from './accounts.ts';
import { refusal, SECRET } from './refusal.ts';
import { startRewriter } from './rewriter.ts';

const ODD = {
  rowsAsArray: true,
  nestTables: true,
  dateStrings: true,
  timezone: '+09:00',
  charset: 'latin1',
  flags: ['-FOUND_ROWS'],
};

function closed<Host>(host: Host, close: (host: Host) => unknown) {
  cleanup(() => close(host));
  return host;
}
const knexOf = (config: object) => closed(knex({ client: 'mysql2', ...config }), (db) => db.destroy());

describe('the database option', () => {
  const cluster = useCluster();

  /** Uses every kind of connection that a scheduler has. */
  async function expectWorking(database: any) {
    const server = await cluster.start((s) => s.handle('t', (payload, job) => job.transaction(() => payload)), {
      database,
    });
    const runAt = new Date('2020-01-01T02:03:04.567Z');
    const { id } = await server.enqueue('t', 'Ж😀', { runAt });
    await cluster.reaches(id, 'done');
    expect(await server.jobs.get(id)).to.deep.include({ result: 'Ж😀', runAt });
    await server.stop();
    expect(server.logs).to.deep.equal([]);
  }

  for (const [form, make] of Object.entries<() => unknown>({
    'a URL object': () => new URL(cluster.url),
    'mysql2 options': () => ({ ...cluster.options, ...ODD }),
    'mysql2 options with a uri': () => ({ uri: cluster.url, connectionLimit: 1 }),
    'a callback pool': () => closed(callbacks.createPool({ ...cluster.options, ...ODD }), (pool) => pool.end()),
    'a promise pool': () => closed(promises.createPool(cluster.url), (pool) => pool.end()),
    'knex with options': () => knexOf({ connection: { ...cluster.options, ...ODD } }),
    'knex with a URL': () => knexOf({ connection: cluster.url }),
    'knex with hooks that rename things': () =>
      knexOf({
        connection: cluster.options,
        wrapIdentifier: (name: string, wrap: (name: string) => string) => wrap(name.toUpperCase()),
        postProcessResponse: (response: unknown) => ({ response }),
      }),
  })) {
    it(`takes ${form}`, () => expectWorking(make()));
  }

  it('takes a socket, in a URL', async function () {
    const [{ path }] = await cluster.query('SELECT @@socket AS path');
    const { user, password } = cluster.options;
    // A server in a container keeps its socket to itself.
    if (!path.includes('tickrow')) this.skip();
    await expectWorking(`mysql://${user}:${password}@localhost:${await freePort()}/${cluster.name}?socket=${path}`);
  });

  it("asks knex's connection function for each connection, so that a password may expire", async () => {
    const account = await createAccount(cluster, 'ALL');
    let password = SECRET;
    const database = knexOf({ connection: async () => ({ ...optionsOf(account.url), password }) });
    const server = await cluster.start((s) => s.handle('t', (_, job) => job.transaction(() => {})), { database });
    await cluster.reaches((await server.enqueue('t', null)).id, 'done');

    await cluster.query(`ALTER USER ?@'%' IDENTIFIED BY ?`, [account.user, (password = "new'#/ü")]);
    await server.stop();
    await server.start();
    await cluster.reaches((await server.enqueue('t', null)).id, 'done');
  });

  it("works while handlers hold all of the host's pool, and never uses or closes that", async () => {
    const pool = closed(promises.createPool({ ...cluster.options, connectionLimit: 5 }), (each) => each.end());
    const gate = createGate();
    let lent = 0;
    pool.on('acquire', () => lent++);
    const server = cluster.scheduler({ database: pool });
    server.handle('pool', (_, job) =>
      pool.getConnection().then((held) => gate.hold(job).finally(() => held.release())),
    );
    server.handle('transaction', (_, job) => job.transaction(() => gate.hold(job)));
    server.handle('quick', () => {});
    await server.start();
    await server.enqueueMany('pool', Array(5).fill(null));
    await server.enqueueMany('transaction', Array(12).fill(null));
    await until(() => gate.entered.length === 10);

    const since = await cluster.now();
    await cluster.reaches((await server.enqueue('quick', null)).id, 'done');
    await until(async () => +(await server.servers.list())[0]!.heartbeatAt > since);
    gate.open();
    await server.stop();
    expect([await cluster.count(`status = 'done'`), lent, server.logs]).to.deep.equal([18, 5, []]);
    await pool.query('SELECT 1');
  });

  it('opens at most six connections, and five more for job.transaction', async () => {
    const via = await startProxy(cluster);
    let most = 0;
    const server = await cluster.start(
      (s) => s.handle('t', (_, job) => job.transaction(() => void (most = Math.max(most, via.connections())))),
      { via },
    );
    await Promise.all(Array.from({ length: 40 }, () => Promise.all([server.enqueue('t', null), server.jobs.get('1')])));
    await until(async () => (await cluster.count(`status = 'done'`)) === 40);
    expect(most).to.be.within(4, 11);
  });

  it('needs only the privileges that the docs list', async () => {
    const docs = readFileSync(new URL('../../docs/deploying.md', import.meta.url), 'utf8');
    const [toRun, toMigrate] = [...docs.matchAll(/^GRANT (.+) ON shop\.\*/gm)].map((match) => match[1]!);
    const schema = await createSchema();
    const runner = await createAccount(schema, toRun!);
    expect((await refusal(newScheduler(runner).start())).message).to.match(
      /CREATE command denied.*Grant this privilege/,
    );
    await newScheduler(await createAccount(schema, `${toRun}, ${toMigrate}`)).migrate();

    const server = newScheduler(runner, { keep: { done: '1s' } });
    const ran = new Set<string>();
    server.cron('s', EVERY_SECOND, (job) => job.transaction(() => void ran.add(job.id)));
    await server.start();
    await server.withLock('lock', { atMostFor: '1m' }, () =>
      Promise.all([server.stats(), server.tasks.list(), server.schedules.list()]),
    );
    await server.jobs.cancel((await server.enqueue('t', null, { uniqueKey: 'k' })).id);
    const [first] = await until(() => ran.size > 0 && ran);
    await until(async () => !(await server.jobs.get(first!)));
    expect((await server.servers.list())[0]!.state).to.equal('live');
    expect(complaints(server).filter(({ level }) => level === 'error')).to.deep.equal([]);
  });

  const changed = (parts: object) => Object.assign(new URL(cluster.url), parts).href;
  for (const [problem, url, code, message] of [
    ['a wrong password', () => changed({ password: SECRET }), 'ACCESS_DENIED', /refused the user or password/],
    ['an unknown schema', () => changed({ pathname: '/tickrow_absent' }), 'SCHEMA_MISSING', /CREATE DATABASE/],
    [
      "another account's schema",
      async () => (await createAccount(cluster, 'ALL')).url.replace(cluster.name, 'mysql'),
      'ACCESS_DENIED',
      /may not use this schema/,
    ],
    [
      'a locked account',
      async () => (await createAccount(cluster, 'ALL', { clause: 'ACCOUNT LOCK' })).url,
      'ACCESS_DENIED',
      /account is locked/,
    ],
    [
      'an expired password',
      async () => (await createAccount(cluster, 'ALL', { clause: 'PASSWORD EXPIRE' })).url,
      'ACCESS_DENIED',
      /password has expired/,
    ],
    [
      'a closed port',
      async () => `mysql://app:${SECRET}@127.0.0.1:${await freePort()}/shop`,
      'DATABASE_UNAVAILABLE',
      /Cannot reach the database at 127.0.0.1:\d+ \(ECONNREFUSED\)/,
    ],
    [
      'a server that never answers',
      () => startProxy(cluster).then((proxy) => (proxy.stall(), `${proxy.url}?connectTimeout=1000`)),
      'DATABASE_UNAVAILABLE',
      /no response in 1 s/,
    ],
    [
      'an old server',
      async () => (await startRewriter(cluster, (sql) => sql.replace('VERSION()', `'5.7.44-log'`))).url,
      'DATABASE_UNSUPPORTED',
      /needs MySQL 8.0.20 or MariaDB 10.6, or later, and this server is 5.7.44/,
    ],
    [
      'TiDB, even if it refuses a setting',
      async () =>
        (
          await startRewriter(cluster, (sql) =>
            sql.replace('VERSION()', `'8.0.11-TiDB-v8.5.6'`).replace('completion_type', 'unknown'),
          )
        ).url,
      'DATABASE_UNSUPPORTED',
      /cannot run on TiDB/,
    ],
  ] as const) {
    it(`gives one clear error for ${problem}`, async () => {
      const scheduler = newScheduler(await url());
      for (const error of await Promise.all([refusal(scheduler.start()), refusal(scheduler.enqueue('t', SECRET))])) {
        expect(error.message).to.match(message);
        expect(error.code).to.equal(code);
      }
      expect(scheduler.logs).to.deep.equal([]);
    });
  }
});
