import { DEFAULT_PREFIX, type MigrationTarget } from './migration.ts';

// For people at a MySQL prompt; Tickrow itself reads the tables. A view shows NULL where a table keeps a fixed-width
// stand-in, and leaves out what is internal. None returns a string literal of its own, since that would
// carry the collation of whoever made the view.

type Table = (name: string) => string;

const TIMES = `IF(j.server_id = 0, NULL, j.claimed_at) AS started_at,
    IF(j.status IN ('done', 'failed', 'cancelled', 'skipped'), j.changed_at, NULL) AS finished_at`;

const ofRule = (option: string) => `JSON_UNQUOTE(JSON_EXTRACT(rule, '$.${option}'))`;

const VIEWS: Record<string, (table: Table) => string> = {
  v_jobs: (table) => `
  SELECT j.id, j.task, j.status, j.payload, j.result, j.error, j.progress, j.priority, j.attempt, j.failures,
    j.crashes, j.created_at, j.run_at,
    ${TIMES},
    s.name AS server, j.unique_key, j.concurrency_key, j.schedule, j.period, j.cancel_requested
  FROM ${table('jobs')} j LEFT JOIN ${table('servers')} s ON s.id = j.server_id`,

  v_periods: (table) => `
  SELECT k.scope AS schedule, j.period, COALESCE(j.last_period, j.period) AS last_period,
    CAST(COALESCE(j.periods, 1) AS UNSIGNED) AS periods, k.name LIKE '% manual%' AS by_hand,
    j.id AS job_id, j.status, j.error, j.attempt,
    ${TIMES}
  FROM ${table('keys')} k JOIN ${table('jobs')} j ON j.id = k.job_id
  WHERE k.kind = 'period'`,

  v_schedules: (table) => `
  SELECT name, task, source, ${ofRule('cron')} AS cron,
    CAST(${ofRule('every')} AS UNSIGNED) AS every_ms,
    ${ofRule('timezone')} AS timezone,
    paused, next_at, last_period, last_success_at, last_failure_at,
    last_failure_at IS NOT NULL AND (last_success_at >= last_failure_at) IS NOT TRUE AS failing
  FROM ${table('schedules')}`,

  v_servers: (table) => `
  SELECT id, name, host, pid, tags, state, running, concurrency, memory_bytes, cpu_percent, started_at, heartbeat_at,
    TIMESTAMPDIFF(SECOND, heartbeat_at, UTC_TIMESTAMP(3)) AS silent_seconds,
    IS_USED_LOCK(lock_name) IS NOT NULL AS connected
  FROM ${table('servers')} WHERE ended_at IS NULL`,
};

export async function up(knex: MigrationTarget): Promise<void> {
  const table: Table = (name) => `\`${knex.userParams.tablePrefix ?? DEFAULT_PREFIX}${name}\``;
  for (const [name, select] of Object.entries(VIEWS)) {
    await knex.raw(`CREATE OR REPLACE SQL SECURITY INVOKER VIEW ${table(name)} AS${select(table)}`);
  }
}

export { down } from './001_tables.ts';
