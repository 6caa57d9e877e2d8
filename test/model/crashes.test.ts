import { expect } from 'chai';
import * as fc from 'fast-check';
import { assignBlame, isSuspect, mustRunAlone } from '../../src/model/crashes.ts';

describe('blame for a crash', () => {
  const casualty = fc.record({ crashes: fc.nat(2), crashedAfter: fc.nat(60_000), age: fc.nat(120_000) });

  it('fails no job that had company, and sends one at most to run alone', async () => {
    const property = fc.property(fc.array(casualty, { minLength: 2, maxLength: 20 }), (jobs) => {
      const blamed = assignBlame(jobs, jobs.length);
      expect(blamed.filter(({ proved }) => proved)).to.be.empty;
      expect(blamed.filter(({ count }) => mustRunAlone({ crashes: count })).length).to.be.at.most(1);
    });
    await fc.assert(property, { seed: 1, numRuns: 500 });
  });

  it('proves a job that always crashes at the same age within four crashes, beside any fresh jobs', async () => {
    const property = fc.property(fc.nat(600_000), fc.nat(5), (age, neighbours) => {
      let job = { crashes: 0, crashedAfter: 0, age };
      for (let deaths = 1; deaths <= 4; deaths++) {
        const others = Array(mustRunAlone(job) ? 0 : neighbours).fill({ crashes: 0, crashedAfter: 0, age: 0 });
        const [{ count, proved }] = assignBlame([job, ...others], others.length + 1) as any;
        if (proved) return deaths >= 3;
        job = { crashes: count, crashedAfter: age, age };
      }
      return false;
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it('clears the jobs that had outlived their probation', () => {
    const [survivor, culprit] = assignBlame(
      [30_000, 500].map((age) => ({ crashes: 2, crashedAfter: 1000, age })),
      2,
    );
    expect([isSuspect({ crashes: survivor!.count }), mustRunAlone({ crashes: culprit!.count })]).to.deep.equal([
      false,
      true,
    ]);
  });

  it('does not take the last of several for one that ran alone', () => {
    expect(assignBlame([{ crashes: 2, crashedAfter: 0, age: 0 }], 5)[0]!.proved).to.equal(false);
  });
});
