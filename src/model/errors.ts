/** What went wrong, for programs. Codes are stable; messages are for people and may improve. */
export type ErrorCode =
  | 'INVALID_ARGUMENT'
  | 'INVALID_CRON'
  | 'INVALID_PAYLOAD'
  | 'TOO_LARGE'
  | 'NOT_FOUND'
  | 'CONFLICT'
  | 'STOPPED'
  | 'TIMEOUT'
  | 'CANCELLED'
  | 'CLAIM_LOST'
  | 'LOCK_LOST'
  | 'JOB_FAILED'
  | 'STEP_FAILED'
  | 'ACCESS_DENIED'
  | 'DATABASE_UNAVAILABLE'
  | 'DATABASE_UNSUPPORTED'
  | 'DATABASE_ERROR'
  | 'SCHEMA_MISSING';

const BRAND = Symbol.for('tickrow.error');

/** The one error class. Its message never holds a payload, a result, a password or SQL. */
export class TickrowError extends Error {
  override readonly name = 'TickrowError';
  readonly code: ErrorCode;
  /** MySQL's error number, when the database refused a statement. */
  declare readonly errno?: number;
  /** The name of the step that threw it into a handler. */
  declare readonly step?: string;

  static {
    Object.defineProperty(this.prototype, BRAND, { value: true });
  }

  /** A bundler such as Next.js's may load two copies of Tickrow, and each must know the other's errors. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return this === TickrowError ? BRAND in Object(value) : super[Symbol.hasInstance](value);
  }

  constructor(code: ErrorCode, message: string, details?: { errno?: number; cause?: unknown }) {
    super(message, details?.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    if (details?.errno !== undefined) this.errno = details.errno;
  }
}

export const notFound = (kind: 'job' | 'schedule' | 'task', name: string) =>
  new TickrowError('NOT_FOUND', `There is no ${kind} ${name}`);

export const claimLost = () =>
  new TickrowError('CLAIM_LOST', 'This server no longer holds the job, which may be running elsewhere');
