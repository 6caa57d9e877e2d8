import { statSync } from 'node:fs';
import { expect } from 'chai';
import { createConnection } from 'mysql2/promise';
import { startDatabases } from '../../chaos/driver/databases.ts';
import { createScheduler } from '../../src/index.ts';
import { cleanup } from '../support/cleanup.ts';
import { until } from '../support/until.ts';

describe('the databases of a chaos run', () => {
  const moments = {
    'is writing a transaction to its binary log': ['primary', "CONCAT(@@log_bin_basename, '.000001')"],
    'is sending a transaction to the replica': ['replica', "CONCAT(@@relay_log_basename, '.000002')"],
  };

  for (const [moment, [side, logPath]] of Object.entries(moments)) {
    it(`fail over with every commit after the primary crashes while it ${moment}`, async function () {
      const databases = await startDatabases(cleanup, { withClock: false, createScheduler });
      if (databases.primary().flavor !== 'mariadb') this.skip(); // MySQL recovers from both by itself.
      await databases.rows('CREATE TABLE large (id SERIAL, filler TEXT)');
      await databases.probe();
      const connection = await createConnection(databases[side]().url);
      const [[{ log }]] = await connection.query(`SELECT ${logPath} AS log`).finally(() => connection.end());
      const sizeBefore = statSync(log).size;

      await databases.crash(() => {
        databases.rows("INSERT INTO large (filler) SELECT REPEAT('x', 2000) FROM seq_1_to_15000").catch(() => {});
        return until(() => statSync(log).size > sizeBefore + 1_000_000, { interval: 0 });
      });
      await databases.probe();
      const counts = () =>
        databases.rows('SELECT COUNT(*) AS large, (SELECT COUNT(*) FROM probes) AS probes FROM large');
      const [onPrimary] = await counts();
      await databases.failOver(() => {});

      expect(await counts()).to.deep.equal([{ large: onPrimary.large, probes: 2 }]);
    });
  }
});
