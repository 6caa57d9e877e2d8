// Counts the index entries and rows that each call reads, which is the same on any machine.
import { expect } from 'chai';
import mysql from 'mysql2/promise';
import { listJobs } from '../../src/admin/jobs/list.ts';
import { takeCensus } from '../../src/store/admin/census.ts';
import { sql } from '../../src/store/database/sql.ts';
import { openStore, type Store } from '../../src/store/store.ts';
import { cleanup, createSchema } from '../support/database.ts';

const JOBS = 120_000;
const DIGITS = `(${Array.from({ length: 10 }, (_, digit) => `SELECT ${digit} AS d`).join(' UNION ALL ')})`;
const DAY = '2020-01-01T00:00:00Z';

describe('the cost of looking at a large table', () => {
  let store: Store;
  let schema;

  before(async function () {
    this.timeout('10m'); // Filling the table takes minutes on a busy, emulated MySQL.
    schema = await createSchema();
    store = openStore({ database: schema.url, tablePrefix: 'tickrow_', migrate: true });
    cleanup(() => store.renew());
    await store.migrate();
    // Most are of one task. A hundred share each second, and half of the pending ones are not due.
    await schema.query(`
      INSERT INTO tickrow_jobs (task, status, priority, changed_at, run_at)
      SELECT IF(n % 11 = 0, CONCAT('rare-', n % 7), 'común'), IF(n % 5 = 0, 'pending', IF(n % 97 = 0, 'failed', 'done')),
        n % 3, at, IF(n % 2 = 0, at, at + INTERVAL 100 YEAR)
      FROM (
        SELECT n, TIMESTAMP '2020-01-01 00:00:00' + INTERVAL n DIV 100 SECOND AS at
        FROM (
          SELECT a.d + 10 * b.d + 100 * c.d + 1000 * d.d + 10000 * e.d + 100000 * f.d AS n
          FROM ${[...'abcde'].map((alias) => `${DIGITS} ${alias}`)}, (SELECT 0 AS d UNION ALL SELECT 1) f
        ) numbers WHERE n < ${JOBS}
      ) times ORDER BY n`);
    await schema.query('ANALYZE TABLE tickrow_jobs');
  });

  const measure = <T>(work: (db) => Promise<T>) =>
    store.client.transaction(async (tx) => {
      async function reads() {
        const rows = await tx.rows<{ Value: string }>(sql`SHOW SESSION STATUS WHERE Variable_name IN
          ('Handler_read_key', 'Handler_read_next', 'Handler_read_prev', 'Handler_read_rnd_next', 'Handler_icp_attempts')`);
        return rows.reduce((total, { Value }) => total + Number(Value), 0);
      }
      const before = await reads();
      const value = await work(tx);
      return { value, reads: (await reads()) - before };
    });

  const middle = { from: '2020-01-01T00:08:00Z', to: '2020-01-01T00:12:00Z' };
  for (const filter of [
    {},
    { status: 'done' },
    { status: 'failed' },
    { status: 'pending' },
    { status: ['done', 'failed'], ...middle },
    { task: 'común' },
    { task: 'rare-3', status: 'done' },
    { task: 'común', status: 'done', ...middle },
    { status: 'pending', ...middle },
    { task: 'común', status: 'pending', from: '2120-01-01T00:15:00Z' },
    { from: DAY },
  ] as object[]) {
    it(`pages through ${JSON.stringify(filter)} by the index`, async () => {
      let cursor;
      for (const limit of [50, 50, 700, 50]) {
        const { value, reads } = await measure((db) => listJobs(db, { ...filter, limit, cursor }));
        expect(value.items).to.have.length(limit);
        expect(reads).to.be.below(500 + limit * 12);
        cursor = value.next;
      }
    });
  }

  it('pages through a group’s due jobs by the index, behind any backlog', async () => {
    await schema.query(`
      UPDATE tickrow_jobs SET \`group\` = 'acme' WHERE status = 'pending' AND task = 'común' AND lane = 0
      ORDER BY lane_at DESC LIMIT 2000`);
    let cursor;
    for (const limit of [50, 700, 50]) {
      const { value, reads } = await measure((db) => listJobs(db, { task: 'común', group: 'acme', limit, cursor }));
      expect(value.items).to.have.length(limit);
      expect(reads).to.be.below(500 + limit * 12);
      cursor = value.next;
    }
  });

  it('counts the small segments exactly, and the largest within a tenth', async () => {
    const { value, reads } = await measure(takeCensus);
    expect(reads).to.be.below(JOBS);
    const truth = await schema.query(`
      SELECT task, status, status = 'pending' AND run_at <= UTC_TIMESTAMP(3) AS due, COUNT(*) AS count
      FROM tickrow_jobs GROUP BY task, status, due`);
    expect(value.segments).to.have.length(truth.length);
    for (const { task, status, due, count } of truth) {
      const segment = value.segments.find((one) => one.task === task && one.status === status && one.due === !!due)!;
      if (count < JOBS / 2) expect(segment).to.include({ value: count, exact: true });
      else expect([segment.exact, Math.abs(segment.value / count - 1) < 0.1]).to.eql([false, true]);
    }
  });

  it('counts within a tenth where two segments each fill about half of the table, all with one time', async () => {
    const other = openStore({ database: schema.url, tablePrefix: 'other_', migrate: true });
    cleanup(() => other.renew());
    await other.migrate();
    const sizes = { done: 65_000, failed: 32_000 };
    for (const [status, size] of Object.entries(sizes)) {
      await schema.query("INSERT INTO other_jobs (task, status) SELECT 'mail', ? FROM tickrow_jobs LIMIT ?", [
        status,
        size,
      ]);
    }
    const { segments } = await takeCensus(other.client);
    expect(segments).to.have.length(2);
    for (const { status, value } of segments) expect(value / sizes[status], status).to.be.closeTo(1, 0.1);
  }).timeout('10m');

  it('does not take index entries that no reader can see for unfinished jobs', async function () {
    const [{ version }] = await schema.query('SELECT VERSION() AS version');
    if (!/mariadb/i.test(version)) this.skip(); // It rewrites most of the table, which is slow on an emulated MySQL.
    await schema.query("INSERT INTO tickrow_jobs (task, status) VALUES ('común', 'waiting')");
    const writer = await mysql.createConnection(schema.url);
    cleanup(() => writer.end());
    await writer.beginTransaction();
    await writer.query("UPDATE tickrow_jobs SET status = 'waiting' WHERE status = 'done'");
    const { segments } = await takeCensus(store.client);
    expect(segments.find(({ status }) => status === 'waiting')).to.include({ task: 'común', value: 1, exact: true });
  });
});
