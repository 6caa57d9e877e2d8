import { expect } from 'chai';
import * as fc from 'fast-check';
import { OutcomeRoute } from '../../src/engine/outcome-route.ts';
import { createSchema } from '../support/database.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

/** The share of `count` claims that go apart, when each takes as long as `durationOf` says. */
function shareApart(chooser, count, durationOf) {
  let apart = 0;
  for (let claim = 0; claim < count; claim++) {
    const route = chooser.current;
    if (route === 'apart') apart++;
    chooser.record(durationOf(route, claim));
  }
  return apart / count;
}

describe('the route of outcomes', () => {
  const jitter = fc.array(fc.double({ min: 0.96, max: 1.04, noNaN: true }), { minLength: 1, maxLength: 50 });
  const ratio = fc.double({ min: 1.1, max: 5, noNaN: true });

  it('takes the faster one for nine claims in ten, and follows when that changes', async () => {
    const property = fc.property(fc.integer({ min: 1, max: 500 }), ratio, ratio, jitter, (ms, first, second, noise) => {
      const slowOn = (slow, by) => (route, claim) => ms * (route === slow ? by : 1) * noise[claim % noise.length];
      const chooser = new OutcomeRoute();
      expect(shareApart(chooser, 1000, slowOn('together', first))).to.be.above(0.9);
      shareApart(chooser, 2000, slowOn('apart', second));
      expect(shareApart(chooser, 1000, slowOn('apart', second))).to.be.below(0.1);
    });
    await fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it('is not turned by one stall, wherever that falls', () => {
    for (let stalled = 0; stalled < 64; stalled++) {
      const chooser = new OutcomeRoute();
      const usual = (route) => (route === 'apart' ? 1 : 1.2);
      shareApart(chooser, 1000, usual);
      const share = shareApart(chooser, 640, (route, claim) => (claim === stalled ? 15_000 : usual(route)));
      expect(share).to.be.above(0.9);
    }
  });

  it('keeps to one commit under a clock that stands still', () => {
    expect(shareApart(new OutcomeRoute(), 1000, () => 0)).to.be.below(0.1);
  });

  describe('on a server with a backlog', () => {
    const JOBS = 1500;
    const CLAIM_ALONE = /^(?![^]*tickrow:succeed)[^]*tickrow:claim/;
    const OUTCOMES_ALONE = /^(?![^]*tickrow:claim)[^]*tickrow:succeed/;

    /** Sets a trap once the first jobs have started, and checks that it sprang while there was still a backlog. */
    async function drainsOnceDespite(setTrap) {
      const schema = await createSchema();
      const proxy = await startProxy(schema);
      const scheduler = newScheduler(proxy, { concurrency: 25 });
      const all = Array.from({ length: JOBS }, (_, n) => n);
      await scheduler.enqueueMany('note', all);
      const ran: number[] = [];
      let ranWhenSprung;
      scheduler.handle('note', (n: any) => {
        if (ran.push(n) === 100) void setTrap(proxy).then(() => (ranWhenSprung = ran.length));
      });
      await scheduler.start();
      const unfinished = () => schema.query("SELECT id FROM tickrow_jobs WHERE status <> 'done' OR attempt <> 1");
      await until(async () => (await unfinished()).length === 0, { timeout: 60_000 });
      expect(ranWhenSprung).to.be.below(JOBS - 100);
      expect(ran.sort((a, b) => a - b)).to.deep.equal(all);
    }

    for (const fault of ['cutBefore', 'cutAfter']) {
      it(`runs each job once after ${fault} outcomes that went apart`, () =>
        drainsOnceDespite((proxy) => proxy[fault](OUTCOMES_ALONE)));
      it(`runs each job once after ${fault} a claim that went apart`, () =>
        drainsOnceDespite((proxy) => proxy[fault](CLAIM_ALONE)));
    }
  });
});
