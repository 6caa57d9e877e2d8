import { expect } from 'chai';
import callbackStyle from 'mysql2';
import mysql from 'mysql2/promise';
import { cleanup } from '../support/database.ts';
import { AWKWARD, checkTransactions } from './host-checks.ts';
import { expectRefusal, range, useStage } from './stage.ts';

describe('enqueueing in the host’s transaction', () => {
  const stage = useStage();

  /** `driver` runs the transaction, and `handed` is what the host passes for it. */
  const on =
    (driver, handed = driver) =>
    async (work) => {
      await driver.beginTransaction();
      try {
        await work(handed);
        await driver.commit();
      } catch (error) {
        await driver.rollback();
        throw error;
      }
    };
  const connected = (options, setUp?) => async () => {
    const connection = await stage.connect(options);
    if (setUp) await connection.query(setUp);
    return on(connection);
  };

  const hosts = {
    knex: () => {
      const db = stage.knex();
      return (work) => db.transaction(work);
    },
    'a nested knex transaction that rewrites names and answers': () => {
      const db = stage.knex({}, { postProcessResponse: () => 'gone', wrapIdentifier: (name) => name.toUpperCase() });
      return (work) => db.transaction((trx) => trx.transaction(work));
    },
    'mysql2/promise': connected({}),
    'mysql2 with callbacks': async () => {
      const connection = callbackStyle.createConnection(stage.schema.options);
      cleanup(() => connection.destroy());
      return on(connection.promise(), connection as any);
    },
    'a connection from a pool': async () => {
      const pool = mysql.createPool({ ...stage.schema.options, connectionLimit: 1 });
      cleanup(() => pool.end());
      return on(await pool.getConnection());
    },
    'odd driver options': connected({
      ...{ rowsAsArray: true, nestTables: true, namedPlaceholders: true, bigNumberStrings: true },
      ...{ supportBigNumbers: true, timezone: '+09:00', flags: ['-FOUND_ROWS'], typeCast: () => 'cast' },
    }),
    'a queryFormat with named values': connected({
      queryFormat: (text, values) =>
        text.replace(/:(\w+)/g, (match, name) => (values[name] === undefined ? match : mysql.escape(values[name]))),
    }),
    latin1: connected({ charset: 'latin1' }),
    'no default schema': connected({ database: undefined }),
    'odd session settings': connected(
      {},
      `SET SESSION sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,PIPES_AS_CONCAT', auto_increment_increment = 3,
        autocommit = 0, time_zone = '+05:00', sql_safe_updates = 1, sql_select_limit = 1`,
    ),
    SERIALIZABLE: connected({}, 'SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE'),
  };
  for (const [name, open] of Object.entries(hosts)) describe(name, () => checkTransactions(stage, open));

  it('runs the job only after the commit, when the handler can see the order', async () => {
    const server = await stage.server('email', () => stage.orders());
    const trx = await stage.knex().transaction();
    await trx('orders').insert({ id: 7 });
    const { id } = await server.enqueue('email', null, { transaction: trx });
    expect(await server.jobs.wait((await server.enqueue('email')).id)).to.deep.equal([]);
    await trx.commit();
    expect(await server.jobs.wait(id)).to.deep.equal([7]);
  });

  it('leaves the host’s session as it was', async () => {
    const connection = await stage.connect({ charset: 'latin1' });
    const read = async () =>
      (
        await connection.query(`SHOW SESSION VARIABLES WHERE Variable_name REGEXP 'char|mode|isol|zone|commit|wait'`)
      )[0];
    const before = await read();
    await on(connection)((transaction) => stage.scheduler().enqueue('t', AWKWARD, { transaction, uniqueKey: 'é' }));
    expect(await read()).to.deep.equal(before);
  });

  for (const strict of [false, true]) {
    it(`sees keys and parents newer than its snapshot${strict ? ', under innodb_snapshot_isolation' : ''}`, async function () {
      const [producer, transaction] = [stage.scheduler(), await stage.connect()];
      if (strict && (await stage.query(`SHOW VARIABLES LIKE 'innodb_snapshot_isolation'`)).length === 0) this.skip();
      if (strict) await transaction.query('SET SESSION innodb_snapshot_isolation = ON');
      await transaction.query('START TRANSACTION WITH CONSISTENT SNAPSHOT');
      const { id } = await producer.enqueue('t', 1, { uniqueKey: 'k' });
      expect(await producer.enqueue('t', 2, { uniqueKey: 'k', transaction })).to.deep.equal({ id, created: false });
      const child = await producer.enqueue('t', 3, { dependsOn: id, transaction });
      await transaction.commit();
      expect(await stage.row(child.id)).to.include({ status: 'waiting' });
    });
  }

  it('adds all or nothing on a connection that has no open transaction', async () => {
    const [producer, transaction] = [stage.scheduler(), await stage.connect()];
    const adding = producer.enqueue('t', 1, { transaction, uniqueKey: 'k', dependsOn: '999999999' });
    await expectRefusal(adding, 'NOT_FOUND');
    expect(await stage.count('TRUE', 'tickrow_keys')).to.equal(0);
    const jobs = await producer.enqueueMany('t', range(2), { transaction, each: (n) => ({ uniqueKey: n }) });
    expect(await stage.payloadsOf(jobs)).to.deep.equal([0, 1]);
  });

  it('reports a lock wait by its errno, with no payload or SQL', async () => {
    const [producer, holder, transaction] = [stage.scheduler(), await stage.connect(), await stage.connect()];
    await Promise.all([holder.beginTransaction(), transaction.beginTransaction()]);
    await transaction.query('SET SESSION innodb_lock_wait_timeout = 1');
    await producer.enqueue('t', 1, { uniqueKey: 'secret', transaction: holder });
    const waiting = producer.enqueue('t', 'secret', { uniqueKey: 'secret', transaction });
    const error = await expectRefusal(waiting, 'DATABASE_ERROR');
    expect(error.errno).to.equal(1205);
    expect(JSON.stringify([error, error.stack])).not.to.match(/secret|INSERT/);
  });

  describe('refuses', () => {
    const refuses = async (transaction, text, code = 'INVALID_ARGUMENT') => {
      const error = await expectRefusal(stage.scheduler().enqueue('t', 'secret', { transaction }), code, text);
      expect(await stage.count()).to.equal(0);
      expect(error.message).not.to.include('secret');
    };

    it('a pool of either flavour, a cluster, and a knex instance', async () => {
      const [pool, cluster] = [callbackStyle.createPool(stage.schema.options), callbackStyle.createPoolCluster()];
      cleanup(() => pool.promise().end());
      for (const host of [pool, pool.promise(), cluster, cluster.of('*')]) await refuses(host, 'a pool');
      await refuses(stage.knex(), 'a knex instance');
    });

    it('a knex transaction that has ended', async () => {
      const db = stage.knex();
      for (const end of ['commit', 'rollback']) {
        const trx = await db.transaction();
        await trx[end]();
        await refuses(trx, 'already been committed or rolled back');
      }
    });

    it('a transaction that was not awaited', async () => {
      const promised = stage.knex().transaction();
      await refuses(promised, 'await');
      await (await promised).rollback();
    });

    it('a query function that throws, saying why', async () => {
      const query = () => Promise.reject(new TypeError('tx.execute is not a function'));
      await refuses({ query }, 'tx.execute is not a function', 'DATABASE_ERROR');
      await refuses({ query: (sql) => Promise.reject(new Error(`Failed: ${sql}`)) }, 'query', 'DATABASE_ERROR');
    });
  });
});
