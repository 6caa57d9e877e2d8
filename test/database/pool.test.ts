import { expect } from 'chai';
import { Pool } from '../../src/store/database/pool.ts';

describe('a pool with a reserved connection', () => {
  it('serves each kind of work in order, and never lends slow work the last connection', async () => {
    const pool = new Pool<any>(2, async () => ({ usable: true }), 1);
    const served = new Map();
    const ask = (name) => void pool.acquire(name.startsWith('quick')).then((lent) => served.set(name, lent));
    const afterRelease = async (name?) => {
      if (name) pool.release(served.get(name));
      await new Promise(setImmediate);
      return [...served.keys()].at(-1);
    };
    ['slow 1', 'slow 2', 'quick 1', 'quick 2', 'slow 3', 'quick 3'].forEach(ask);
    expect(await afterRelease()).to.equal('quick 1');
    expect(await afterRelease('slow 1')).to.equal('slow 2');
    expect(await afterRelease('slow 2')).to.equal('quick 2');
    expect(await afterRelease('quick 1')).to.equal('slow 3');
    expect(await afterRelease('quick 2')).to.equal('quick 3');
  });
});

describe('a pool with a spare connection still opening', () => {
  /** Two callers were served by the first connection, which has since closed. A third waits for the second. */
  async function withSpareOpening() {
    const openings = [];
    const pool = new Pool<any>(2, () => new Promise((resolve, reject) => openings.push({ resolve, reject })));
    const [first, second] = [pool.acquire(), pool.acquire()];
    const connection = { usable: true, close() {} };
    openings[0].resolve(connection);
    pool.release(await first);
    pool.release(await second);
    connection.usable = false;
    const third = pool.acquire();
    openings[1].reject(new Error('old failure'));
    await new Promise(setImmediate);
    return { openings, third };
  }

  it('opens another for a later caller if that one fails', async () => {
    const { openings, third } = await withSpareOpening();
    const fresh = { usable: true };
    openings[2].resolve(fresh);
    expect(await third).to.equal(fresh);
  });

  it('tells the caller if the next fails too', async () => {
    const { openings, third } = await withSpareOpening();
    openings[2].reject(new Error('new failure'));
    expect(await third.catch((error) => error.message)).to.equal('new failure');
  });
});
