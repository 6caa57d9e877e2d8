import { once } from 'node:events';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { createLocks } from '../../src/locks/index.ts';
import { cleanup } from '../support/cleanup.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { exclusiveWork, hold, listed, rejection, tryLock } from './backends.ts';

const HOUR = 3_600_000;
const lengthOf = ({ lockedAt, lockedUntil }) => lockedUntil - lockedAt;

/** What `withLock` and `locks` do on every store. Call it inside a `describe`. */
export function locksBehaveOn(backend) {
  let a, b, store;
  before(async () => {
    const { url } = await backend.start();
    a = createLocks({ store: await backend.open(url), serverName: 'ä@1', logger: false });
    store = await backend.open(url);
    b = createLocks({ store, serverName: 'b', logger: false });
  });

  it('returns the value, and frees the lock', async () => {
    const outcome = await a.withLock('value', { atMostFor: '10m' }, async () => 42);
    expect(outcome).to.deep.equal({ acquired: true, value: 42, lost: false });
    expect(await tryLock(b, 'value')).to.equal(true);
  });

  it('neither waits nor re-enters', async () => {
    const inner = (locks) => locks.withLock('nested', { atMostFor: '1h' }, () => expect.fail('it ran'));
    const { value } = await a.withLock('nested', { atMostFor: '1h' }, () => Promise.all([inner(a), inner(b)]));
    expect(value).to.deep.equal([{ acquired: false }, { acquired: false }]);
  });

  it('passes a throw on, and frees the lock', async () => {
    const error = new Error('boom');
    expect(await rejection(a.withLock('throw', { atMostFor: '1h' }, () => Promise.reject(error)))).to.equal(error);
    expect(await tryLock(b, 'throw')).to.equal(true);
  });

  it('holds for atLeastFor after quick work, and after a throw', async () => {
    const terms = { atMostFor: '1h', atLeastFor: '10m' };
    await a.withLock('quick', terms, () => {});
    await rejection(a.withLock('thrown', terms, () => expect.fail()));
    for (const name of ['quick', 'thrown']) {
      expect(await tryLock(a, name)).to.equal(false);
      expect(lengthOf(await listed(b, name))).to.be.within(HOUR / 6 - 1, HOUR / 5);
    }
  });

  it('counts atLeastFor from the acquisition', async () => {
    await a.withLock('slow', { atMostFor: '1h', atLeastFor: 300 }, () => {
      const began = performance.now();
      return until(() => performance.now() - began > 300);
    });
    expect(await tryLock(b, 'slow')).to.equal(true);
  });

  for (const [where, other] of Object.entries({ 'another connection': () => b, 'the same one': () => a })) {
    it(`leaves an expired lock with its next holder, on ${where}`, async () => {
      const name = `expires on ${where}`;
      const first = await hold(a, name, { atMostFor: 700 });
      const { signal } = first.lock;
      const second = await until(() => hold(other(), name).catch(() => {}), { interval: 1 });
      expect(signal.reason).to.include({ code: 'LOCK_LOST' });
      expect(second.lock.token).to.be.above(first.lock.token);
      expect(await first.lock.extend()).to.equal(false);
      expect(await first.end()).to.include({ acquired: true, lost: true });
      expect(await tryLock(a, name)).to.equal(false);
      expect(await second.end()).to.include({ lost: false });
    });
  }

  it('outlasts atMostFor after extend, even by more than a timer can count', async () => {
    const { lock, end } = await hold(a, 'extended', { atMostFor: '3s' });
    expect(await lock.extend('60 days')).to.equal(true);
    await once((await hold(a, 'yardstick', { atMostFor: '3.1s' })).lock.signal, 'abort');
    expect(lock.signal.aborted).to.equal(false);
    expect(await tryLock(b, 'extended')).to.equal(false);
    expect(await end()).to.include({ lost: false });
    expect(await lock.extend()).to.equal(false);
    expect(await tryLock(b, 'extended')).to.equal(true);
  });

  it('renews with keepAlive, and notices an operator’s release', async () => {
    const { lock, end } = await hold(a, 'kept', { atMostFor: '4.5s', keepAlive: true });
    const { signal } = lock;
    await until(async () => lengthOf(await listed(b, 'kept')) > 9600);
    expect(signal.aborted).to.equal(false);
    expect(await b.locks.release('kept')).to.equal(true);
    await until(() => signal.aborted);
    expect(signal.reason.message).to.match(/"kept" was taken away/);
    expect(await end()).to.include({ lost: true });
  });

  it('learns of an operator’s release when it ends, and does not hold for atLeastFor then', async () => {
    const { end } = await hold(a, 'forced', { atMostFor: '1h', atLeastFor: '1h' });
    await b.locks.release('forced');
    expect(await end()).to.include({ lost: true });
    expect(await tryLock(b, 'forced')).to.equal(true);
  });

  it('releases only the acquisition that the operator saw', async () => {
    const first = await hold(a, 'seen');
    const stale = await listed(b, 'seen');
    await first.end();
    expect(await b.locks.release('seen', { ifToken: stale.token })).to.equal(false);
    await hold(a, 'seen too');
    const { lock, end } = await hold(a, 'seen');
    for (const options of [{ ifToken: stale.token }, { ifToken: null }, { ifLockedAt: stale.lockedAt - 1 }]) {
      const error = await rejection(b.locks.release('seen', options));
      expect(error.code).to.equal('CONFLICT');
      expect(error.message).to.include('ä@1').and.include(`token ${lock.token}`);
    }
    const { token, lockedAt } = JSON.parse(JSON.stringify(await listed(b, 'seen')));
    expect(await b.locks.release('seen', { ifToken: String(token), ifLockedAt: lockedAt })).to.equal(true);
    expect(await end()).to.include({ lost: true });
    expect(await tryLock(b, 'seen too')).to.equal(false);
  });

  it('spares a holder that comes between the operator’s check and release', async () => {
    const first = await hold(a, 'between');
    async function release(claim, after) {
      await first.end();
      await hold(a, 'between');
      return store.release(claim, after);
    }
    const { locks } = createLocks({ store: { ...store, release } });
    expect((await rejection(locks.release('between', { ifToken: first.lock.token }))).code).to.equal('CONFLICT');
    expect(await tryLock(b, 'between')).to.equal(false);
  });

  it('searches names as plain text in any letter case, even if the store ignores the search', async () => {
    for (const name of ['find Ärger', 'find 100%', 'find 1000', 'Find a.b', 'find a_b']) await hold(a, name);
    const unaware = createLocks({ store: { ...store, list: (after, limit) => store.list(after, limit) } });
    for (const { locks } of [b, unaware]) {
      const found = async (search) => (await locks.list({ search, limit: 1 })).items.map(({ name }) => name);
      expect(await found(' äRGER ')).to.deep.equal(['find Ärger']);
      expect(await found('0%')).to.deep.equal(['find 100%']);
      expect(await found('find a.')).to.deep.equal(['Find a.b']);
      expect(await found('A_B')).to.deep.equal(['find a_b']);
      expect(await found('(\0\ud800')).to.deep.equal([]);
      const { next } = await locks.list({ search: 'D 10', limit: 1 });
      const rest = await locks.list({ search: 'D 10', limit: 1, cursor: next });
      expect([rest.items[0].name, rest.next]).to.deep.equal(['find 1000', null]);
    }
  });

  it('never has two holders, and hands out tokens in order', async () => {
    const { tokens, work } = exclusiveWork();
    const contend = async (locks) => {
      while (tokens.length < 40) await locks.withLock('contended', { atMostFor: '1h' }, work);
    };
    await Promise.all([a, a, a, b, b, b].map(contend));
    expect(tokens).to.deep.equal([...new Set(tokens)].sort((one, other) => one - other));
  });

  it('lists what is held, in pages', async () => {
    const names = ['a', 'b', 'é', '\uffee', '🔒'].map((ending) => `page ${ending}`);
    const { lock } = await hold(a, names[0]);
    for (const name of names.slice(1)) await hold(b, name);
    const all: any[] = [];
    let cursor = null;
    do {
      const { items, next } = await b.locks.list({ limit: 2, cursor });
      expect(items.length).to.be.within(1, 2);
      all.push(...items.filter(({ name }) => name.startsWith('page ')));
      cursor = next;
    } while (cursor);
    expect(all.map(({ name }) => name)).to.deep.equal(names);
    expect(all[0].token).to.equal(lock.token);
    expect(all[0].owner).to.match(/^ä@1:[\da-f-]{36}$/);
    expect(lengthOf(all[0])).to.be.closeTo(HOUR, 1000);
  });

  it('keeps any two names apart, or refuses one at the call', async () => {
    const name = fc.string({ unit: fc.constantFrom(..."aAáß s'\\%_*{}@:\0🔒", '\ud800'), maxLength: 3 });
    const isRefused = (text) => !text || text !== text.trim() || /[\0\ud800]/u.test(text);
    const property = fc.property(name, name, async (one, other) => {
      const nested = a.withLock(one, { atMostFor: '1h' }, () => tryLock(b, other));
      if (isRefused(one) || isRefused(other)) expect((await rejection(nested)).code).to.equal('INVALID_ARGUMENT');
      else expect((await nested).value).to.equal(one !== other);
    });
    const examples = ['Report', 'réport', 'report ', 'report'].map((other): [string, string] => ['report', other]);
    await fc.assert(property, { seed: 5, numRuns: 80, examples });
  });
}

