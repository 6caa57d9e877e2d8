import { expect } from 'chai';
import * as fc from 'fast-check';
import { Client } from 'hazelcast-client';
import { hazelcastConfig, startPrivateHazelcast } from '../../scripts/services/hazelcast.ts';
import { findJava } from '../../scripts/services/java.ts';
import { createLocks, hazelcastLockStore } from '../../src/adapters/hazelcast/index.ts';
import { readJavaObject, writeJavaObject } from '../../src/adapters/hazelcast/java-objects.ts';
import { lockStoreConformance } from '../../src/testing/lock-conformance.ts';
import { cleanup } from '../support/cleanup.ts';
import { hold, needs, rejection, tryLock } from './backends.ts';
import { locksBehaveOn, usesTheStoresClock } from './behaviour.ts';
import { sharesWithJava, startJava } from './java.ts';

async function connect(url, config = {}) {
  const client = await Client.newHazelcastClient({ ...hazelcastConfig(url), ...config });
  cleanup(() => client.shutdown());
  return client;
}

describe('locks on Hazelcast', () => {
  needs('Java', findJava);
  let server, client;
  before(async () => {
    server = await startPrivateHazelcast();
    cleanup(server.destroy);
    client = await connect(server.url);
  });
  const backend = {
    start: () => server,
    open: async (url, options?) => hazelcastLockStore(await connect(url), options),
  };

  // Expiry takes up to two seconds here, so the checks run side by side.
  for (const shedlock of [false, true]) {
    describe(shedlock ? 'with ShedLock’s entries' : 'with its own entries', () => {
      let runs;
      before(async () => {
        const cached = await connect(server.url, { nearCaches: { '*': { invalidateOnChange: false } } });
        const store = hazelcastLockStore(cached, { shedlock, map: `checked ${shedlock}`, timeout: '30s' });
        runs = await Promise.allSettled(lockStoreConformance.map((check) => check.run(store)));
      });
      for (const [index, { name }] of lockStoreConformance.entries()) {
        it(name, () => {
          if (runs[index].status === 'rejected') throw runs[index].reason;
        });
      }
    });
  }

  describe('through withLock', () => {
    locksBehaveOn(backend);
    usesTheStoresClock(backend);
  });

  describe('shared with ShedLock', () => {
    const open = async () => ({
      node: createLocks({ store: hazelcastLockStore(client, { shedlock: true }), logger: false }),
      java: await startJava('hazelcast', new URL(server.url).host),
    });
    sharesWithJava(open, { recordsHolder: false });
  });

  describe('by itself', () => {
    it('prunes what has been free for a minute, unless its token is ahead of the clock', async () => {
      const map = await client.getMap('pruned');
      const free = (token, ms) => JSON.stringify({ owner: '', token, lockedAt: 1, lockUntil: Date.now() - ms });
      await map.putAll(Array.from({ length: 1500 }, (_, order) => [`order:${order}`, free(1, 120_000)]));
      await map.putAll(Object.entries({ recent: free(1, 10_000), ahead: free(8e15, 120_000), other: 'not a lock' }));
      const locks = createLocks({ store: hazelcastLockStore(client, { map: 'pruned', timeout: '30s' }) });
      for (let batch = 0; batch < 2; batch++) await tryLock(locks, 'user');
      expect(await map.keySet()).to.have.members(['recent', 'ahead', 'other', 'user']);
      await locks.locks.prune('re');
      expect(await map.keySet()).to.have.members(['ahead', 'other', 'user']);
      expect((await hold(locks, 'ahead')).lock.token).to.equal(8e15 + 1);
    });

    it('rejects while the cluster is frozen, and takes no lock when it wakes', async () => {
      const locks = createLocks({ store: hazelcastLockStore(client, { timeout: 300 }), logger: false });
      process.kill(server.pid(), 'SIGSTOP');
      const errors = await Promise.all([tryLock(locks, 'frozen'), locks.locks.list()].map(rejection)).finally(() =>
        process.kill(server.pid(), 'SIGCONT'),
      );
      for (const error of errors) expect(error.code).to.equal('DATABASE_UNAVAILABLE');
      expect(await tryLock(createLocks({ store: hazelcastLockStore(client) }), 'frozen')).to.equal(true);
    });

    it('refuses to lock in a map of the other format, and names the options', async () => {
      const open = (shedlock) => createLocks({ store: hazelcastLockStore(client, { map: 'mixed', shedlock }) });
      for (const shedlock of [false, true]) {
        await hold(open(shedlock), `held ${shedlock}`);
        const error = await rejection(tryLock(open(!shedlock), `held ${shedlock}`));
        expect(error.code).to.equal('DATABASE_ERROR');
        expect(error.message).to.match(/`map` and `shedlock`/);
      }
    });
  });
});

describe('hazelcastLockStore', () => {
  it('refuses a client that was not awaited, and an unknown option', () => {
    expect(() => hazelcastLockStore(Promise.resolve() as any)).to.throw(/newHazelcastClient\(\) resolves to/);
    expect(() => hazelcastLockStore({ getMap: async () => {} }, { name: 'x' } as any)).to.throw(/unknown option/);
  });

  it('reads any text and time that it writes for Java, and refuses a stream that is cut short', async () => {
    const fields = fc.record({
      name: fc.string({ unit: 'binary' }),
      at: fc.date({ min: new Date(0), noInvalidDate: true }),
    });
    const property = fc.property(fields, fc.nat(), (object, length) => {
      const stream = writeJavaObject({ name: 'Lock', serialVersionUID: -1n }, object);
      expect(readJavaObject(stream)).to.deep.equal(object);
      expect(() => readJavaObject(stream.subarray(0, length % stream.length))).to.throw();
    });
    await fc.assert(property, { seed: 3, numRuns: 200 });
  });
});
