import type { Knex } from 'knex';
// knex's own entry requires every driver that it supports, which breaks bundlers.
import Client from 'knex/lib/dialects/mysql2/index.js';
import makeKnex from 'knex/lib/knex-builder/make-knex.js';

export const createKnex = (config: Knex.Config): Knex => makeKnex(new Client(config));
