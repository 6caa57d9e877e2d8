import { DEFAULT_PREFIX, TABLE_OPTIONS, type MigrationTarget } from './migration.ts';

const NOW = 'DATETIME(3) NOT NULL DEFAULT (UTC_TIMESTAMP(3))';

// Every column that a claim or a success writes has a fixed width, because a row that grows splits pages.
// 'pending' comes last in the index, so a scan that runs out of work meets no entries left by finished jobs.
// MySQL also computes lane_at before it has filled in the defaults, when a zero date would fail the insert.
// src/model/lane.ts explains the lanes.
const jobs = `
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  task VARCHAR(128) NOT NULL COMMENT 'Which handler runs it',
  status ENUM('running', 'waiting', 'done', 'failed', 'cancelled', 'skipped', 'pending') NOT NULL DEFAULT 'pending'
    COMMENT 'A waiting job depends on others. A skipped row stands for periods that did not run',
  payload MEDIUMTEXT NULL COMMENT 'JSON',
  result MEDIUMTEXT NULL COMMENT 'JSON: what the handler returned',
  error TEXT NULL COMMENT 'Why the last attempt failed, or why the job was cancelled or skipped',
  progress TEXT NULL COMMENT 'JSON: what the handler last reported',
  priority SMALLINT NOT NULL DEFAULT 0 COMMENT 'From -1000 to 1000; higher runs first within the task',
  run_at ${NOW} COMMENT 'UTC. It does not start before this',
  created_at ${NOW} COMMENT 'UTC',
  changed_at ${NOW} COMMENT 'UTC. When it got its status; for a finished job, when it finished',
  claimed_at DATETIME(3) NOT NULL DEFAULT '1970-01-01' COMMENT 'UTC. The last start, if server_id is not 0',
  server_id BIGINT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'The server that claimed it last, or 0',
  claim BIGINT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'Internal. With server_id, fences every write after a claim',
  attempt INT NOT NULL DEFAULT 0 COMMENT 'Starts that were not handed back or snoozed',
  failures INT NOT NULL DEFAULT 0 COMMENT 'Attempts that count against maxAttempts',
  crashes INT NOT NULL DEFAULT 0 COMMENT 'Attempts whose server died or froze',
  unique_key VARCHAR(255) NULL COMMENT 'The uniqueKey given to enqueue',
  concurrency_key VARCHAR(255) NULL COMMENT 'Jobs of a task that share this take turns',
  schedule VARCHAR(128) NULL COMMENT 'The schedule that made it',
  period DATETIME(3) NULL COMMENT 'UTC. The due instant; for a skipped row, the first',
  last_period DATETIME(3) NULL COMMENT 'UTC. For a skipped row, the last period that it stands for',
  periods BIGINT UNSIGNED NULL COMMENT 'For a skipped row, how many periods it stands for',
  cancel_requested BOOLEAN NOT NULL DEFAULT 0 COMMENT 'Asks the server that is running it to stop',
  held BOOLEAN NOT NULL DEFAULT 0 COMMENT 'Internal. Set aside until its concurrency_key is free',
  unopposed BOOLEAN NOT NULL DEFAULT 0 COMMENT 'Internal. Its key was free when it was made',
  children INT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'Internal. How many jobs were made to depend on it',
  has_records BOOLEAN NOT NULL DEFAULT 0 COMMENT 'Internal. Other tables hold rows for it',
  history_rows SMALLINT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'Internal. Its rows in the history table',
  lane INT GENERATED ALWAYS AS (CASE
    WHEN status <> 'pending' THEN 0
    WHEN held AND concurrency_key IS NOT NULL THEN 10000 + CRC32(concurrency_key) % 2000000000
    WHEN run_at > changed_at THEN 2000
    WHEN schedule IS NOT NULL THEN -2000
    ELSE -LEAST(GREATEST(priority, -1000), 1000) END) STORED COMMENT 'Internal. Its place in the queue',
  lane_at DATETIME(3) GENERATED ALWAYS AS (GREATEST(IF(status = 'pending', run_at, changed_at), TIMESTAMP '1000-01-01 00:00:00')) STORED
    COMMENT 'UTC. run_at while pending, else changed_at. Sort by this to use the index',
  KEY queue (status, task, lane, lane_at)`;

