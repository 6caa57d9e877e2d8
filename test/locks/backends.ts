import { readFileSync } from 'node:fs';
import { expect } from 'chai';
import { Cluster, Redis } from 'ioredis';
import { createClient } from 'redis';
import { freePort } from '../../scripts/services/service.ts';
import { redisLockStore } from '../../src/adapters/redis/index.ts';
import { mysqlLockStore } from '../../src/store/locks/mysql.ts';
import { openStore } from '../../src/store/store.ts';
import { cleanup, createSchema } from '../support/database.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';

/**
 * Call it first in a `describe`, to skip its tests unless `find` finds the program. `.ci/run` tests on two SQL
 * databases, and a suite that uses neither is skipped once it has passed.
 */
export function needs(program: string, find: () => Promise<unknown>, { oncePerRun = true } = {}) {
  before(async function () {
    const suite = this.test.parent.fullTitle();
    if (!(await find())) {
      console.error(`Skipped "${suite}": ${program} is missing. Run scripts/install-lock-servers`);
      this.skip();
    }
    const { RESULTS } = process.env;
    if (oncePerRun && RESULTS && readFileSync(RESULTS, 'utf8').includes(`passed\t${suite} `)) this.skip();
  });
}

export function connectIoredis(url, options = {}) {
  const client = new Redis(url, options).on('error', () => {});
  cleanup(() => client.disconnect());
  return client;
}

/** A cluster of one node. */
export async function startRedisCluster() {
  const flags = ['--cluster-enabled', 'yes', '--cluster-announce-ip', '127.0.0.1'];
  const server = await startRedis({ flags: [...flags, '--cluster-port', String(await freePort())] });
  const node = connectIoredis(server.url);
  await node.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  await until(async () => /cluster_state:ok/.test(await node.cluster('INFO')));
  return server;
}

export function connectCluster(url, options = {}) {
  const cluster = new Cluster([url], options).on('error', () => {});
  cleanup(() => cluster.disconnect());
  return cluster;
}

export async function connectRedis(url, options = {}) {
  const client = createClient({ url, ...options }).on('error', () => {});
  cleanup(() => client.isOpen && client.destroy());
  return client.connect();
}

export function connectMysql(url) {
  const store = openStore({ database: url, tablePrefix: 'tickrow_', migrate: true });
  cleanup(store.renew);
  return store;
}

/** `start` returns a server with a `url`, and `open` a lock store on a connection of its own. */
export const BACKENDS = [
  {
    title: 'MySQL',
    start: () => createSchema(),
    async open(url, _options?) {
      const store = connectMysql(url);
      await store.ready();
      return mysqlLockStore(store.leases);
    },
    acquisition: /INSERT INTO `tickrow_locks`/,
    change: /UPDATE `tickrow_locks`/,
  },
  {
    title: 'Redis through redis',
    start: () => startRedis(),
    open: async (url, options?) => redisLockStore(await connectRedis(url), options),
    acquisition: /return token/,
    change: /if not mine then return 0/,
  },
  {
    title: 'Redis through ioredis',
    start: () => startRedis(),
    open: async (url, options?) => redisLockStore(connectIoredis(url), options),
    acquisition: /return token/,
    change: /if not mine then return 0/,
  },
];

/** Takes a lock and keeps it until `end` is called, which returns the outcome. */
export async function hold(locks, name, options: object = { atMostFor: '1h' }) {
  let finish, outcome;
  const lock: any = await new Promise((resolve, reject) => {
    outcome = locks.withLock(name, options, (lock) => new Promise((done) => ((finish = done), resolve(lock))));
    outcome.then(() => reject(new Error(`${name} is held`)), reject);
  });
  const end = () => (finish(), outcome);
  cleanup(end);
  return { lock, end };
}

/** Work that fails if two holders overlap, and keeps their tokens in order of arrival. */
export function exclusiveWork() {
  const tokens: number[] = [];
  let inside = 0;
  async function work({ token }) {
    expect(++inside).to.equal(1);
    tokens.push(token);
    await new Promise(setImmediate);
    inside--;
  }
  return { tokens, work };
}

export const tryLock = async (locks, name) => (await locks.withLock(name, { atMostFor: '1h' }, () => {})).acquired;

export const listed = async (locks, name) =>
  (await locks.locks.list({ limit: 1000 })).items.find((lock) => lock.name === name);

export const rejection = (promise): Promise<any> =>
  promise.then(
    (value) => Promise.reject(new Error(`Expected a rejection, and got ${JSON.stringify(value)}`)),
    (error) => error,
  );
