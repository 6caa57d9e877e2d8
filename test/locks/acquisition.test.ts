import { expect } from 'chai';
import { createLocks } from '../../src/locks/index.ts';
import { until } from '../support/until.ts';
import { BACKENDS, hold, listed, rejection } from './backends.ts';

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
