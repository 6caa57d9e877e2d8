import { expect } from 'chai';
import * as fc from 'fast-check';
import { hear, judge, silenceOf, type Reaper, type Observed } from '../../src/model/liveness.ts';

const LOCK_GONE = { frozenAfter: 300_000, lockHeld: false, sameDatabase: true, watchedThroughout: true };
const liveness = (silentFor: number, server: Partial<Observed> = {}, reaper: Partial<Reaper> = {}) =>
  judge({ ...LOCK_GONE, silentFor, ...server }, { seesOwnLock: true, connectedFor: 3_600_000, ...reaper });

describe('telling dead from busy', () => {
  it('takes a server whose lock is gone for dead after 5 s of silence', () => {
    expect([liveness(4999), liveness(5000)]).to.deep.equal(['alive', 'dead']);
  });

  it('makes a reaper that has just connected wait 30 s, however long the silence', () => {
    const asNewcomer = (connectedFor: number) => liveness(3_600_000, { watchedThroughout: false }, { connectedFor });
    expect([asNewcomer(29_999), asNewcomer(30_000)]).to.deep.equal(['alive', 'dead']);
  });

  for (const [reason, server, reaper] of [
    ['its lock is held', { lockHeld: true }, {}],
    ['the database restarted since it took its lock', { sameDatabase: false }, {}],
    ['a proxy hides the locks', {}, { seesOwnLock: false }],
  ] as const) {
    it(`waits for frozenAfter if ${reason}`, () => {
      expect([liveness(299_999, server, reaper), liveness(300_000, server, reaper)]).to.deep.equal(['alive', 'frozen']);
    });
  }

  it('counts no more silence than it has watched, whatever the database’s clock does', async () => {
    const property = fc.property(fc.array(fc.tuple(fc.boolean(), fc.integer()), { minLength: 1 }), (looks) => {
      let [heard, beat, beatAt] = [hear(undefined, 0, 0, 0), 0, 0];
      looks.forEach(([beaten, ageByDatabase], index) => {
        const now = 1500 * (index + 1);
        if (beaten) [beat, beatAt] = [beat + 1, now];
        heard = hear(heard, beat, ageByDatabase, now, now - 1500);
        expect(silenceOf(heard, 300_000, now)).to.be.within(now - beatAt, now - beatAt + 1500);
      });
    });
    await fc.assert(property, { seed: 5, numRuns: 200 });
  });

  it('believes in a silence from before it began once it has watched for 30 s', () => {
    const heard = hear(undefined, 1, 3_600_000, 0);
    expect([29_999, 30_000].map((now) => silenceOf(heard, 300_000, now))).to.deep.equal([29_999, 3_630_000]);
  });

  it('never takes a liveness back as the silence goes on, and never calls a lock holder dead', async () => {
    const span = fc.nat(400_000);
    const flag = fc.boolean();
    const servers = fc.record({
      silentFor: span,
      frozenAfter: span,
      lockHeld: flag,
      sameDatabase: flag,
      watchedThroughout: flag,
    });
    const property = fc.property(
      servers,
      fc.record({ seesOwnLock: flag, connectedFor: span }),
      span,
      (server, reaper, wait) => {
        const later = judge(
          { ...server, silentFor: server.silentFor + wait },
          { ...reaper, connectedFor: reaper.connectedFor + wait },
        );
        if (judge(server, reaper) !== 'alive') expect(later).to.not.equal('alive');
        if (server.lockHeld) expect(later).to.not.equal('dead');
      },
    );
    await fc.assert(property, { seed: 5, numRuns: 2000 });
  });
});
