import { expect } from 'chai';
import { MIXED } from '../../chaos/driver/faults.ts';
import { runRound } from '../../chaos/round.ts';

const seed = process.env.CHAOS_SEED ?? '1';
const play = (options) => runRound({ seed, jobs: 100, keepIn: `.cache/chaos/${Date.now()}`, ...options });
const timeline = ({ faults }) =>
  faults.map(({ from, to, host = '-', name, detail = '' }) => `\n${from}-${to} ${host} ${name} ${detail}`).join('');
const rulesBroken = (round) => [...new Set(round.violations.map(({ rule }) => rule))];

describe('a cluster under faults', function () {
  this.timeout('15m');

  it('keeps every guarantee through each kind of fault that can share a round', async () => {
    const round = await play({ jobs: 5000, faults: MIXED.length, ms: 25_000 });

    expect(round.violations.slice(0, 20), timeline(round)).to.deep.equal([]);
    expect(round.faults.map(({ name }) => name)).to.have.members(MIXED);
    expect(round.figures.jobs).to.be.at.least(5000);
    const figures = [
      'claims reaped',
      'job.transaction commits',
      'snoozes',
      'log lines',
      'steps recorded',
      'jobs in groups',
      'ordered jobs',
      'payloads replaced',
      'periods run',
      'locks taken',
    ];
    for (const figure of figures) expect(round.figures[figure], figure).to.be.above(0);
  });

  it('is found out when the fence, unique periods, limits, the reaper and logs are broken', async () => {
    const round = await play({
      ...{ seed: '1', faults: 2, ms: 2000, kinds: ['SIGSTOP until reaped', 'slow network'], keepIn: undefined },
      sabotage: ['fence', 'periods', 'limits', 'reaper', 'logs'],
    });

    expect(rulesBroken(round))
      .to.include.members(['one job per period', 'only a silent server is reaped', 'every log line arrives once'])
      // Which of them depends on whether the stale owner commits before its job has been claimed again.
      .and.include.oneOf(['database effects happen exactly once', 'a stale owner changes nothing']);
    expect(round.violations.filter(({ what }) => what.startsWith('capped allows'))).not.to.be.empty;
  });
});