const history = `
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  job_id BIGINT UNSIGNED NOT NULL COMMENT 'The job',
  kind ENUM('failed', 'crashed', 'snoozed', 'handed_back', 'cancelled', 'done', 'log') NOT NULL
    COMMENT 'How an attempt ended, or a log line. A success is here only once the job has been retried',
  attempt INT NOT NULL COMMENT 'From 1',
  server VARCHAR(128) NULL COMMENT 'The name of the server that ran it',
  started_at DATETIME(3) NULL COMMENT 'UTC. When the attempt began',
  recorded_at DATETIME(3) NOT NULL COMMENT 'UTC. When the attempt ended, or the line was logged',
  level VARCHAR(5) NULL COMMENT 'Of a log line: debug, info, warn or error',
  message TEXT NULL COMMENT 'The error message or the log line',
  detail MEDIUMTEXT NULL COMMENT 'JSON: the error with its stack and causes, or the fields of the log line',
  KEY job (job_id)`;

// Apart from the jobs, because a unique index there would slow every insert, with or without a key.
const jobKeys = `
  kind ENUM('unique', 'period') NOT NULL COMMENT 'A uniqueKey, or a period of a schedule',
  scope VARCHAR(128) NOT NULL COMMENT 'The task of a uniqueKey, or the schedule of a period',
  name VARCHAR(255) NOT NULL COMMENT 'The key, or the period in ISO 8601, then "skipped" or "manual" if it is',
  job_id BIGINT UNSIGNED NOT NULL COMMENT 'The job. A uniqueKey is free again once that has finished',
  PRIMARY KEY (kind, scope, name),
  KEY job (job_id)`;

const dependencies = `
  parent_id BIGINT UNSIGNED NOT NULL COMMENT 'The job that must be done first',
  child_id BIGINT UNSIGNED NOT NULL COMMENT 'The job that waits',
  state ENUM('succeeded', 'abandoned', 'waiting', 'met', 'broken') NOT NULL
    COMMENT 'succeeded and abandoned are news that has yet to reach the child; they become met and broken',
  PRIMARY KEY (parent_id, child_id),
  KEY child (state, child_id)`;

const schedules = `
  name VARCHAR(128) NOT NULL PRIMARY KEY,
  task VARCHAR(128) NOT NULL COMMENT 'The task of its jobs',
  source ENUM('code', 'api') NOT NULL COMMENT 'Declared by scheduler.cron, or stored by schedules.put',
  rule MEDIUMTEXT NOT NULL COMMENT 'JSON: cron or every, timezone, missed, overlap and the other options',
  payload MEDIUMTEXT NULL COMMENT 'JSON: the payload of its jobs',
  digest CHAR(32) NOT NULL COMMENT 'Internal. Tells one definition from another',
  paused BOOLEAN NOT NULL DEFAULT 0 COMMENT 'While set, its periods are recorded as skipped',
  next_at DATETIME(3) NULL COMMENT 'UTC. The first period not yet accounted for; NULL once it has ended',
  last_period DATETIME(3) NULL COMMENT 'UTC. The latest period accounted for',
  last_success_at DATETIME(3) NULL COMMENT 'UTC. When one of its jobs last succeeded',
  last_failure_at DATETIME(3) NULL COMMENT 'UTC. When one of its jobs last failed for good',
  open_jobs MEDIUMTEXT NULL COMMENT 'Internal. The ids of its jobs that may be unfinished',
  created_at ${NOW} COMMENT 'UTC',
  changed_at ${NOW} COMMENT 'UTC. When its definition last changed',
  KEY due (source, next_at)`;

const tasks = `
  name VARCHAR(128) NOT NULL PRIMARY KEY,
  paused BOOLEAN NOT NULL DEFAULT 0 COMMENT 'While set, no server starts its jobs',
  options TEXT NULL COMMENT 'JSON: the options of the server that declared it last; durations in milliseconds',
  starts TEXT NULL COMMENT 'Internal. Recent starts, for rateLimit',
  pinned_seen_at ${NOW} COMMENT 'UTC. The last heartbeat of an ended server that matched its runOn'`;

