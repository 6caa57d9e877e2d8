import { TickrowError } from '../../model/errors.ts';
import { setTimeout } from './real-time.ts';

/** How long waiters are left to the connections in use, after another could not be opened. */
const REOPEN_AFTER = 1000;

export interface Pooled {
  readonly usable: boolean;
  close(): void;
  destroy(reason: TickrowError): void;
}

interface Waiter<Connection> {
  /** Rises with each call. */
  ticket: number;
  resolve(connection: Connection): void;
  reject(error: unknown): void;
}

/**
 * Opens connections on demand, up to `size`. Unlike mysql2's pool it keeps no process alive, and when the database cannot be
 * reached it tells everyone who is waiting at once, where that one lets each of them try in turn.
 *
 * `reserved` of its connections are for quick work only, which so never queues behind work that is slow or blocked.
 */
export class Pool<Connection extends Pooled> {
  readonly #idle: Connection[] = [];
  readonly #lent = new Set<Connection>();
  readonly #lentForSlow = new Set<Connection>();
  readonly #stale = new WeakSet<Connection>();
  readonly #quick: Waiter<Connection>[] = [];
  readonly #slow: Waiter<Connection>[] = [];
  #tickets = 0;
  #opening = 0;
  #generation = 0;
  #lendings = 0;
  #nextAbort = new AbortController();

  constructor(
    private readonly size: number,
    private readonly open: (aborted: AbortSignal) => Promise<Connection>,
    private readonly reserved = 0,
  ) {}

  /** How many are waiting for a connection. */
  get waiting(): number {
    return this.#quick.length + this.#slow.length;
  }

  /** Aborts at the next call of `abort`. */
  get signal(): AbortSignal {
    return this.#nextAbort.signal;
  }

  acquire(quick = false): Promise<Connection> {
    return new Promise((resolve, reject) => {
      (quick ? this.#quick : this.#slow).push({ ticket: ++this.#tickets, resolve, reject });
      this.#serve();
    });
  }

  release(connection: Connection): void {
    this.#lent.delete(connection);
    this.#lentForSlow.delete(connection);
    if (this.#stale.has(connection)) connection.close();
    else this.#idle.push(connection);
    this.#serve();
  }

  /** Closes the idle connections now, and the others as they come back. Later work opens new ones. */
  renew(): void {
    this.#generation++;
    for (const connection of this.#idle.splice(0)) connection.close();
    for (const connection of this.#lent) this.#stale.add(connection);
  }

  /** As `renew`, but fails whatever is under way. */
  abort(): void {
    const error = new TickrowError('STOPPED', 'The scheduler stopped before the database responded');
    this.#rejectAll(error);
    this.renew();
    for (const connection of this.#lent) connection.destroy(error);
    this.#nextAbort.abort(error);
    this.#nextAbort = new AbortController();
  }

  /** How many of those who wait for slow work may have a connection now. */
  get #slowToServe(): number {
    return Math.min(this.#slow.length, this.size - this.reserved - this.#lentForSlow.size);
  }

  #serve(): void {
    while (this.#quick.length + this.#slowToServe > 0 && this.#idle.length) {
      const connection = this.#idle.pop()!;
      if (connection.usable) this.#lend(connection);
      else connection.close();
    }
    const wanted = Math.min(this.#quick.length + this.#slowToServe, this.size - this.#lent.size);
    while (this.#opening < wanted) void this.#grow();
  }

  #lend(connection: Connection): void {
    const slow = this.#slowToServe > 0 && this.#slow[0]!.ticket < (this.#quick[0]?.ticket ?? Infinity);
    if (slow) this.#lentForSlow.add(connection);
    this.#lent.add(connection);
    this.#lendings++;
    (slow ? this.#slow : this.#quick).shift()!.resolve(connection);
  }

  async #grow(): Promise<void> {
    const [generation, lendings, { signal }] = [this.#generation, this.#lendings, this];
    this.#opening++;
    try {
      const connection = await this.open(signal);
      // One that was opening during `renew` may have reached the old primary.
      if (generation === this.#generation) this.#idle.push(connection);
      else connection.close();
    } catch (error) {
      // A connection that is in use shows that the database is there, and will come back to serve the waiters.
      if (this.#lent.size > 0) return void setTimeout(() => this.#serve(), REOPEN_AFTER).unref();
      // If another has served meanwhile, this failure may be an old one, such as from before the process was frozen.
      if (lendings === this.#lendings && !signal.aborted) return this.#rejectAll(error);
    } finally {
      this.#opening--;
    }
    this.#serve();
  }

  #rejectAll(error: unknown): void {
    for (const waiter of [...this.#quick.splice(0), ...this.#slow.splice(0)]) waiter.reject(error);
  }
}
