import { expect } from 'chai';
import * as fc from 'fast-check';
import { encodedBytes, literal, raw, sql, type Sql } from '../../src/store/database/sql.ts';
import { openStore } from '../../src/store/store.ts';
import { cleanup, createSchema } from '../support/database.ts';
import { refusal } from './refusal.ts';

describe('a transaction that commits with its statements', () => {
  async function setUp() {
    const schema = await createSchema();
    await schema.query('CREATE TABLE t (id INT PRIMARY KEY)');
    const store = openStore({ database: schema.url, tablePrefix: 'tickrow_', migrate: false });
    cleanup(() => store.renew());
    const commit = (statements: Sql[]) =>
      store.engine.transaction(
        async (tx) => (await Promise.all([Promise.all(statements.map((one) => tx.run(one))), tx.commit()]))[0],
      );
    return { commit, db: store.engine, ids: async () => (await schema.query('SELECT id FROM t')).map(({ id }) => id) };
  }

  it('returns a result for each statement, prepared ones included', async () => {
    const { commit, ids } = await setUp();
    const results = await commit([
      sql`SET @text = 'INSERT INTO t VALUES (1), (2)'`,
      sql`PREPARE s FROM @text`,
      sql`EXECUTE s`,
      sql`SELECT id FROM t`,
    ]);
    expect(results).to.have.length(4);
    expect([results[2]!.affectedRows, results[3]]).to.deep.equal([2, [{ id: 1 }, { id: 2 }]]);
    expect(await ids()).to.deep.equal([1, 2]);
    expect(await commit([])).to.deep.equal([]);
  });

  it('rolls back at the first error', async () => {
    const { commit, ids } = await setUp();
    const insert = sql`INSERT INTO t VALUES (1)`;
    expect((await refusal(commit([insert, insert]))).errno).to.equal(1062);
    expect((await refusal(commit([insert, sql`SELECT ~0 + 1`]))).errno).to.equal(1690);
    await commit([sql`INSERT INTO t VALUES (2)`]);
    expect(await ids()).to.deep.equal([2]);
  });

  it('fills a packet to its limit, and refuses a larger statement without losing the connection', async () => {
    const { db, commit, ids } = await setUp();
    const connectionId = () => db.rows(sql`SELECT CONNECTION_ID() AS id`);
    const before = await connectionId();
    const padded = (id: number, bytes: number) => raw(`INSERT INTO t VALUES (${id}) /*`.padEnd(bytes - 2, '.') + '*/');
    const most = db.maxStatementBytes;
    await commit([padded(1, most), padded(2, 2000)]);
    expect((await refusal(commit([padded(3, 2000), padded(4, most + 1)]))).code).to.equal('TOO_LARGE');
    expect([await ids(), await connectionId()]).to.deep.equal([[1, 2], before]);
  });
});

describe('encodedBytes', () => {
  it('is the size of the literal', async () => {
    const values = fc.oneof(fc.string(), fc.string({ unit: 'binary' }), fc.integer(), fc.constant(null));
    await fc.assert(
      fc.property(values, (value) => encodedBytes(value) === Buffer.byteLength(literal(value))),
      { seed: 1 },
    );
  });
});
