import type { ConnectionOptions, QueryError } from 'mysql2';
import type { TickrowError } from '../../model/errors.ts';
import { translate, unreachable, wasRefused } from './failure.ts';
import { Link } from './link.ts';
import { checkFits, FIRST_STATEMENT_BYTES, statementBytesUnder } from './packet.ts';
import { clearInterval, now, setImmediate, setInterval } from './real-time.ts';
import { sql, type Sql } from './sql.ts';
import { checkSupport, factsOf, READ_FACTS, READ_VERSION, type ServerFacts } from './support.ts';

/** All in seconds. */
export interface Timeouts {
  /** How long to wait for a response before the connection is given up. */
  response: number;
  /** The server's `wait_timeout`: how long a process that froze in a transaction keeps its row locks. */
  serverIdle: number;
  /** Unused for this long, the connection closes. It must be under `serverIdle`. */
  clientIdle: number;
}

/** A gap between two ticks of a second that shows that the process was frozen, or its event loop blocked. */
const PAUSE = 1500;
const PING_SECONDS = 3;

const OWN_STYLE: ConnectionOptions = {
  charset: 'utf8mb4_bin',
  timezone: 'Z',
  supportBigNumbers: true,
  multipleStatements: true,
  flags: ['-LOCAL_FILES'],
  trace: false,
};

// A row lock is waited for only briefly, and the work then tried again, so that a waiter does not hog the connection.
const setUp = ({ serverIdle }: Timeouts) => [
  sql`SET NAMES utf8mb4 COLLATE utf8mb4_bin`,
  sql`SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1, completion_type = 0,
    sql_safe_updates = 0, sql_select_limit = 18446744073709551615, wait_timeout = ${serverIdle},
    innodb_lock_wait_timeout = 1, lock_wait_timeout = 2 /*M! , optimizer_switch = 'subquery_cache=off,derived_merge=on' */`,
  sql`SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED`,
  ...READ_FACTS,
];

/** One of Tickrow's own connections. It keeps the process alive only while it awaits a response. */
export class Connection {
  facts!: ServerFacts;
  /** The most that one round trip may hold. */
  maxStatementBytes = FIRST_STATEMENT_BYTES;
  readonly #link: Link;
  readonly #timeouts: Timeouts;
  readonly #watch: NodeJS.Timeout;
  #fail?: (error: TickrowError) => void;
  #deadline: number;
  #quietSeconds = 0;
  #usedAt = now();
  #awakeAt = { steady: now(), wall: Date.now() };
  #paused = false;
  #closed = false;

  /** `signal` ends only the opening, with its reason. */
  static async open(access: ConnectionOptions, timeouts: Timeouts, signal?: AbortSignal): Promise<Connection> {
    signal?.throwIfAborted();
    const connection = new Connection(access, timeouts);
    const giveUp = () => connection.destroy(signal!.reason as TickrowError);
    signal?.addEventListener('abort', giveUp);
    try {
      await connection.#setUp();
      return connection;
    } catch (error) {
      connection.destroy();
      throw error;
    } finally {
      signal?.removeEventListener('abort', giveUp);
    }
  }

  private constructor(access: ConnectionOptions, timeouts: Timeouts) {
    this.#link = new Link({ ...access, ...OWN_STYLE });
    this.#timeouts = timeouts;
    this.#deadline = this.#link.connectSeconds;
    this.#link.driver.on('error', (error) => this.destroy(translate(error, this.#link.address)));
    this.#link.driver.on('end', () => setImmediate(() => this.destroy()));
    // Seconds are counted, not measured: time in which the event loop was blocked is not the database's fault.
    this.#watch = setInterval(() => this.#onSecond(), 1000).unref();
  }

  async #setUp(): Promise<void> {
    const results = await this.send(setUp(this.#timeouts)).catch(async (error: unknown) => {
      // A server that only resembles MySQL may refuse a setting, and its name is then the better error.
      if (wasRefused(error) && !this.#closed) {
        checkSupport(((await this.send([READ_VERSION])) as [[ServerFacts]])[0][0]);
      }
      throw error;
    });
    this.facts = factsOf(results);
    checkSupport(this.facts);
    // A statement that finds rows without locks and then locks them would fail if one had changed in between.
    if (this.facts.snapshotIsolation === 'ON') await this.send([sql`SET SESSION innodb_snapshot_isolation = OFF`]);
    this.maxStatementBytes = statementBytesUnder(this.facts.maxPacket);
    this.#deadline = this.#timeouts.response;
  }

  /** False once it has closed, or has been unused so long that the server may have closed it. */
  get usable(): boolean {
    return !this.#closed && this.#link.socket.writable && now() - this.#usedAt < this.#timeouts.clientIdle * 1000;
  }

  /** Whether the process has been frozen since the last response, and so may have missed the server's goodbye. */
  get doubtful(): boolean {
    // On some platforms the steady clock stops with the process.
    const { steady, wall } = this.#awakeAt;
    this.#awakeAt = { steady: now(), wall: Date.now() };
    return (this.#paused ||= Math.max(this.#awakeAt.steady - steady, this.#awakeAt.wall - wall) > PAUSE);
  }

  /** Whether the server still responds. If not, the connection is closed. */
  async ping(): Promise<boolean> {
    this.#deadline = PING_SECONDS;
    await this.send([sql`DO 0`]).catch(() => this.destroy());
    this.#deadline = this.#timeouts.response;
    return !this.#closed;
  }

  /** Sends the statements in one round trip, and returns a result for each. The first error stops the rest. */
  send(statements: readonly Sql[]): Promise<unknown[]> {
    return new Promise((resolve, reject) => {
      if (this.#closed) return reject(this.#lost());
      const text = statements.map((statement) => statement.text).join(';');
      checkFits(Buffer.byteLength(text), this.maxStatementBytes);
      this.#fail = reject;
      // A response that was already on its way when the process froze says nothing of the connection now.
      const sentAfterPause = this.#paused;
      this.#quietSeconds = 0;
      this.#link.socket.ref?.();

      // By events, because mysql2 runs a callback through process.nextTick, which Jest's fake timers hold back.
      const results: unknown[] = [];
      let rows: unknown[] | undefined;
      let error: QueryError | undefined;
      this.#link.driver
        .query(text)
        .on('fields', (fields: unknown) => (rows = fields ? (results[results.length] = []) : undefined))
        .on('result', (result) => (rows ?? results).push(result))
        .on('error', (thrown) => (error = thrown))
        .on('end', () => {
          this.#fail = undefined;
          if (sentAfterPause) this.#paused = false;
          this.#link.socket.unref?.();
          if (!error) return resolve(results);
          const failure = translate(error, this.#link.address);
          if (error.fatal || failure.code === 'DATABASE_UNAVAILABLE' || failure.code === 'TOO_LARGE') this.destroy();
          reject(failure);
        });
      this.#usedAt = now();
    });
  }

  /** Says goodbye, so that the server logs no aborted connection, and does not wait for a response. */
  close(): void {
    if (!this.#closed && !this.#fail) this.#link.driver.end(() => {});
    this.destroy();
  }

  destroy(reason?: TickrowError): void {
    this.#fail?.(reason ?? this.#lost());
    this.#fail = undefined;
    this.#closed = true;
    clearInterval(this.#watch);
    this.#link.socket.destroy();
  }

  #lost(why?: string) {
    return unreachable(this.#link.address, why);
  }

  #onSecond() {
    this.#paused = this.doubtful;
    if (!this.#fail) return this.usable ? undefined : this.close();
    if (++this.#quietSeconds > this.#deadline) this.destroy(this.#lost(`no response in ${this.#deadline} s`));
  }
}
