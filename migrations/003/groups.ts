import { TABLE_OPTIONS } from '../migration.ts';
import { addColumns, addIndex, type Part, type Table } from './statements.ts';

const TABLES = {
  groups: [
    'What has been set for a group of a task, and its recent starts',
    `task VARCHAR(128) NOT NULL,
  name VARCHAR(255) NOT NULL COMMENT 'Empty for the jobs that have no group',
  paused BOOLEAN NOT NULL DEFAULT 0 COMMENT 'While set, no server starts its jobs',
  weight SMALLINT UNSIGNED NULL COMMENT 'Its share of the turns; NULL for 1',
  concurrency INT UNSIGNED NULL COMMENT 'Overrides perGroup.concurrency',
  rate_max INT UNSIGNED NULL COMMENT 'With rate_per_ms, overrides perGroup.rateLimit',
  rate_per_ms BIGINT UNSIGNED NULL,
  starts TEXT NULL COMMENT 'Internal. Recent starts, for rateLimit',
  starts_expire_at DATETIME(3) NULL COMMENT 'Internal. When the last of them stops counting',
  PRIMARY KEY (task, name),
  KEY expiry (starts_expire_at)`,
  ],
  // Rows are only inserted, so that storing a snooze never waits for a lock.
  holds: [
    'Snoozes that hold back a whole group or task',
    `task VARCHAR(128) NOT NULL,
  scope ENUM('task', 'group') NOT NULL,
  name VARCHAR(255) NOT NULL COMMENT 'The group. Empty for a task, and for the jobs that have no group',
  held_until DATETIME(3) NOT NULL COMMENT 'UTC',
  job_id BIGINT UNSIGNED NOT NULL COMMENT 'The job that snoozed',
  PRIMARY KEY (task, name, scope, held_until, job_id),
  KEY expiry (held_until)`,
  ],
};

const DUE = `status = 'pending' AND lane < 2000`;
const OPEN = `status IN ('pending', 'running', 'waiting', 'failed')`;

// For a job with no group and no key these are always NULL, so its two index entries are appended once and never move.
// MariaDB adds no column instantly to a table that has these indexes, so this part of the migration comes last.
const generated: [string, ...string[]] = [
  `due_group VARCHAR(255) GENERATED ALWAYS AS (IF(\`group\` IS NOT NULL AND ${DUE}, \`group\`, NULL)) VIRTUAL COMMENT 'Internal. Its group, while it can start'`,
  `due_lane SMALLINT GENERATED ALWAYS AS (IF(\`group\` IS NULL, NULL, IF(${DUE}, lane, 0))) VIRTUAL COMMENT 'Internal. Its lane there'`,
  `due_at DATETIME(3) GENERATED ALWAYS AS (IF(\`group\` IS NOT NULL AND ${DUE}, lane_at, NULL)) VIRTUAL COMMENT 'Internal. Its time there'`,
  `open_key VARCHAR(255) GENERATED ALWAYS AS (IF(concurrency_key IS NOT NULL AND ${OPEN}, concurrency_key, NULL)) VIRTUAL COMMENT 'Internal. Its key, while it is unfinished or failed'`,
  `key_rank TINYINT GENERATED ALWAYS AS (IF(concurrency_key IS NOT NULL AND ${OPEN}, IF(status = 'failed', 2, NOT (started OR status = 'running')), NULL)) VIRTUAL
    COMMENT 'Internal. 0 once started, 1 before, 2 if failed'`,
];

const views = (table: Table) => ({
  v_jobs: `
  SELECT j.id, j.task, j.status, j.payload, j.result, j.error, j.progress, j.priority, j.attempt, j.failures,
    j.crashes, j.created_at, j.run_at, IF(j.server_id = 0, NULL, j.claimed_at) AS started_at,
    IF(j.status IN ('done', 'failed', 'cancelled', 'skipped'), j.changed_at, NULL) AS finished_at,
    s.name AS server, j.unique_key, j.concurrency_key, j.schedule, j.period, j.cancel_requested,
    IF(LENGTH(j.\`group\`), j.\`group\`, NULL) AS \`group\`
  FROM ${table('jobs')} j LEFT JOIN ${table('servers')} s ON s.id = j.server_id`,

  v_groups: `
  SELECT task, name AS \`group\`, CAST(SUM(due) AS UNSIGNED) AS backlog, CAST(SUM(running) AS UNSIGNED) AS running,
    TIMESTAMPDIFF(SECOND, MIN(due_at), UTC_TIMESTAMP(3)) AS lag_seconds, MAX(paused) AS paused, MAX(held_until) AS held_until,
    COALESCE(MAX(weight), 1) AS weight, MAX(concurrency) AS concurrency, MAX(rate_max) AS rate_max, MAX(rate_per_ms) AS rate_per_ms
  FROM (
    SELECT task, IF(LENGTH(\`group\`), \`group\`, NULL) AS name, status = 'pending' AND run_at <= UTC_TIMESTAMP(3) AS due,
      status = 'running' AS running, IF(status = 'pending' AND run_at <= UTC_TIMESTAMP(3), run_at, NULL) AS due_at, 0 AS paused,
      NULL AS held_until, NULL AS weight, NULL AS concurrency, NULL AS rate_max, NULL AS rate_per_ms
    FROM ${table('jobs')} WHERE status IN ('pending', 'running')
    UNION ALL SELECT task, IF(LENGTH(name), name, NULL), 0, 0, NULL, paused, NULL, weight, concurrency, rate_max, rate_per_ms
    FROM ${table('groups')} WHERE paused OR COALESCE(weight, concurrency, rate_max) IS NOT NULL
    UNION ALL SELECT task, IF(LENGTH(name), name, NULL), 0, 0, NULL, 0, held_until, NULL, NULL, NULL, NULL
    FROM ${table('holds')} WHERE scope = 'group' AND held_until > UTC_TIMESTAMP(3)
  ) AS parts GROUP BY task, name`,

  v_blocked_keys: `
  SELECT j.task, j.concurrency_key, j.id AS job_id, j.error, j.changed_at AS failed_at
  FROM ${table('tasks')} t STRAIGHT_JOIN ${table('jobs')} j ON j.status = 'failed' AND j.task = t.name
  WHERE t.failure_blocks_key AND j.concurrency_key IS NOT NULL AND j.schedule IS NULL`,
});

export const groups: Part = (table) => [
  ...Object.entries(TABLES).map(
    ([name, [comment, columns]]) =>
      `CREATE TABLE IF NOT EXISTS ${table(name)} (\n  ${columns}\n) ${TABLE_OPTIONS} COMMENT='${comment}'`,
  ),
  ...addColumns(table('tasks'), [
    `failure_blocks_key BOOLEAN NOT NULL DEFAULT 0 COMMENT 'It is ordered, and a job that fails blocks its key'`,
  ]),
  ...addColumns(table('jobs'), [
    `started BOOLEAN NOT NULL DEFAULT 0 COMMENT 'Internal. It has been claimed since it was enqueued or retried'`,
    `\`group\` VARCHAR(255) NULL COMMENT 'The groups of a task take turns. NULL or empty for none'`,
  ]),
  ...addColumns(table('jobs'), generated),
  ...addIndex(table('jobs'), 'group_line', 'task, due_group, due_lane, due_at'),
  ...addIndex(table('jobs'), 'key_line', 'task, open_key, key_rank'),
  ...Object.entries(views(table)).map(
    ([name, select]) => `CREATE OR REPLACE SQL SECURITY INVOKER VIEW ${table(name)} AS${select}`,
  ),
];
