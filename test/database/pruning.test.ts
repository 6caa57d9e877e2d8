import { expect } from 'chai';
import { createCluster } from '../cluster/cluster.ts';
import { startDatabase } from '../support/database.ts';
import { until } from '../support/until.ts';

describe('pruning a large backlog', () => {
  it('takes small batches on three servers while jobs run, and nobody waits for a lock', async function () {
    this.timeout('10m');
    // A server of its own, so that its counters tell only of this.
    const database = await startDatabase({
      flags: ['--innodb-buffer-pool-size=256M', '--innodb-flush-log-at-trx-commit=2', '--skip-log-bin'],
    });
    // MySQL may be emulated, and thirty times slower.
    const expired = database.flavor === 'mariadb' ? 500_000 : 50_000;
    const cluster = await createCluster(database);
    const digits = `(SELECT 0 ${'UNION ALL SELECT 0 '.repeat(9)})`;
    for (let made = 0; made < expired; made += 10_000) {
      await cluster.query(`
        INSERT INTO tickrow_jobs (task, status, changed_at)
        SELECT 't', 'done', UTC_TIMESTAMP() - INTERVAL 8 DAY FROM ${digits} a, ${digits} b, ${digits} c, ${digits} d`);
    }
    const servers = [];
    for (let n = 0; n < 3; n++) servers.push(await cluster.start((s) => s.handle('t', () => {})));
    const client = cluster.scheduler();

    const oldest = `SELECT 1 FROM tickrow_jobs WHERE status = 'done' AND task = 't' AND lane = 0 AND lane_at < UTC_TIMESTAMP() - INTERVAL 7 DAY ORDER BY lane_at DESC LIMIT 1`;
    // MariaDB shows SKIP LOCKED as waiting, for the instant in which it meets a lock.
    const open = `
      SELECT MAX(trx_rows_modified) AS largest, MAX(trx_state = 'LOCK WAIT' AND trx_query LIKE '%tickrow_jobs%' AND trx_query NOT LIKE '%SKIP LOCKED') AS waiting
      FROM information_schema.innodb_trx`;
    let [ran, largest, waiting] = [0, 0, 0];
    const jobRunsAndAllIsPruned = async () => {
      await cluster.reaches((await client.enqueue('t', null)).id, 'done');
      ran++;
      const [now] = await cluster.query(open);
      [largest, waiting] = [Math.max(largest, now.largest), Math.max(waiting, now.waiting)];
      return (await cluster.query(oldest)).length === 0;
    };
    // InnoDB renews its list of transactions only after 100 ms in which nobody has read it.
    await until(jobRunsAndAllIsPruned, { interval: 110, timeout: 480_000 });

    expect(await cluster.count('1')).to.equal(ran);
    const [deletes] = await cluster.query(`SHOW GLOBAL STATUS LIKE 'Com_delete'`);
    expect(Number(deletes.Value)).to.be.at.least(expired / 1000);
    expect(largest).to.be.at.most(1000);
    expect([waiting, servers.flatMap(({ logs }) => logs)]).to.deep.equal([0, []]);
  });
});
