// Stands in for a Java service: it sends what ShedLock 7 sends, in the same order.
import { randomUUID } from 'node:crypto';
import mysql from 'mysql2/promise';
import { cleanup } from '../support/cleanup.ts';

export const shedlockDdl = (table = 'shedlock', charset = 'utf8mb4 COLLATE utf8mb4_general_ci', width = 64) => `
  CREATE TABLE ${table} (
    name VARCHAR(${width}) NOT NULL PRIMARY KEY, lock_until TIMESTAMP(3) NOT NULL,
    locked_at TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3), locked_by VARCHAR(255) NOT NULL
  ) CHARACTER SET ${charset}`;

/** Without `usingDbTime`, the driver writes the JVM's time in the connection's zone, which is what NOW(3) gives. */
export async function javaOnMysql(url, { timezone = '', usingDbTime = true } = {}) {
  const connection = await mysql.createConnection(url);
  cleanup(() => connection.end());
  if (timezone) await connection.query('SET time_zone = ?', [timezone]);
  const now = usingDbTime ? 'UTC_TIMESTAMP(3)' : 'NOW(3)';
  const plus = (time, ms) => `TIMESTAMPADD(MICROSECOND, ${ms * 1000}, ${time})`;
  const changed = async (sql, name) => ((await connection.query(sql, [name]))[0] as any).affectedRows > 0;
  const known = new Set();
  return {
    async lock(name, atMost = 600_000) {
      const insert = `INSERT IGNORE INTO shedlock (name, lock_until, locked_at, locked_by)
        VALUES (?, ${plus(now, atMost)}, ${now}, 'java-host')`;
      const isNew = !known.has(name);
      known.add(name);
      if (isNew && (await changed(insert, name))) return true;
      const update = `UPDATE shedlock SET lock_until = ${plus(now, atMost)}, locked_at = ${now}, locked_by = 'java-host'
        WHERE name = ? AND lock_until <= ${now}`;
      return changed(update, name);
    },
    extend: (name) =>
      changed(
        `UPDATE shedlock SET lock_until = ${plus(now, 600_000)}
        WHERE name = ? AND locked_by = 'java-host' AND lock_until > ${now}`,
        name,
      ),
    unlock(name, atLeast = 0) {
      const least = plus('locked_at', atLeast);
      const update = `UPDATE shedlock SET lock_until = IF(${least} > ${now}, ${least}, ${now})
        WHERE name = ? AND locked_by = 'java-host'`;
      return changed(update, name);
    },
  };
}

/** With `safeUpdate`, under which Java checks the value before it changes a key. */
export function javaOnRedis(ioredis, start = 'job-lock:default:') {
  const values = new Map();
  const ifMine = (name, command, ...args) => {
    const script = `return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3)) or 0`;
    return ioredis.eval(script, 1, start + name, values.get(name), command, ...args).then(Boolean);
  };
  return {
    async lock(name, atMost = 600_000) {
      const value = `ADDED:${new Date().toISOString()}@java-host:${randomUUID()}`;
      if (!(await ioredis.set(start + name, value, 'PX', atMost, 'NX'))) return false;
      values.set(name, value);
      return true;
    },
    extend: (name) => ifMine(name, 'PEXPIRE', 600_000),
    unlock: (name, atLeast = 0) => (atLeast ? ifMine(name, 'PEXPIRE', atLeast) : ifMine(name, 'DEL')),
  };
}
