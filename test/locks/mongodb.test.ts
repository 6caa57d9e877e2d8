import { inspect } from 'node:util';
import { expect } from 'chai';
import { MongoClient } from 'mongodb';
import { findJava } from '../../scripts/services/java.ts';
import { findMongod, startPrivateMongo } from '../../scripts/services/mongodb.ts';
import { createLocks, mongoLockStore } from '../../src/adapters/mongodb/index.ts';
import { runCoordinator } from '../../src/adapters/node-cron/index.ts';
import { lockStoreConformance } from '../../src/testing/lock-conformance.ts';
import { cleanup } from '../support/cleanup.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { hold, needs, rejection, tryLock } from './backends.ts';
import { locksBehaveOn, survivesOutages, usesTheStoresClock } from './behaviour.ts';
import { sharesWithJava, startJava } from './java.ts';

function connect(url, options = {}) {
  const client = new MongoClient(url, options);
  cleanup(() => client.close());
  return client.db();
}

describe('locks on MongoDB', () => {
  needs('MongoDB', findMongod);
  let server, db;
  // A replica set, as in production, where a write waits for a majority.
  before(async () => {
    server = await startPrivateMongo({ flags: ['--replSet', 'locks'] });
    cleanup(server.destroy);
    db = connect(server.url);
    await db
      .admin()
      .command({ replSetInitiate: { _id: 'locks', members: [{ _id: 0, host: `127.0.0.1:${server.port}` }] } });
    await until(async () => (await db.command({ hello: 1 })).isWritablePrimary);
  });
  const backend = { start: () => server, open: (url, options?) => mongoLockStore(connect(url), options) };

  const STORES = {
    'its own documents': () => mongoLockStore(db, { collection: 'checked' }),
    'a client with other settings': () =>
      mongoLockStore(connect(server.url, { w: 0, useBigInt64: true, raw: true }), { collection: 'unusual' }),
    'ShedLock’s documents': () => ({ ...mongoLockStore(db, { shedlock: true, collection: 'shed' }), prune: undefined }),
  };
  for (const [title, open] of Object.entries(STORES)) {
    describe(`with ${title}`, () => {
      for (const check of lockStoreConformance) it(check.name, () => check.run(open()));
    });
  }

  describe('through withLock', () => {
    locksBehaveOn(backend);
    survivesOutages(backend);
    usesTheStoresClock(backend);
  });

  describe('shared with ShedLock', () => {
    needs('Java', findJava);
    const open = async () => ({
      node: createLocks({ store: mongoLockStore(db, { shedlock: true }), logger: false }),
      java: await startJava('mongodb', server.url, db.databaseName),
    });
    sharesWithJava(open, { checksOnUnlock: false });
  });

  describe('by itself', () => {
    const namesIn = (collection) => db.collection(collection).distinct('_id');

    it('reads an owner as text, and not as a field', async () => {
      const locks = createLocks({ store: mongoLockStore(db), serverName: '$lockedBy' });
      const { end } = await hold(locks, '$owner');
      expect(await tryLock(locks, '$owner')).to.equal(false);
      expect(await end()).to.include({ lost: false });
    });

    it('runs the work when the reply to its acquisition is lost', async () => {
      const proxy = await startProxy(server);
      const locks = createLocks({ store: mongoLockStore(connect(proxy.url, { retryWrites: false })) });
      const cut = proxy.cutAfter(/findAndModify/);
      const { end } = await hold(locks, 'no reply');
      await cut;
      expect(await end()).to.include({ lost: false });
    });

    it('does not send a request after its caller was told that it failed', async () => {
      const proxy = await startProxy(server);
      const locks = createLocks({ store: mongoLockStore(connect(proxy.url), { timeout: 300 }), logger: false });
      await until(() => tryLock(locks, 'warm').catch(() => false));
      proxy.refuse();
      proxy.cut();
      await rejection(locks.locks.release('taken since'));
      const { end } = await hold(createLocks({ store: mongoLockStore(db) }), 'taken since');
      proxy.resume();
      await until(() => tryLock(locks, 'back').catch(() => false));
      expect(await end()).to.include({ lost: false });
    });

    it('prunes what has been free for a minute, unless its token is ahead of the clock', async () => {
      const at = (ms) => new Date(Date.now() + ms);
      await db.collection('pruned').insertMany([
        { _id: 'old', token: 1, lockUntil: at(-120_000) },
        { _id: 'a.recent', token: 1, lockUntil: at(-10_000) },
        { _id: 'abrecent', token: 1, lockUntil: at(-10_000) },
        { _id: 'ahead', token: 8e15, lockUntil: at(-120_000) },
      ]);
      const locks = createLocks({ store: mongoLockStore(db, { collection: 'pruned' }) });
      await tryLock(locks, 'user');
      expect(await namesIn('pruned')).to.have.members(['a.recent', 'abrecent', 'ahead', 'user']);
      await locks.locks.prune('a.');
      expect(await namesIn('pruned')).to.have.members(['abrecent', 'ahead', 'user']);
      expect((await hold(locks, 'ahead')).lock.token).to.equal(8e15 + 1);
    });

    it('prunes only node-cron’s slots from ShedLock’s collection', async () => {
      const locks = createLocks({ store: mongoLockStore(db, { shedlock: true, collection: 'kept' }) });
      await db.collection('kept').insertMany(['java', '~node-cron:x'].map((_id) => ({ _id, lockUntil: new Date(0) })));
      await tryLock(locks, 'user');
      await runCoordinator(locks).onComplete('x');
      expect((await rejection(locks.locks.prune('j'))).code).to.equal('INVALID_ARGUMENT');
      expect(await namesIn('kept')).to.have.members(['java', 'user']);
    });

    it('says that a password was refused, without showing it', async () => {
      const store = mongoLockStore(connect(server.url, { auth: { username: 'app', password: 'hunter2' } }));
      const error = await rejection(tryLock(createLocks({ store }), 'x'));
      expect(error.code).to.equal('ACCESS_DENIED');
      expect(inspect(error, { depth: null })).not.to.include('hunter2');
    });

    it('says why the server refused a command', async () => {
      await db.createCollection('strict', { validator: { never: { $exists: true } } });
      const error = await rejection(tryLock(createLocks({ store: mongoLockStore(db, { collection: 'strict' }) }), 'x'));
      expect(error.code).to.equal('DATABASE_ERROR');
      expect(error.message).to.match(/failed validation/);
    });
  });
});

describe('mongoLockStore', () => {
  it('refuses a client in place of a database, and an unknown option', () => {
    const client = new MongoClient('mongodb://127.0.0.1');
    expect(() => mongoLockStore(client as any)).to.throw(/such as client.db\(\)/);
    expect(() => mongoLockStore(client.db(), { table: 'x' } as any)).to.throw(/unknown option "table"/);
  });
});
