import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { inspect } from 'node:util';
import { expect } from 'chai';
import { createClient as createClient4 } from 'redis4';
import { createLocks } from '../../src/locks/index.ts';
import { redisLockStore } from '../../src/adapters/redis/index.ts';
import { cleanup } from '../support/cleanup.ts';
import { startProxy } from '../support/proxy.ts';
import { startRedis } from '../support/redis.ts';
import { until } from '../support/until.ts';
import {
  BACKENDS,
  connectCluster,
  connectIoredis,
  connectRedis,
  hold,
  listed,
  rejection,
  startRedisCluster,
  tryLock,
} from './backends.ts';
import { survivesOutages } from './behaviour.ts';

const HOUR = 3_600_000;

/** Passes traffic on, and counts the times that a request follows a reply. */
async function countTrips(url) {
  const target = new URL(url);
  const counter = { url, trips: 0 };
  const listener = createServer((client) => {
    const server = connect(Number(target.port || 3306), target.hostname);
    let replied = true;
    client.on('data', () => ((counter.trips += Number(replied)), (replied = false)));
    server.on('data', () => (replied = true));
    client.pipe(server).pipe(client);
    for (const socket of [client, server]) socket.on('error', () => {});
  }).listen(0, '127.0.0.1');
  await once(listener, 'listening');
  cleanup(() => void listener.close());
  counter.url = Object.assign(new URL(url), { host: `127.0.0.1:${(listener.address() as any).port}` }).href;
  return counter;
}

