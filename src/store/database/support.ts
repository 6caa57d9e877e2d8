import { TickrowError } from '../../model/errors.ts';
import { raw, sql, type Sql } from './sql.ts';

/** What a new connection learns of its server. */
export interface ServerFacts {
  version: string;
  schemaName: string;
  /** Between the ids of a multi-row insert. On Galera it changes under an open connection, as nodes come and go. */
  idStep: number;
  maxPacket: number;
  logsStatements: number;
  mariadb: boolean;
  galera: boolean;
  /** Percona XtraDB Cluster's `pxc_strict_mode`. */
  strictMode?: string;
  /** The server's `innodb_snapshot_isolation`, if it has that. Any session may turn it on. */
  snapshotIsolation?: string;
}

/** Reads variables that only some servers have, which `SELECT @@name` cannot. */
export const showVariables = (names: string[]): Sql => sql`SHOW VARIABLES WHERE Variable_name IN (${names})`;

export const variablesOf = (rows: unknown): Record<string, string | undefined> =>
  Object.fromEntries(
    (rows as Record<'Variable_name' | 'Value', string>[]).map((row) => [row.Variable_name, row.Value]),
  );

export const READ_VERSION = raw('SELECT VERSION() AS version');

export const READ_FACTS = [
  raw(`
    SELECT VERSION() AS version, DATABASE() AS schemaName, @@auto_increment_increment AS idStep,
      @@max_allowed_packet AS maxPacket, @@log_bin AND @@binlog_format = 'STATEMENT' AS logsStatements`),
  showVariables(['wsrep_on', 'pxc_strict_mode', 'innodb_snapshot_isolation']),
];

const isMariaDb = (version: string) => /mariadb/i.test(version);

/** From results that end with those of `READ_FACTS`. */
export function factsOf(results: unknown[]): ServerFacts {
  const variables = variablesOf(results.at(-1));
  const [selected] = results.at(-2) as [ServerFacts];
  return {
    ...selected,
    mariadb: isMariaDb(selected.version),
    galera: variables.wsrep_on === 'ON',
    strictMode: variables.pxc_strict_mode,
    snapshotIsolation: variables.innodb_snapshot_isolation,
  };
}

const LOOKALIKES: [version: RegExp, problem: string][] = [
  [/tidb/i, 'TiDB: its SKIP LOCKED takes no lock, so a job could run twice'],
  [
    /vitess|planetscale/i,
    'Vitess or PlanetScale: they cannot look up the locks that tell a dead server from a busy one',
  ],
];

function refuse(message: string): never {
  throw new TickrowError('DATABASE_UNSUPPORTED', message);
}

/** Refuses a server on which the guarantees would not hold. */
export function checkSupport({
  version,
  logsStatements,
  strictMode,
}: Partial<ServerFacts> & { version: string }): void {
  for (const [name, problem] of LOOKALIKES) if (name.test(version)) refuse(`Tickrow cannot run on ${problem}`);
  // MySQL ignores the INDEX hint before 8.0.20, and a DELETE then waits for every open transaction that has enqueued.
  const oldest = isMariaDb(version) ? '10.6.0' : '8.0.20';
  const number = /\d+\.\d+\.\d+/.exec(version.replace(/^5\.5\.5-/, ''))?.[0] ?? '0';
  if (number.localeCompare(oldest, 'en', { numeric: true }) < 0) {
    refuse(`Tickrow needs MySQL 8.0.20 or MariaDB 10.6, or later, and this server is ${number}`);
  }
  if (logsStatements) {
    refuse('The database has binlog_format=STATEMENT, which cannot replicate SKIP LOCKED: use ROW or MIXED');
  }
  if (strictMode === 'ENFORCING') {
    refuse(
      'Percona XtraDB Cluster forbids GET_LOCK under pxc_strict_mode=ENFORCING: use MASTER, and write to one node',
    );
  }
}
