import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { now } from './clock.ts';
import { openSql } from './servers.ts';

/** Milliseconds on a processor, by thread. /proc/PID/stat counts in steps of 10 ms, too coarse for an idle server. */
function threadTimes(pidFile: string): Map<string, number> {
  const read = (path: string) => parseInt(readFileSync(path, 'utf8'));
  const times = new Map<string, number>();
  try {
    const folder = `/proc/${read(pidFile)}/task`;
    for (const thread of readdirSync(folder)) {
      try {
        times.set(thread, read(`${folder}/${thread}/schedstat`) / 1e6);
      } catch {
        // The thread has just ended.
      }
    }
  } catch {
    times.set('a server that is not a process of this Linux machine', NaN);
  }
  return times;
}

/** Starts counting the whole MySQL server's statements and CPU. The result stops the count and gives it. */
export async function watchDatabase(url: string) {
  const sql = await openSql(url);
  const pidFile = String(await sql.value('SELECT @@pid_file'));
  async function read() {
    const [row] = await sql.rows<{ Value: string }>("SHOW GLOBAL STATUS LIKE 'Questions'");
    return { statements: Number(row!.Value), threads: threadTimes(pidFile), at: now() };
  }
  const before = await read();
  return async () => {
    const after = await read().finally(sql[Symbol.asyncDispose]);
    const cpu = [...after.threads].reduce((sum, [thread, time]) => sum + time - (before.threads.get(thread) ?? 0), 0);
    return { statements: after.statements - before.statements - 1, cpu, elapsed: after.at - before.at };
  };
}

/** Waits a little for InnoDB to clear up after earlier work, which is not the cost of being idle. */
export async function settle(url: string): Promise<void> {
  await using sql = await openSql(url);
  const unpurged = () =>
    sql.value("SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rseg_history_len'");
  const deadline = now() + 1500;
  do await sleep(150);
  while (Number(await unpurged()) > 50 && now() < deadline);
}

/** Statements a second, and the database's CPU in percent of one core, over the next `ms`. */
export async function idleCost(url: string, ms: number) {
  const stop = await watchDatabase(url);
  await sleep(ms);
  const { statements, cpu, elapsed } = await stop();
  return { idleStatements: (statements / elapsed) * 1000, idleCpu: (cpu / elapsed) * 100 };
}
