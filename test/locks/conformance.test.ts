import { readFile } from 'node:fs/promises';
import { PGlite } from '@electric-sql/pglite';
import { expect } from 'chai';
import { CREATE_TABLE, postgresLockStore } from '../../examples/postgres/lock-store.ts';
import { redisLockStore } from '../../src/adapters/redis/index.ts';
import { shedlockTable, shedlockTableStore } from '../../src/store/locks/shedlock.ts';
import { lockStoreConformance } from '../../src/testing/lock-conformance.ts';
import { cleanup, createSchema } from '../support/database.ts';
import { startRedis } from '../support/redis.ts';
import { BACKENDS, connectCluster, connectMysql, connectRedis, rejection, startRedisCluster } from './backends.ts';
import { shedlockDdl } from './java.ts';

const STORES = {
  ...Object.fromEntries(BACKENDS.map(({ title, start, open }) => [title, async () => open((await start()).url)])),
  'ShedLock’s Redis keys': async () => redisLockStore(await connectRedis((await startRedis()).url), { shedlock: true }),
  async 'a Redis cluster, through a client with its own key prefix'() {
    return redisLockStore(connectCluster((await startRedisCluster()).url, { keyPrefix: 'app:' }));
  },
  // Widened and made exact, since the checks ask for that. shedlock.test.ts has the usual table.
  async 'a ShedLock table'() {
    const schema = await createSchema();
    await schema.query(shedlockDdl('shedlock', 'utf8mb4 COLLATE utf8mb4_bin', 128));
    const { prune, ...store } = shedlockTableStore(connectMysql(schema.url).bare, shedlockTable.parse({}));
    return store;
  },
  async 'the PostgreSQL example'() {
    const postgres = new PGlite();
    cleanup(() => postgres.close());
    await postgres.exec(CREATE_TABLE);
    return postgresLockStore(postgres);
  },
};

for (const [title, open] of Object.entries(STORES)) {
  describe(`the lock store on ${title}`, () => {
    let store;
    before(async () => (store = await open()));
    for (const check of lockStoreConformance) it(check.name, () => check.run(store));
  });
}

describe('the PostgreSQL example', () => {
  it('stands in the docs as it is tested', async () => {
    const example = await readFile('examples/postgres/lock-store.ts', 'utf8');
    expect(await readFile('docs/lock-stores.md', 'utf8')).to.include(example);
  });
});

describe('the lock conformance suite', () => {
  let sound;
  before(async () => (sound = await STORES['ShedLock’s Redis keys']()));

  const FAULTS: [fault: string, check: RegExp, change: () => object][] = [
    ['is never held', /one of many/, () => ({ acquire: async () => ({ token: null }) })],
    ['releases for anyone', /has expired/, () => ({ release: ({ name }) => sound.forceRelease(name) })],
    ['ignores the least hold', /time that is asked/, () => ({ release: (claim) => sound.release(claim, 0) })],
    ['does not extend', /lengthens/, () => ({ extend: async () => true })],
    [
      'repeats a token',
      /raises the token/,
      () => ({ acquire: async (claim, ttl) => (await sound.acquire(claim, ttl)) && { token: 1 } }),
    ],
    [
      'folds letter case',
      /any name/,
      () => ({ acquire: (claim, ttl) => sound.acquire({ ...claim, name: claim.name.toLowerCase() }, ttl) }),
    ],
  ];
  for (const [fault, name, change] of FAULTS) {
    it(`fails a store that ${fault}`, async () => {
      const check = lockStoreConformance.find((check) => name.test(check.name))!;
      expect(await rejection(check.run({ ...sound, ...change() }))).to.have.property('code', 'ERR_ASSERTION');
    });
  }
});
