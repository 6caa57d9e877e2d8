import { expect } from 'chai';
import mysql from 'mysql2/promise';
import { cleanup, createSchema, startDatabase } from '../support/database.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

// In MariaDB's default lock mode, such a statement holds the table's AUTO-INC lock from its first row to its end.
describe('a long INSERT … SELECT into the jobs table', () => {
  it('delays other enqueues, children and periods, and fails none', async () => {
    const schema = await createSchema(await startDatabase({ flags: ['--innodb-autoinc-lock-mode=1'] }));
    const [server, client] = [newScheduler(schema), newScheduler(schema)];
    const [entered, release] = [Promise.withResolvers(), Promise.withResolvers()];
    server.handle('mail', () => 'sent');
    server.handle('parent', async (_, job) => {
      entered.resolve();
      await release.promise;
      return job.run('child', 'mail');
    });
    server.cron('tick', '* * * * * *', () => {}, { missed: 'all' });
    await server.start();
    const parent = await client.enqueue('parent');
    await entered.promise;

    const [backfill, brake] = await Promise.all([1, 2].map(() => mysql.createConnection(schema.options)));
    cleanup(() => [backfill, brake].forEach((connection) => connection.destroy()));
    await brake.query('CREATE TABLE users (id INT PRIMARY KEY) SELECT 1 AS id UNION SELECT 2');
    await brake.beginTransaction();
    await brake.query('DELETE FROM users WHERE id = 2');
    const waits = async () => Number((await schema.query("SHOW STATUS LIKE 'Innodb_row_lock_current_waits'"))[0].Value);
    const filled = backfill.query("INSERT INTO tickrow_jobs (task, payload) SELECT 'mail', id FROM users");
    await until(waits);

    release.resolve();
    const calls = [server, client].flatMap((scheduler, n) => [
      scheduler.enqueue('mail'),
      scheduler.enqueue('mail', null, { uniqueKey: n }),
      scheduler.enqueueMany('mail', [{ payload: 1 }, { payload: 2 }]),
    ]);
    const enqueued = Promise.all(calls);
    // Tickrow's own statements give up on a lock after a second. This one outlasts two such waits.
    const probe = await mysql.createConnection(schema.options);
    cleanup(() => probe.destroy());
    await probe.query('SET innodb_lock_wait_timeout = 3');
    const { errno } = await probe.query("INSERT INTO tickrow_jobs (task) VALUES ('mail')").catch((error) => error);
    expect(errno).to.be.oneOf([1205, 1467]);
    await brake.rollback();
    await filled;

    for (const { id } of [parent, ...(await enqueued).flat()]) expect(await client.jobs.wait(id)).to.equal('sent');
    await until(async () => (await client.jobs.list({ task: 'tick', status: 'done' })).items.length > 2);
    expect(
      await schema.query('SELECT task, error FROM tickrow_jobs WHERE attempt > 1 OR error IS NOT NULL'),
    ).to.deep.equal([]);
  });
});