export function survivesOutages(backend) {
  it('rejects while the store is down, and works again once it is back', async () => {
    const proxy = await startProxy(await backend.start());
    const locks = createLocks({ store: await backend.open(proxy.url, { timeout: 300 }), logger: false });
    await until(() => tryLock(locks, 'warm').catch(() => false));
    proxy.refuse();
    proxy.cut();
    const calls = [tryLock(locks, 'down'), locks.locks.list(), locks.locks.release('other')];
    for (const error of await Promise.all(calls.map(rejection))) expect(error.code).to.equal('DATABASE_UNAVAILABLE');
    proxy.resume();
    await until(() => tryLock(locks, 'down').catch(() => false));
  });
}

export function usesTheStoresClock(backend) {
  it('judges expiry and makes tokens by the store’s clock', async () => {
    const locks = createLocks({ store: await backend.open((await backend.start()).url) });
    const { lock } = await hold(locks, 'clock');
    const RealDate = Date;
    const tomorrow = () => RealDate.now() + 24 * HOUR;
    cleanup(() => (globalThis.Date = RealDate));
    globalThis.Date = new Proxy(RealDate, {
      construct: (_, args) => (args.length ? Reflect.construct(RealDate, args) : new RealDate(tomorrow())),
      get: (_, key) => (key === 'now' ? tomorrow : RealDate[key]),
    });
    const fresh = createLocks({ store: await backend.open((await backend.start()).url) });
    expect(await tryLock(fresh, 'clock')).to.equal(false);
    expect((await hold(fresh, 'clock too')).lock.token).to.be.closeTo(lock.token, HOUR * 1000);
  });
}
