import { expect } from 'chai';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/mysql2';
import { CompiledQuery, Kysely, MysqlDialect } from 'kysely';
import { createPool } from 'mysql2';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { cleanup } from '../support/database.ts';
import { checkOrm } from './host-checks.ts';
import { expectRefusal, useStage } from './stage.ts';

// The recipes of docs/transactions.md. Prisma's is in test/package, since its tools are too large to install for all.
describe('enqueueing in an ORM’s transaction', () => {
  const stage = useStage();

  function newPool() {
    const pool = createPool(stage.schema.options);
    cleanup(() => pool.promise().end());
    return pool;
  }
  function newSequelize() {
    const sequelize = new Sequelize(stage.schema.url, { logging: false });
    cleanup(() => sequelize.close());
    return sequelize;
  }
  async function newDataSource() {
    const dataSource = await new DataSource({ type: 'mysql', url: stage.schema.url }).initialize();
    cleanup(() => dataSource.destroy());
    return dataSource;
  }

  const recipes = {
    Sequelize() {
      const sequelize = newSequelize();
      return (work) => sequelize.transaction((t) => work({ query: (sql) => sequelize.query(sql, { transaction: t }) }));
    },
    async TypeORM() {
      const dataSource = await newDataSource();
      return (work) => dataSource.transaction((manager) => work(manager));
    },
    async 'TypeORM’s query runner'() {
      const dataSource = await newDataSource();
      return (work) => dataSource.transaction((manager) => work(manager.queryRunner));
    },
    Drizzle() {
      const db = drizzle({ client: newPool() });
      return (work) => db.transaction((tx) => work({ query: (text) => tx.execute(drizzleSql.raw(text)) }));
    },
    Kysely() {
      const db = new Kysely({ dialect: new MysqlDialect({ pool: newPool() }) });
      return (work) =>
        db.transaction().execute((trx) => work({ query: (sql) => trx.executeQuery(CompiledQuery.raw(sql)) }));
    },
  };
  for (const [name, open] of Object.entries(recipes)) describe(name, () => checkOrm(stage, open));

  it('refuses the ORM itself, and a transaction that needs its recipe', async () => {
    const [producer, sequelize, dataSource] = [stage.scheduler(), newSequelize(), await newDataSource()];
    const refuses = (transaction, text) =>
      expectRefusal(producer.enqueue('t', 1, { transaction }), 'INVALID_ARGUMENT', text);
    for (const pool of [sequelize, dataSource, dataSource.manager]) await refuses(pool, 'a pool');
    await sequelize.transaction((t) => refuses(t, '{ query(sql, values) }'));
    await drizzle({ client: newPool() }).transaction((tx) => refuses(tx, '{ query(sql, values) }'));
    expect(await stage.count()).to.equal(0);
  });

  it('refuses a recipe that does not hand the rows back', async () => {
    const connection = await stage.connect();
    await connection.beginTransaction();
    for (const query of [
      async (sql) => void (await connection.query(sql)),
      (sql) => connection.query({ sql, rowsAsArray: true }),
    ])
      await expectRefusal(stage.scheduler().enqueue('t', 1, { transaction: { query } }), 'INVALID_ARGUMENT', 'rows');
  });
});
