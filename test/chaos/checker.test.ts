import { expect } from 'chai';
import * as fc from 'fast-check';
import { calmTime } from '../../chaos/check/calm.ts';
import { reapedFairly } from '../../chaos/check/claims.ts';
import { crowds } from '../../chaos/check/crowding.ts';
import { withinConcurrency } from '../../chaos/check/limits.ts';
import { attemptsHaveCauses, dueJobsStart, stallsReported } from '../../chaos/check/progress.ts';
import { FAULT_NAMES, faultOf } from '../../chaos/driver/faults.ts';
import { planFaults } from '../../chaos/driver/plan.ts';

describe('the plan of a chaos round', () => {
  it('follows from its seed, holds every kind, and spares one host the loss of its claims', async () => {
    const holds = (seed, count) => {
      const plan = planFaults(seed, FAULT_NAMES, count, 60_000);
      expect(plan)
        .to.deep.equal(planFaults(seed, FAULT_NAMES, count, 60_000))
        .and.have.length(count);
      expect(plan).not.to.deep.equal(planFaults(`${seed}x`, FAULT_NAMES, count, 60_000));
      expect([...new Set(plan.map(({ name }) => name))]).to.have.members(FAULT_NAMES);
      expect(plan.filter(({ name, host }) => host === 'a' && faultOf(name).fatal)).to.be.empty;
    };
    await fc.assert(fc.property(fc.string(), fc.integer({ min: FAULT_NAMES.length, max: 100 }), holds), {
      seed: 1,
      numRuns: 20,
    });
  });
});

describe('the chaos checker', () => {
  it('finds a crowd exactly when some moment has too many', async () => {
    const spans = fc.array(fc.tuple(fc.nat(20), fc.nat(20)), { maxLength: 10 });
    const agrees = (items, limit) => {
      const busiest = Math.max(0, ...items.map(([at]) => items.filter(([from, to]) => from <= at && at < to).length));
      return [...crowds(items, limit, (span) => span)].length > 0 === busiest > limit;
    };
    await fc.assert(fc.property(spans, fc.integer({ min: 1, max: 4 }), agrees), { seed: 1, numRuns: 500 });
  });

  it('excuses a run from a limit only from the moment that it was reaped', () => {
    const breaches = (record) => {
      const run = { task: 'keyed', life: { name: 'b1' } };
      const runs = [
        { ...run, id: 1, at: 0, end: 100, record },
        { ...run, id: 2, at: 50, end: 60 },
      ];
      return [...withinConcurrency({ runs, job: () => ({ key: 'k' }), slack: 0 })].length;
    };
    expect(breaches({ kind: 'crashed', at: 50 })).to.equal(0);
    expect(breaches({ kind: 'crashed', at: 51 })).to.equal(1);
    expect(breaches({ kind: 'handed_back', at: 10 })).to.equal(1);
    expect(breaches(undefined)).to.equal(1);
  });

  for (const [fault, host, silence, fair] of [
    ['kill -9', 'b', 5000, true],
    ['kill -9', 'b', 4900, false],
    ['kill -9', 'c', 20_000, false],
    ['blocked event loop', 'b', 9900, false],
    ['blocked event loop', 'b', 10_000, true],
    ['database restart', undefined, 9900, false],
    ['database restart', undefined, 10_000, true],
  ]) {
    it(`${fair ? 'accepts' : 'rejects'} reaping b after ${silence} ms of silence and ${fault} on ${host ?? 'all'}`, () => {
      const evidence = {
        history: [{ kind: 'crashed', job: 1, server: 'b1', claimedAt: 500, at: 1000 + silence }],
        heartbeats: [0, 1000].map((at) => ({ server: 'b1', at })),
        faults: [{ name: fault, host, from: 1500, to: 2000 }],
        lives: [{ name: 'b1', host: 'b' }],
        slack: 0,
        job: () => undefined,
      };
      expect([...reapedFairly(evidence)]).to.have.length(fair ? 0 : 1);
    });
  }

  it('counts as calm exactly the time that no excuse covers', async () => {
    const span = fc.tuple(fc.nat(30), fc.nat(10)).map(([from, length]) => ({ from, to: from + length }));
    const agrees = (whole, excuses) => {
      const moments = Array.from({ length: whole.to - whole.from }, (_, index) => whole.from + index);
      const calm = moments.filter((at) => !excuses.some(({ from, to }) => from <= at && at < to));
      return calmTime(whole, excuses) === calm.length;
    };
    await fc.assert(fc.property(span, fc.array(span, { maxLength: 5 }), agrees), { seed: 1, numRuns: 500 });
  });

  it('excuses a failed job.transaction only by a fault on its own way, once its function had begun', () => {
    const breaches = (transactedAt, host) => {
      const life = { name: 'b1', host: 'b' };
      const runs = [{ task: 'ledger', life, at: 0, end: 100, transactedAt, record: { kind: 'failed' } }];
      const faults = [{ name: 'cut connections', host, from: 50, to: 50 }];
      return [...attemptsHaveCauses({ runs, faults, processes: [life], job: () => undefined })].length;
    };
    expect(breaches(10, 'b')).to.equal(0);
    expect(breaches(10, 'c')).to.equal(1);
    expect(breaches(undefined, 'b')).to.equal(1);
  });

  /** A job that was accepted at 10 s, and claimed at `claimedAt`. */
  const waiting = (claimedAt, rest) => ({
    journaled: [{ id: 1, task: 'stubborn', status: 'done', payload: { ref: 'r' }, claimedAt }],
    offers: new Map([['r', { at: 10_000, accepted: { at: 10_000 } }]]),
    ...{ jobs: [], runs: [], faults: [], slow: [], lags: [], historyOf: () => [], began: 0, endedAt: 200_000, ...rest },
  });

  it('excuses a due job’s wait only while no server could have claimed it', () => {
    const breaches = (rest?) => [...dueJobsStart(waiting(20_000, rest))].length;
    const stall = (from) => ({ faults: [{ name: 'stalled network', host: 'b', from, to: 20_000 }] });
    expect(breaches()).to.equal(1);
    expect(breaches({ slow: [{ from: 11_000, to: 17_000 }] })).to.equal(0);
    expect(breaches(stall(10_500)), 'b may have locked it').to.equal(0);
    expect(breaches(stall(5000)), 'b was out of reach before it was made').to.equal(1);
  });

  it('expects a problem to name a task that has stood still for over a minute', () => {
    const breaches = (at, names) => [
      ...stallsReported(waiting(100_000, { listings: [{ at, problems: [{ names }] }] })),
    ];
    expect(breaches(90_000, ['other'])).to.have.length(1);
    expect(breaches(90_000, ['stubborn'])).to.be.empty;
    expect(breaches(60_000, [])).to.be.empty;
    expect(breaches(110_000, [])).to.be.empty;
  });
});
