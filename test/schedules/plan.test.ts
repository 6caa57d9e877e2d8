import { expect } from 'chai';
import * as fc from 'fast-check';
import { createCalendar } from '../../src/model/calendar/calendar.ts';
import { planPeriods, SKIP_REASONS } from '../../src/model/periods.ts';

const START = Date.parse('2026-10-24T22:00:00Z');
const minutely = createCalendar({ cron: '* * * * *', timezone: 'UTC' });

function plan({ missed = 'once', overlap = 'skip', late = 0, ...rest }: any) {
  const rule = { missed, overlap };
  return planPeriods({ calendar: minutely, rule, unfinished: 0, nextAt: START, now: START + late, ...rest });
}

describe('planning the periods that are due', () => {
  it('accounts for each period exactly once, whenever the ticks come', async () => {
    const calendars = fc.constantFrom(
      { every: 7000 },
      { every: 90_000, startAt: START + 1234 },
      { every: 5000, endAt: START + 3_600_000 },
      { cron: '*/15 * * * *' },
      { cron: '30 2 * * *' },
      { cron: '*/20 * * * * *', except: ['10-40 * * * *'] },
    );
    const rules = fc.record({
      missed: fc.constantFrom('once', 'all', 'skip'),
      overlap: fc.constantFrom('skip', 'wait', 'allow'),
    });
    const tick = fc.record({
      gap: fc.oneof(fc.nat(2000), fc.nat(120_000), fc.nat(8_000_000)),
      paused: fc.boolean(),
      unfinished: fc.nat(3),
    });
    const property = fc.property(calendars, rules, fc.array(tick, { maxLength: 6 }), (times, rule, ticks) => {
      const calendar = createCalendar({ ...times, timezone: 'Europe/Berlin' });
      const stepThrough = (first: number | null, last: number) => {
        const periods: number[] = [];
        for (let at = first; at !== null && at <= last; at = calendar.next(at)) periods.push(at);
        return periods;
      };
      let [now, nextAt] = [START, calendar.next(START)];
      const accounted: number[] = [];
      for (const { gap, paused, unfinished } of ticks) {
        now += gap;
        if (nextAt === null || nextAt > now) continue;
        const planned = planPeriods({ calendar, rule, halted: paused ? 'paused' : undefined, unfinished, nextAt, now });
        for (const { first, last, count } of planned.skipped) {
          const periods = stepThrough(first, last);
          expect([periods.length, periods.at(-1)]).to.deep.equal([count, last]);
          accounted.push(...periods);
        }
        accounted.push(...planned.run);
        expect(planned.run.length).to.be.at.most(paused ? 0 : rule.missed === 'all' ? 1000 : 1);
        expect(planned.last).to.equal(accounted.at(-1));
        nextAt = planned.nextAt;
      }
      expect(accounted.join()).to.equal(stepThrough(calendar.next(START), now).join());
    });
    await fc.assert(property, { seed: 20261025, numRuns: 150 });
  });

  it('takes a period for missed only once it is over 60 s late', () => {
    const calendar = createCalendar({ cron: '0 * * * *', timezone: 'UTC' });
    expect(plan({ calendar, missed: 'skip', late: 60_000 }).run).to.deep.equal([START]);
    expect(plan({ calendar, missed: 'skip', late: 60_001 })).to.deep.include({
      run: [],
      skipped: [{ first: START, last: START, count: 1, reason: SKIP_REASONS.missed }],
    });
  });

  it('lets one period wait behind an unfinished job, and no more', () => {
    const runs = (overlap: string) => [0, 1, 2].map((unfinished) => plan({ overlap, unfinished }).run.length);
    expect([runs('skip'), runs('wait'), runs('allow')]).to.deep.equal([
      [1, 0, 0],
      [1, 1, 0],
      [1, 1, 1],
    ]);
  });

  it('catches up in turn, even where overlap is allowed or a job is unfinished', () => {
    for (const overlap of ['skip', 'allow']) {
      const { run, inTurn } = plan({ missed: 'all', overlap, unfinished: 1, late: 120_000 });
      expect({ run, inTurn }).to.deep.equal({ run: [START, START + 60_000, START + 120_000], inTurn: true });
    }
  });
});
