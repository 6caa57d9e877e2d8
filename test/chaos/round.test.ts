import { expect } from 'chai';
import { FAULT_NAMES } from '../../chaos/driver/faults.ts';
import { runRound } from '../../chaos/round.ts';

const rulesBroken = (round) => [...new Set(round.violations.map(({ rule }) => rule))];

describe('a cluster under faults', function () {
  this.timeout('15m');

  it('keeps every guarantee through each kind of fault', async () => {
    const seed = process.env.CHAOS_SEED ?? '1';
    const round = await runRound({ seed, jobs: 5000, faults: 24, ms: 30_000, keepIn: `.cache/chaos/${Date.now()}` });

    expect(round.violations.slice(0, 20)).to.deep.equal([]);
    expect([...new Set(round.faults.map(({ name }) => name))]).to.have.members(FAULT_NAMES);
    expect(round.figures.jobs).to.be.at.least(5000);
    for (const figure of ['claims reaped', 'job.transaction commits', 'snoozes', 'periods run', 'locks taken']) {
      expect(round.figures[figure], figure).to.be.above(0);
    }
  });

  it('is found out when writes are not fenced by their claim', async () => {
    const kinds = ['SIGSTOP until reaped'];
    const round = await runRound({ seed: '1', jobs: 100, faults: 1, ms: 2000, kinds, sabotage: 'fence' });

    // Which of them depends on whether the stale owner commits before its job has been claimed again.
    expect(rulesBroken(round)).to.include.oneOf([
      'database effects happen exactly once',
      'a stale owner changes nothing',
    ]);
  });

  it('is found out when periods are not kept unique', async () => {
    const kinds = ['slow network'];
    const round = await runRound({ seed: '1', jobs: 100, faults: 6, ms: 3000, kinds, sabotage: 'periods' });

    expect(rulesBroken(round)).to.include('one job per period');
  });
});
