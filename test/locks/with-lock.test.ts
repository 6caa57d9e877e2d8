import { expect } from 'chai';
import { createLocks } from '../../src/locks/index.ts';
import { until } from '../support/until.ts';
import { BACKENDS, hold, listed, rejection } from './backends.ts';
import { locksBehaveOn } from './behaviour.ts';

for (const backend of BACKENDS) describe(`withLock on ${backend.title}`, () => locksBehaveOn(backend));

describe('an acquisition that got no reply', () => {
  it('is freed even if it reaches the store after the first try to free it', async () => {
    let [held, freed] = [false, false];
    const store: any = {
      acquire: () => Promise.reject(new Error('The connection broke')),
      async release() {
        [freed, held] = [held, !held];
        return freed;
      },
    };
    for (const name of ['extend', 'forceRelease', 'list']) store[name] = () => expect.fail(name);
    await rejection(
      createLocks({ store, logger: false }).withLock('x', { atMostFor: '1h' }, () => expect.fail('it ran')),
    );
    await until(() => freed);
  });

  /** Holds a lock and extends it by ten hours. Then its first request arrives, and sets it back to `atMostFor`. */
  async function undoExtension(atMostFor: string) {
    const [mysql] = BACKENDS;
    const direct = await mysql.open((await mysql.start()).url);
    let arrive;
    function acquire(claim, ttl) {
      if (arrive) return direct.acquire(claim, ttl);
      arrive = () => direct.acquire(claim, ttl);
      return Promise.reject(new Error('The connection broke'));
    }
    const store = { ...direct, acquire };
    const held = await hold(createLocks({ store, logger: false }), 'x', { atMostFor });
    await held.lock.extend('10h');
    await arrive();
    return { ...held, store, rival: createLocks({ store: direct }) };
  }

  it('does not cost the holder an extension, if it arrives after one', async () => {
    const { end, rival } = await undoExtension('30s');
    const { lockedUntil } = await listed(rival, 'x');
    await until(async () => (await listed(rival, 'x')).lockedUntil - lockedUntil > 1000, { interval: 200 });
    expect(await end()).to.include({ lost: false });
  });

  it('leaves no holder unaware that it has undone an extension, if renewals then fail', async () => {
    const { lock, store, rival } = await undoExtension('6s');
    store.extend = () => Promise.reject(new Error('The connection broke'));
    await until(async () => lock.signal.aborted || !(await listed(rival, 'x')));
    expect(lock.signal.aborted).to.equal(true);
  });
});

describe('withLock’s arguments', () => {
  const untouched = () => expect.fail('the store was asked');
  const store: any = Object.fromEntries(
    ['acquire', 'extend', 'release', 'forceRelease', 'list'].map((name) => [name, untouched]),
  );
  const { withLock, locks }: any = createLocks({ store });
  const work = () => {};

  const REFUSED: [RegExp, () => unknown][] = [
    [/name: must be at most 128 characters/, () => withLock('x'.repeat(129), { atMostFor: 1 }, work)],
    [/expected options, such as/, () => withLock('x', work)],
    [/atMostFor: expected a number of milliseconds/, () => withLock('x', {}, work)],
    [/atMostFor: expected a duration above 0/, () => withLock('x', { atMostFor: 0 }, work)],
    [/unknown option "lockAtLeastFor"/, () => withLock('x', { atMostFor: 1, lockAtLeastFor: 1 }, work)],
    [/atLeastFor must not be longer/, () => withLock('x', { atMostFor: '1m', atLeastFor: '2m' }, work)],
    [/third argument: expected a function/, () => withLock('x', { atMostFor: 1 })],
    [/limit/, () => locks.list({ limit: 1001 })],
    [/cursor/, () => locks.list({ cursor: 'x' })],
    [/locks.release: name/, () => locks.release(false)],
    [/unknown option "token"/, () => locks.release('x', { token: 1 })],
    [/ifToken/, () => locks.release('x', { ifToken: '' })],
    [/prefix: must not be empty/, () => locks.prune('')],
    [/store: expected a lock store/, async () => createLocks({ store: {} as any })],
  ];
  for (const [message, call] of REFUSED) {
    it(`refuses with ${message}`, async () => {
      const error = await rejection(call());
      expect(error.code).to.equal('INVALID_ARGUMENT');
      expect(error.message).to.match(message);
    });
  }
});
