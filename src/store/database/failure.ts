import { TickrowError, type ErrorCode } from '../../model/errors.ts';

export const DEADLOCK = 1213;
export const LOCK_WAIT = 1205;
export const NO_SUCH_TABLE = 1146;
/** MySQL's error for NOWAIT. MariaDB uses `LOCK_WAIT` for both, and so does `translate`. */
const LOCK_NOWAIT = 3572;
/** What MariaDB reports for both a timeout and a deadlock at a table's AUTO-INC lock. */
const AUTO_INCREMENT_WAIT = 1467;
/** MySQL's last words on a connection that it closes as idle. */
const CLOSED_AS_IDLE = 4031;
/** The mariadb package numbers its own errors from here. */
const MARIADB_DRIVER = 45_000;
export const READ_ONLY_MODE = { errno: 1836, code: 'ER_READ_ONLY_MODE' };
const READ_ONLY = [1290, 1792, READ_ONLY_MODE.errno];
/** A shutdown, a KILL, an idle timeout, or a fault of the network as the server saw it. */
const ENDED = [1043, 1053, 1152, 1154, 1155, 1156, 1157, 1158, 1159, 1160, 1161, 1184, 1317, 1927, CLOSED_AS_IDLE];

const KNOWN: [errnos: number[], code: ErrorCode, message: string][] = [
  [[1045, 1698], 'ACCESS_DENIED', 'The database refused the user or password, or wants TLS for this login'],
  [[1044], 'ACCESS_DENIED', 'The database user may not use this schema, or the schema does not exist'],
  [[3118, 4151], 'ACCESS_DENIED', 'The database account is locked'],
  [[1820, 1862], 'ACCESS_DENIED', 'The database account’s password has expired'],
  [[1129], 'ACCESS_DENIED', 'The database has blocked this host after too many failed connections'],
  [[1130], 'ACCESS_DENIED', 'The database takes no connections from this host'],
  [[3159], 'ACCESS_DENIED', 'The database requires TLS: add ?ssl=true to the URL'],
  [[1049], 'SCHEMA_MISSING', 'The schema does not exist: create it with CREATE DATABASE, or correct its name'],
  [[1046], 'INVALID_ARGUMENT', 'database: no schema is named, as in mysql://user:password@host/SCHEMA'],
  [[1153, 1301], 'TOO_LARGE', 'A statement is over the database’s max_allowed_packet: raise it, or send less'],
  [READ_ONLY, 'DATABASE_UNAVAILABLE', 'The database is read-only: Tickrow needs the writable primary'],
  [[1040, 1203, 1226], 'DATABASE_UNAVAILABLE', 'The database has too many connections'],
  [[1047, 3032], 'DATABASE_UNAVAILABLE', 'The database is offline, or not ready for use'],
  [[9001, 9002, 9004], 'DATABASE_UNAVAILABLE', 'ProxySQL cannot reach the database'],
  // A client's errors, which only a proxy passes on.
  [[2002, 2003, 2006, 2013], 'DATABASE_UNAVAILABLE', 'The proxy has lost its connection to the database'],
  [[1021, 1114], 'DATABASE_ERROR', 'The database has run out of space'],
  [ENDED, 'DATABASE_UNAVAILABLE', 'The database ended the connection'],
  [[DEADLOCK], 'DATABASE_ERROR', 'The database rolled the transaction back to end a deadlock: run it again'],
  [[LOCK_WAIT], 'DATABASE_ERROR', 'Another open transaction has held a needed row for too long'],
  [
    [AUTO_INCREMENT_WAIT],
    'DATABASE_ERROR',
    'Another statement holds the AUTO_INCREMENT lock: run the transaction again',
  ],
];

// Their text names only tables, columns, privileges and features. Others can quote a payload.
const QUOTABLE: Record<number, [ErrorCode, advice: string]> = {
  1142: ['ACCESS_DENIED', 'Grant this privilege'],
  1143: ['ACCESS_DENIED', 'Grant this privilege'],
  1054: ['SCHEMA_MISSING', 'The table is not the one that Tickrow makes: choose another tablePrefix'],
  1235: ['DATABASE_UNSUPPORTED', 'Upgrade the database'],
  [NO_SUCH_TABLE]: ['SCHEMA_MISSING', 'Run `tickrow migrate`'],
};

const ADVICE: Record<string, string> = {
  PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED:
    'MySQL needs TLS for this login: add ?ssl=true to the URL, or ?allowPublicKeyRetrieval=true on a trusted network',
  HANDSHAKE_NO_SSL_SUPPORT: 'TLS was asked for, but the database does not offer it',
};

interface DriverError {
  errno?: unknown;
  code?: unknown;
  message?: string;
  sqlMessage?: string;
  syscall?: string;
  fatal?: boolean;
  /** Where ORMs keep the driver's error. */
  cause?: DriverError;
  original?: DriverError;
}

export const unreachable = (address: string, why = 'the connection closed') =>
  new TickrowError('DATABASE_UNAVAILABLE', `Cannot reach ${address} (${why})`);

const undelivered = new WeakSet<object>();

/** Turns a driver's error, which holds SQL and values, into one that is safe to log. */
export function translate(thrown: unknown, address = 'the database'): TickrowError {
  if (thrown instanceof TickrowError) return thrown;
  const outer = Object(thrown) as DriverError;
  const error = outer.original ?? (outer.errno === undefined ? outer.cause : undefined) ?? outer;
  const translated = describe(error, address);
  if (error.syscall === 'write' || error.errno === CLOSED_AS_IDLE) undelivered.add(translated);
  return translated;
}

function describe(error: DriverError, address: string): TickrowError {
  const errno = error.errno === LOCK_NOWAIT ? LOCK_WAIT : error.errno;
  const code = typeof error.code === 'string' && error.code ? error.code : 'no code';
  if (typeof errno !== 'number' || errno < 1000 || (errno >= MARIADB_DRIVER && error.fatal)) {
    if (ADVICE[code]) return new TickrowError('ACCESS_DENIED', ADVICE[code]);
    return unreachable(address, code === 'HANDSHAKE_SSL_ERROR' ? `TLS failed: ${error.message}` : code);
  }
  const [quotedCode, advice] = QUOTABLE[errno] ?? [];
  if (quotedCode) return new TickrowError(quotedCode, `${error.sqlMessage ?? code}. ${advice}`, { errno });
  const [, knownCode = 'DATABASE_ERROR', message = 'The database refused a statement'] =
    KNOWN.find(([errnos]) => errnos.includes(errno)) ?? [];
  return new TickrowError(knownCode, `${message} (error ${errno}, ${code})`, { errno });
}

export const errnoOf = (error: unknown) => (error instanceof TickrowError ? error.errno : undefined);

export const isLockWait = (error: unknown) => [LOCK_WAIT, AUTO_INCREMENT_WAIT].includes(errnoOf(error)!);

export const isReadOnly = (error: unknown) => READ_ONLY.includes(errnoOf(error)!);

/** Whether the connection had already closed, so that the statement never ran. */
export const wasUndelivered = (error: unknown) => undelivered.has(error as object);

/** Whether the database itself said no, so that the write is known not to have happened. */
export const wasRefused = (error: unknown) =>
  errnoOf(error) !== undefined && (isReadOnly(error) || (error as TickrowError).code !== 'DATABASE_UNAVAILABLE');

/** Whether a statement itself is at fault, as opposed to the database being out of reach or out of order. */
export const isRefusal = (error: unknown) =>
  !(error instanceof TickrowError) || error.code === 'DATABASE_ERROR' || error.code === 'TOO_LARGE';
