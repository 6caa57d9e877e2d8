import { randomUUID } from 'node:crypto';
import type { Declaration } from '../model/declaration.ts';
import { SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Clock } from '../runtime/clock.ts';
import { settlesWithin } from '../runtime/wait.ts';
import type { Connection } from '../store/database/connection.ts';
import { isReadOnly } from '../store/database/failure.ts';
import type { RowId } from '../store/database/ids.ts';
import { beat, register, takeLifeLock, type LifeLock, type Profile, type Vitals } from '../store/servers/own.ts';
import type { Store } from '../store/store.ts';

// Closing this connection frees the lock and gets the server reaped, so neither side ever times it out.
const FOR_LIFE = { response: Infinity, serverIdle: 2_000_000, clientIdle: 2_000_000 };
const RESPONSE_TIMEOUT = 8 * SECOND;
const CLAIMS_STOP_AFTER = 4 * SECOND;

interface Line {
  connection: Connection;
  lock: LifeLock;
  since: number;
}

interface Wiring {
  store: Store;
  clock: Clock;
  profile: Profile;
  declared(): Declaration;
  vitals(): Vitals;
  /** Others are about to take this server for frozen. */
  onCutOff(): void;
}

/** This server's two signs of life: a heartbeat, and a lock on a connection that does nothing else. */
export class Presence {
  id?: RowId;
  /** The connection that carried the last heartbeat, unless it has failed since. */
  line?: Line;
  readonly interval: number;
  readonly #open = new Set<Connection>();
  readonly #closing = new AbortController();
  readonly #owner = `tickrow:${randomUUID()}`;
  #locksTaken = 0;
  /** The database takes heartbeats from no earlier one, once this has sent one. */
  #newest?: Line;
  #holder?: Connection;
  #beatAt = -Infinity;
  #cancelAlarm?: () => void;

  constructor(private readonly wiring: Wiring) {
    this.interval = Math.min(SECOND, wiring.profile.frozenAfter / 4);
  }

  get age(): number {
    return this.wiring.clock.now() - this.#beatAt;
  }

  get closed(): boolean {
    return this.#closing.signal.aborted;
  }

  get fresh(): boolean {
    return this.age < Math.min(CLAIMS_STOP_AFTER, this.wiring.profile.frozenAfter * 0.75);
  }

  async beat(): Promise<void> {
    const beating = this.#beat();
    // In two waits, since a blocked event loop runs out the first however promptly the response came.
    if ((await settlesWithin(RESPONSE_TIMEOUT, beating)) || (await settlesWithin(2 * SECOND, beating))) return beating;
    // The silent connection keeps its lock until another has one.
    this.line = undefined;
    throw new TickrowError('DATABASE_UNAVAILABLE', 'The database has not responded to a heartbeat in 10 s');
  }

  close(): void {
    this.#closing.abort(new TickrowError('STOPPED', 'The scheduler stopped before the database responded'));
    this.#cancelAlarm?.();
    for (const connection of this.#open) connection.close();
  }

  async #beat(): Promise<void> {
    const { store, profile } = this.wiring;
    const { tables } = store.engine;
    const line = this.line?.connection.usable ? this.line : await this.#connect();
    const sentAt = this.wiring.clock.now();
    try {
      if (this.id === undefined || !(await beat(line.connection, tables, this.id, line.lock, this.wiring.vitals()))) {
        this.id = await register(line.connection, tables, line.lock, profile, this.wiring.declared(), this.id);
      }
    } catch (error) {
      if (isReadOnly(error)) store.failedOver();
      if (!line.connection.usable && this.line === line) this.line = undefined;
      throw error;
    }
    if (this.closed || line !== this.#newest) return;
    this.line = line;
    this.#holder = line.connection;
    this.#dropOthers();
    this.#beatAt = sentAt;
    this.#cancelAlarm?.();
    this.#cancelAlarm = this.wiring.clock.after(
      profile.frozenAfter - Math.min(profile.frozenAfter / 10, 5 * SECOND) - this.age,
      () => this.wiring.onCutOff(),
    );
  }

  async #connect(): Promise<Line> {
    this.line = undefined;
    this.#dropOthers();
    const connection = await this.wiring.store.connect(FOR_LIFE, this.#closing.signal);
    this.#open.add(connection);
    if (this.closed) connection.close();
    const lock = await takeLifeLock(connection, this.#owner, ++this.#locksTaken);
    return (this.#newest = { connection, lock, since: this.wiring.clock.now() });
  }

  #dropOthers(): void {
    for (const connection of this.#open) {
      if (connection === this.#holder) continue;
      this.#open.delete(connection);
      connection.close();
    }
  }
}