const servers = `
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(128) NOT NULL COMMENT 'server.name, or host:pid',
  host VARCHAR(255) NOT NULL COMMENT 'Its host name',
  pid INT UNSIGNED NOT NULL COMMENT 'Its process id',
  tags TEXT NOT NULL COMMENT 'JSON array',
  state ENUM('live', 'stopping', 'stopped', 'lost') NOT NULL DEFAULT 'live' COMMENT 'lost: ended by the reaper',
  concurrency INT UNSIGNED NOT NULL COMMENT 'Its slots',
  running INT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'Slots in use at the last heartbeat',
  memory_bytes BIGINT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'Resident memory at the last heartbeat',
  cpu_percent FLOAT NOT NULL DEFAULT 0 COMMENT 'Of one core, between the last two heartbeats',
  started_at ${NOW} COMMENT 'UTC',
  heartbeat_at ${NOW} COMMENT 'UTC',
  ended_at DATETIME(3) NULL COMMENT 'UTC. NULL until it stops or is reaped',
  frozen_after_ms BIGINT UNSIGNED NOT NULL COMMENT 'How long it may be silent while it holds its lock',
  lock_name VARCHAR(64) NOT NULL COMMENT 'The GET_LOCK that MySQL frees when the process dies',
  locked_on VARCHAR(300) NOT NULL COMMENT 'Internal. The database server that granted the lock',
  locked_boot BIGINT NOT NULL COMMENT 'Internal. When that database server started, in Unix seconds',
  revision INT UNSIGNED NOT NULL DEFAULT 0 COMMENT 'Internal. Rises when declared changes',
  declared MEDIUMTEXT NOT NULL COMMENT 'JSON: the tasks that it handles and the schedules in its code',
  KEY ended (ended_at)`;

const locks = `
  name VARCHAR(128) NOT NULL PRIMARY KEY,
  token BIGINT UNSIGNED NOT NULL COMMENT 'Rises with each acquisition',
  owner VARCHAR(255) NOT NULL COMMENT 'Who acquired it last',
  locked_at DATETIME(3) NOT NULL COMMENT 'UTC',
  lock_until DATETIME(3) NOT NULL COMMENT 'UTC. It is free from then on'`;

const stats = `
  bucket DATETIME NOT NULL PRIMARY KEY COMMENT 'UTC. The start of these ten seconds',
  done BIGINT UNSIGNED NOT NULL COMMENT 'Jobs that succeeded',
  failed BIGINT UNSIGNED NOT NULL COMMENT 'Jobs that failed for good',
  retried BIGINT UNSIGNED NOT NULL COMMENT 'Attempts that failed and will be repeated',
  reaped BIGINT UNSIGNED NOT NULL COMMENT 'Attempts whose server died or froze'`;

const TABLES = [
  ['jobs', jobs, 'One row for each job'],
  ['history', history, 'The attempts and log lines of jobs'],
  ['keys', jobKeys, 'Keeps periods and uniqueKeys unique'],
  ['dependencies', dependencies, 'Which job waits for which'],
  ['schedules', schedules, 'Rules that make one job for each period'],
  ['tasks', tasks, 'The state of each task that all servers share'],
  ['servers', servers, 'One row for each started process'],
  ['locks', locks, 'Named leases, apart from jobs'],
  ['stats', stats, 'Outcomes over the last day, for charts'],
];

export async function up(knex: MigrationTarget): Promise<void> {
  const prefix = knex.userParams.tablePrefix ?? DEFAULT_PREFIX;
  for (const [name, columns, comment] of TABLES) {
    await knex.raw(
      `CREATE TABLE IF NOT EXISTS \`${prefix}${name}\` (${columns}\n) ${TABLE_OPTIONS} COMMENT='${comment}'`,
    );
  }
}

export async function down(): Promise<void> {
  throw new Error('Tickrow’s migrations only add: going back would delete jobs');
}
