// A large installation for the admin section: a week of jobs of 50 tasks, and schedules with 20 periods each.
import { payloadOf } from '../systems/queue.ts';
import { addFinishedJobs, addIdleSchedules } from './ballast.ts';
import { copyRow } from './copy-row.ts';
import { openScheduler } from './scheduler.ts';
import { openSql } from './servers.ts';

const PERIODS = 20;
const SPAN_SECONDS = 6 * 86_400;

// Half of all jobs are of one task. Of every hundred, 2 failed, 2 are due, 8 are delayed, and the rest are done.
const TASK = "CONCAT('task-', IF(numbers.n % 2, 0, numbers.n DIV 2 % 50))";
const SHARE = '(numbers.n DIV 100 % 100)';

/** Gives the id of a due job, whose uniqueKey is order-7. */
export async function addInstallation(url: string, jobs: number, schedules: number) {
  await addFinishedJobs(url, 1, 'task-0');
  await addIdleSchedules(url, schedules);
  const copy = (count: number, vary: Record<string, string>) =>
    copyRow(url, { table: 'tickrow_jobs', where: 'id = 1', count, vary });

  const plain = jobs - schedules * PERIODS;
  const time = `UTC_TIMESTAMP(3) - INTERVAL (${plain} - numbers.n) * ${SPAN_SECONDS} DIV ${plain} + 3600 SECOND`;
  await copy(plain, {
    task: TASK,
    status: `CASE WHEN ${SHARE} < 2 THEN 'failed' WHEN ${SHARE} < 12 THEN 'pending' ELSE 'done' END`,
    error: `IF(${SHARE} < 2, CONCAT('connect ', IF(numbers.n % 7, 'ECONNREFUSED', 'ETIMEDOUT'), ' for order ', numbers.n), NULL)`,
    priority: 'numbers.n % 3',
    changed_at: time,
    run_at: `${time} + INTERVAL IF(${SHARE} BETWEEN 4 AND 11, 30, 0) DAY`,
  });

  const period = `UTC_DATE() - INTERVAL ${PERIODS} - numbers.n DIV ${schedules} HOUR`;
  await copy(schedules * PERIODS, {
    task: "'tick'",
    schedule: `CONCAT('idle-', numbers.n % ${schedules})`,
    status: "IF(numbers.n % 97, 'done', 'failed')",
    ...{ period, run_at: period, changed_at: period },
  });

  await using sql = await openSql(url);
  await sql.rows(`
    INSERT INTO tickrow_keys (kind, scope, name, job_id)
    SELECT 'period', schedule, DATE_FORMAT(period, '%Y-%m-%dT%H:%i:%s.000Z'), id FROM tickrow_jobs
    WHERE id > ${plain} AND schedule IS NOT NULL`);
  await sql.rows("UPDATE tickrow_schedules SET last_failure_at = UTC_TIMESTAMP() WHERE name LIKE '%999'");
  await sql.rows('DELETE FROM tickrow_stats');
  await sql.rows('INSERT INTO tickrow_stats (bucket, done, failed, retried, reaped) VALUES ?', [
    Array.from({ length: 8640 }, (_, n) => [
      new Date((Math.floor(Date.now() / 10_000) - n) * 10_000).toISOString().slice(0, 19),
      90,
      2,
      5,
      0,
    ]),
  ]);
  await sql.rows('ANALYZE TABLE tickrow_jobs, tickrow_keys, tickrow_schedules');

  await using opened = await openScheduler(url);
  const due = await opened.scheduler.enqueue('task-1', payloadOf(-1), { uniqueKey: 'order-7' });
  return due.id;
}
