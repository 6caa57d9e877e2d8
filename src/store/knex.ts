import type { Knex } from 'knex';
// knex's own entry requires every driver that it supports, which breaks bundlers.
import Client from 'knex/lib/dialects/mysql2/index.js';
import makeKnex from 'knex/lib/knex-builder/make-knex.js';
import type { ConnectionOptions } from 'mysql2';

/** A knex instance that asks `settings` anew for each connection. */
export function createKnex(config: Knex.Config, settings: () => Promise<ConnectionOptions>): Knex {
  class FreshClient extends Client {
    override async acquireRawConnection(): Promise<unknown> {
      this.connectionSettings = await settings();
      return super.acquireRawConnection();
    }
  }
  return makeKnex(new FreshClient({ ...config, client: 'mysql2', connection: {} }));
}
