import type { Knex } from 'knex';
import type { Connection } from 'mysql2';
import { DAY } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Logger } from '../runtime/logger.ts';
import { isReadOnly, translate } from './database/failure.ts';
import type { Settings } from './database/settings.ts';

const CONNECTIONS = 5;

/** A commit by the handler would store its writes without the flip, and the retry would write them again. */
async function withoutCommit<T>(trx: Knex.Transaction, work: (trx: Knex.Transaction) => Promise<T>): Promise<T> {
  const commit = trx.commit.bind(trx);
  trx.commit = () => {
    throw new TickrowError('CONFLICT', 'job.transaction commits when its function returns: do not call trx.commit()');
  };
  return work(trx).finally(() => (trx.commit = commit));
}

/** The knex pool behind `job.transaction`. It is loaded and opened on first use. */
export class HandlerPool {
  #knex?: Promise<Knex>;
  /** The connections that were opened since the last `renew`. */
  #current = new WeakSet<Connection>();

  /** A transaction that is silent for `patience()` ms is rolled back, so that a frozen server frees its rows. */
  constructor(
    private readonly settings: Settings,
    private readonly log: Logger,
    private readonly patience: () => number,
  ) {}

  /** `abandoned` ends it at once, by closing its connection, which would otherwise be lost to the pool for good. */
  async transaction<T>(work: (trx: Knex.Transaction) => Promise<T>, abandoned: Promise<never>): Promise<T> {
    const knex = await (this.#knex ??= this.#open());
    const run = async (trx: Knex.Transaction) => {
      const connection = (await (trx.client as Knex.Client).acquireConnection()) as Connection;
      let working = true;
      abandoned.catch(() => {
        if (!working) return;
        this.#current.delete(connection);
        connection.destroy();
      });
      try {
        return await Promise.race([abandoned, withoutCommit(trx, work)]);
      } catch (error) {
        if (isReadOnly(translate(error))) this.renew();
        throw error;
      } finally {
        working = false;
      }
    };
    return knex.transaction(run, { doNotRejectOnRollback: false });
  }

  /** Lends none of its connections again, as they may reach an old primary. Whoever is waiting gets a new one. */
  renew(): void {
    this.#current = new WeakSet();
  }

  async close(): Promise<void> {
    const knex = this.#knex;
    this.#knex = undefined;
    await (await knex)?.destroy();
  }

  async #open(): Promise<Knex> {
    const { createKnex } = await import('./knex.ts');
    const report = (message: unknown) => this.log.debug({ detail: String(message) }, 'knex reported a problem');
    const config: Knex.Config = {
      ...this.settings.knexHooks,
      compileSqlOnError: false,
      acquireConnectionTimeout: DAY,
      log: { warn: report, error: report, debug: report, deprecate: report },
      pool: {
        min: 0,
        max: CONNECTIONS,
        idleTimeoutMillis: 10_000,
        validate: (connection: Connection) => this.#current.has(connection),
        // With autocommit, what a handler writes after it has swallowed a deadlock would commit at once.
        afterCreate: (connection: Connection, done: (error: Error | null, connection: Connection) => void) => {
          this.#current.add(connection);
          const seconds = Math.min(Math.ceil(this.patience() / 1000), 2_000_000);
          connection.query(`SET SESSION autocommit = 0, completion_type = 0, wait_timeout = ${seconds}`, (error) =>
            done(error, connection),
          );
        },
      },
    };
    return createKnex(config, async () => ({ ...(await this.settings.hostStyle()), charset: 'utf8mb4' }));
  }
}
