import { TABLE_OPTIONS } from '../migration.ts';
import { addColumns, type Part, type Table } from './statements.ts';

// Only a plain INSERT's data is checked, since MariaDB refuses JSON that is nested as deeply as `notify` allows.
// A notification's name is its primary key. In any other unique index, a lock on it would cover the gap before it too.
const tables = (table: Table) => ({
  steps: [
    'The steps that jobs have finished, or are waiting at',
    `job_id BIGINT UNSIGNED NOT NULL COMMENT 'The job',
  name VARCHAR(255) NOT NULL COMMENT 'As the handler calls it',
  kind ENUM('step', 'transactionStep', 'sleep', 'waitFor', 'run', 'runMany') NOT NULL,
  status ENUM('retrying', 'waiting', 'done', 'failed') NOT NULL,
  number INT UNSIGNED NOT NULL COMMENT 'From 1, in the order that the handler reached them',
  settled INT UNSIGNED NULL COMMENT 'Internal. From 1, in the order that they ended, which a replay keeps',
  began_after INT UNSIGNED NOT NULL COMMENT 'Internal. The last step that the handler had seen end when this began',
  followed BOOLEAN NOT NULL DEFAULT 0 COMMENT 'Internal. It failed, and the handler then began another step',
  generation INT UNSIGNED NOT NULL COMMENT 'Internal. Part of its idempotency key',
  tries INT UNSIGNED NOT NULL COMMENT 'How often its function has ended',
  value MEDIUMTEXT NULL COMMENT 'JSON',
  error MEDIUMTEXT NULL COMMENT 'JSON: the last error, with its stack and causes',
  notification VARCHAR(255) NULL COMMENT 'The name that a waitFor waits for',
  wake_at DATETIME(3) NULL COMMENT 'UTC. When a sleep ends, a wait times out or a retry is due',
  started_at DATETIME(3) NOT NULL COMMENT 'UTC',
  finished_at DATETIME(3) NULL COMMENT 'UTC',
  PRIMARY KEY (job_id, name)`,
  ],
  notifications: [
    'Named facts that jobs wait for',
    `id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT,
  name VARCHAR(255) NOT NULL COMMENT 'The first of a name stands',
  data MEDIUMTEXT NULL COMMENT 'JSON',
  created_at DATETIME(3) NOT NULL DEFAULT (UTC_TIMESTAMP(3)) COMMENT 'UTC',
  expires_at DATETIME(3) NULL DEFAULT (UTC_TIMESTAMP(3) + INTERVAL 30 DAY) COMMENT 'UTC. When it may be pruned; NULL for never',
  delivered BOOLEAN NOT NULL DEFAULT 0 COMMENT 'Internal. The jobs that waited for it have been woken',
  mark BIGINT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'Internal. Tells the call that made it from a repeat. 0 for a plain INSERT',
  PRIMARY KEY (name),
  KEY id (id),
  KEY expiry (delivered, expires_at),
  CONSTRAINT ${table('data_is_json')} CHECK (mark > 0 OR JSON_VALID(data) = 1)`,
  ],
  subscriptions: [
    'Internal. Which job waits for which notification',
    `notification VARCHAR(255) NOT NULL,
  notified BOOLEAN NOT NULL DEFAULT 0,
  job_id BIGINT UNSIGNED NOT NULL,
  step INT UNSIGNED NOT NULL,
  PRIMARY KEY (job_id, step),
  KEY notification (notification, notified)`,
  ],
  timers: [
    'Internal. When to resume a suspended job, or to clear up after one that has ended',
    `job_id BIGINT UNSIGNED NOT NULL PRIMARY KEY,
  wake_at DATETIME(3) NOT NULL COMMENT 'UTC',
  KEY due (wake_at)`,
  ],
  installation: [
    'Internal. Makes idempotency keys differ from those of other installations',
    `id TINYINT UNSIGNED NOT NULL PRIMARY KEY,
  salt CHAR(32) NOT NULL`,
  ],
});

export const steps: Part = (table) => [
  ...Object.entries(tables(table)).map(
    ([name, [comment, columns]]) =>
      `CREATE TABLE IF NOT EXISTS ${table(name)} (\n  ${columns}\n) ${TABLE_OPTIONS} COMMENT='${comment}'`,
  ),
  `INSERT IGNORE INTO ${table('installation')} VALUES (1, REPLACE(UUID(), '-', ''))`,
  ...addColumns(table('dependencies'), [
    `on_failure ENUM('wait', 'run', 'fail') NOT NULL DEFAULT 'wait' COMMENT 'What the child does if the parent fails'`,
    `step INT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'If not 0, the number of the child''s step that enqueued the parent'`,
  ]),
  ...addColumns(table('tasks'), [
    `on_failure VARCHAR(128) NULL COMMENT 'The task to enqueue when one of its jobs fails'`,
  ]),
  `CREATE OR REPLACE SQL SECURITY INVOKER VIEW ${table('v_steps')} AS
  SELECT s.job_id, j.task, s.number, s.name, s.kind, s.status, s.tries, s.value,
    JSON_UNQUOTE(JSON_EXTRACT(s.error, '$.message')) AS error, s.notification,
    IF(s.finished_at IS NULL, s.wake_at, NULL) AS wake_at, s.started_at, s.finished_at
  FROM ${table('steps')} s JOIN ${table('jobs')} j ON j.id = s.job_id`,
];