for (const backend of BACKENDS) {
  describe(`locks on ${backend.title}, over a faulty network`, () => {
    let server, direct;
    before(async () => {
      server = await backend.start();
      direct = createLocks({ store: await backend.open(server.url), logger: false });
    });

    async function behindProxy() {
      const proxy = await startProxy(server);
      const warnings: string[] = [];
      const keep = (_fields, message) => warnings.push(message);
      const logger = { debug: keep, info: keep, warn: keep, error: keep };
      const locks = createLocks({ store: await backend.open(proxy.url), logger });
      await tryLock(locks, 'warm');
      return { proxy, locks, warnings, outage: () => (proxy.refuse(), proxy.cut()) };
    }

    it('takes two round trips to acquire and release, for a new name and for an old one', async () => {
      const counter = await countTrips(server.url);
      const locks = createLocks({ store: await backend.open(counter.url) });
      await tryLock(locks, 'warm');
      for (const expected of [counter.trips + 2, counter.trips + 4]) {
        expect(await tryLock(locks, 'counted')).to.equal(true);
        expect(counter.trips).to.equal(expected);
      }
    });

    survivesOutages({ ...backend, start: () => server });

    it('runs the work when the reply to its acquisition is lost', async () => {
      const { proxy, locks } = await behindProxy();
      const cut = proxy.cutAfter(backend.acquisition);
      const { lock, end } = await hold(locks, 'no reply');
      await cut;
      expect(await listed(direct, 'no reply')).to.include({ token: lock.token });
      expect(await end()).to.include({ lost: false });
    });

    it('frees the lock when its release is lost on the way', async () => {
      const { proxy, locks } = await behindProxy();
      const { end } = await hold(locks, 'resent');
      void proxy.cutBefore(backend.change);
      expect(await end()).to.include({ lost: false });
      expect(await tryLock(direct, 'resent')).to.equal(true);
    });

    it('reports no loss when the reply to its release is lost', async () => {
      const { proxy, locks } = await behindProxy();
      const { end } = await hold(locks, 'freed');
      void proxy.cutAfter(backend.change);
      expect(await end()).to.include({ lost: false });
      expect(await tryLock(direct, 'freed')).to.equal(true);
    });

    it('returns the value though the lock cannot be released', async () => {
      const { locks, outage, warnings } = await behindProxy();
      const outcome = await locks.withLock('stuck', { atMostFor: '1h' }, () => (outage(), 42));
      expect(outcome).to.deep.equal({ acquired: true, value: 42, lost: false });
      expect(warnings).to.deep.equal(['A lock could not be released']);
    });

    it('aborts before another can acquire, though the reply was slow and renewals stall', async () => {
      const { proxy, locks } = await behindProxy();
      proxy.delay(150);
      const { signal } = (await hold(locks, 'cut off', { atMostFor: '1.5s', keepAlive: true })).lock;
      proxy.stall();
      cleanup(() => (proxy.delay(0), proxy.resume()));
      const attempt = () => direct.withLock('cut off', { atMostFor: '1h' }, () => signal.aborted);
      const outcome = await until(() => attempt().then((one) => one.acquired && one), { interval: 1 });
      expect(outcome.value).to.equal(true);
    });

    it('keeps a lock alive through a lost renewal', async () => {
      const { proxy, locks } = await behindProxy();
      const { end } = await hold(locks, 'renewed', { atMostFor: '3s', keepAlive: true });
      await proxy.cutBefore(backend.change);
      const { lockedUntil } = await listed(direct, 'renewed');
      await until(async () => (await listed(direct, 'renewed')).lockedUntil > lockedUntil);
      expect(await end()).to.include({ lost: false });
    });

    it('does not start work under a lock that ran out on its way', async () => {
      const { proxy, locks } = await behindProxy();
      proxy.delay(60);
      const error = await rejection(locks.withLock('late', { atMostFor: 100 }, () => expect.fail('it ran')));
      expect(error.code).to.equal('TIMEOUT');
    });

    it('shows the loss at once after the event loop was blocked', async () => {
      const outcome = await direct.withLock('blocked', { atMostFor: 500 }, (lock) => {
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
        return lock.signal.aborted;
      });
      expect(outcome).to.deep.equal({ acquired: true, value: true, lost: true });
    });

    it('frees a lock that it took and could not learn of', async () => {
      const store = await backend.open(server.url);
      const acquire = (claim, ttl) => store.acquire(claim, ttl).then(() => Promise.reject(new Error('reset')));
      const error = await rejection(tryLock(createLocks({ store: { ...store, acquire } }), 'orphan'));
      expect(error.message).to.equal('reset');
      await until(() => tryLock(direct, 'orphan'));
    });

    for (const ending of ['failed', 'ran', 'found it held']) {
      it(`frees a lock that a delayed request took after its caller ${ending}`, async () => {
        const store = await backend.open(server.url);
        const delayed = [];
        const acquire = (claim, ttl) => {
          if (delayed.length > 0 && ending !== 'failed') return store.acquire(claim, ttl);
          delayed.push(() => store.acquire(claim, ttl));
          return Promise.reject(new Error('no reply'));
        };
        const name = `delayed, ${ending}`;
        const rival = ending === 'found it held' ? await hold(direct, name) : undefined;
        const outcome = await tryLock(createLocks({ store: { ...store, acquire } }), name).catch(() => 'failed');
        expect(outcome).to.equal({ failed: 'failed', ran: true, 'found it held': false }[ending]);
        await rival?.end();
        for (const arrive of delayed) {
          expect(await arrive()).not.to.equal(null);
          await until(() => tryLock(direct, name));
        }
      });
    }

    it('ends a lock at atLeastFor, though a delayed renewal arrives after its release', async () => {
      const store = await backend.open(server.url);
      let arrive;
      const extend = (claim, ttl) => {
        arrive = () => store.extend(claim, ttl);
        return Promise.reject(new Error('no reply'));
      };
      const terms = { atMostFor: '10h', atLeastFor: '1h' };
      const locks = createLocks({ store: { ...store, extend } });
      await locks.withLock('renewed late', terms, (lock) => rejection(lock.extend()));
      expect(await arrive()).to.equal(true);
      await until(async () => {
        const { lockedAt, lockedUntil } = await listed(direct, 'renewed late');
        return lockedUntil - lockedAt < 2 * HOUR;
      });
    });

    it('frees a lock once the store is back, if its release failed', async () => {
      const { proxy, locks, outage } = await behindProxy();
      await locks.withLock('released late', { atMostFor: '1h' }, outage);
      proxy.resume();
      await until(() => tryLock(direct, 'released late'));
    });
  });
}

describe('locks on Redis', () => {
  const tokenOf = async (locks, name = 'x') =>
    (await locks.withLock(name, { atMostFor: '1h' }, (lock) => lock.token)).value;

  it('raises the token after a restart that lost every key, and while the clock is behind it', async () => {
    const server = await startRedis();
    const client = connectIoredis(server.url);
    const locks = createLocks({ store: redisLockStore(client) });
    const before = await tokenOf(locks);
    await server.kill();
    await server.start();
    expect(await client.dbsize()).to.equal(0);
    expect(await tokenOf(locks)).to.be.above(before);
    await client.set('{tickrow}:token', '8000000000000001');
    expect(await tokenOf(locks)).to.equal(8_000_000_000_000_002);
  });

  it('reports no loss when a cluster’s reply to a release is lost', async () => {
    const cluster = await startRedisCluster();
    const proxy = await startProxy(cluster);
    const natMap = () => ({ host: '127.0.0.1', port: Number(new URL(proxy.url).port) });
    const locks = createLocks({ store: redisLockStore(connectCluster(proxy.url, { natMap })), logger: false });
    const { end } = await hold(locks, 'freed');
    const cut = proxy.cutAfter(/if not mine then return 0/);
    expect(await end()).to.include({ lost: false });
    await cut;
    expect(await tryLock(locks, 'freed')).to.equal(true);
  });

  it('leaves the next holder alone when an operator’s release is sent again', async () => {
    const redis = await startRedis();
    const proxy = await startProxy(redis);
    const client = connectIoredis(proxy.url, { retryStrategy: () => HOUR });
    const [operator, direct] = [client, connectIoredis(redis.url)].map((each) =>
      createLocks({ store: redisLockStore(each, { timeout: '1m' }), logger: false }),
    );
    await hold(direct, 'contested');
    const cut = proxy.cutAfter(/endIn\(0\)/);
    const releasing = operator.locks.release('contested').catch(() => {});
    await cut;
    const { lock } = await hold(direct, 'contested');
    await until(() => client.status === 'reconnecting');
    await client.connect();
    await releasing;
    expect(await listed(direct, 'contested')).to.include({ token: lock.token });
  });

  it('keeps one key for any number of past names, under its prefix', async () => {
    const client = await connectRedis((await startRedis()).url);
    const locks = createLocks({ store: redisLockStore(client, { prefix: 'shop' }) });
    for (let order = 0; order < 20; order++) await tokenOf(locks, `order ${order}`);
    expect(await client.keys('*')).to.deep.equal(['{shop}:token']);
  });

  it('says that a password was refused, without showing it', async () => {
    const { url } = await startRedis({ flags: ['--requirepass', 'right'] });
    const store = redisLockStore(connectIoredis(url, { password: 'hunter2' }));
    const error = await rejection(tryLock(createLocks({ store }), 'x'));
    expect(error.code).to.equal('ACCESS_DENIED');
    expect(inspect(error, { depth: null })).not.to.include('hunter2');
  });

  it('works through node-redis 4, in legacyMode too', async () => {
    const { url } = await startRedis();
    for (const legacyMode of [false, true]) {
      const client = createClient4({ url, legacyMode });
      await client.connect();
      cleanup(() => client.disconnect());
      const locks = createLocks({ store: redisLockStore(client) });
      const outcome = await locks.withLock('x', { atMostFor: '1h' }, () => tryLock(locks, 'x'));
      expect(outcome).to.deep.equal({ acquired: true, value: false, lost: false });
    }
  });

  it('refuses a client that only takes callbacks', async () => {
    const legacy = (await connectRedis((await startRedis()).url)).legacy();
    const error = await rejection((async () => tryLock(createLocks({ store: redisLockStore(legacy as any) }), 'x'))());
    expect(error.code).to.equal('INVALID_ARGUMENT');
    expect(error.message).to.match(/takes callbacks/);
  });

  it('refuses what is not a client, and an unknown option', () => {
    expect(() => redisLockStore('redis://localhost' as any)).to.throw(/expected a redis or ioredis client/);
    expect(() => redisLockStore({ eval: async () => 0 }, { keyPrefix: 'x' } as any)).to.throw(/"keyPrefix"/);
  });
});
