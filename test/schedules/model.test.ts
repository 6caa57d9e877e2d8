import { expect } from 'chai';
import * as fc from 'fast-check';
import { createCalendar } from '../../src/model/calendar/calendar.ts';
import { runsAfter } from '../../src/model/calendar/next-runs.ts';
import { subtract, without, type Range } from '../../src/model/ranges.ts';
import { defineSchedule } from '../../src/model/schedule.ts';
import { offsetOf, shortestInterval } from '../../src/model/spread.ts';
import { continueUnder } from '../../src/model/zone-change.ts';
import { HOUR } from './ledger.ts';

const DAY = 24 * HOUR;
const SEEDED = { seed: 20300601, numRuns: 200 };

describe('ranges of time', () => {
  const ranges = fc.array(fc.record({ first: fc.nat(60), last: fc.nat(60) }), { maxLength: 5 });
  const instants = (list: Range[]) =>
    Array.from({ length: 61 }, (_, at) => at).filter((at) => list.some(({ first, last }) => first <= at && at <= last));

  it('subtracts as sets do', async () => {
    const property = fc.property(ranges, ranges, (some, holes) => {
      expect(instants(subtract(some, holes))).to.deep.equal(
        instants(some).filter((at) => !instants(holes).includes(at)),
      );
    });
    await fc.assert(property, SEEDED);
  });

  it('takes holes out of a calendar', async () => {
    const property = fc.property(ranges, fc.nat(30), (holes, keep) => {
      const calendar = without(createCalendar({ every: 3, endAt: 60, timezone: 'UTC' }), holes);
      const periods = instants(subtract([{ first: 0, last: 60 }], holes)).filter((at) => at % 3 === 0);
      expect(runsAfter(calendar, -1, 100).map(Number)).to.deep.equal(periods);
      expect(calendar.between(0, 60, keep)).to.deep.equal({
        count: periods.length,
        latest: keep ? periods.slice(-keep) : [],
      });
    });
    await fc.assert(property, SEEDED);
  });
});

describe('a change of zone', () => {
  it('leaves each day exactly one period, from any zone to any other and at any time', async () => {
    const zones = fc.constantFrom('Asia/Tokyo', 'America/Los_Angeles', 'Europe/Berlin', 'Pacific/Kiritimati', 'UTC');
    const times = fc.integer({ min: Date.UTC(2030, 2, 5), max: Date.UTC(2030, 3, 5) });
    const property = fc.property(zones, zones, times, fc.nat(23), (from, to, now, hour) => {
      const [before, after] = [from, to].map((timezone) => ({ cron: `30 ${hour} * * *`, timezone }));
      const [latest] = createCalendar(before!).between(now - 2 * DAY, now, 1).latest;
      const next = createCalendar(after!).next(continueUnder(before!, after!, { until: now, latest }).from)!;
      const dateIn = (timeZone: string, at: number) => Date.parse(new Date(at).toLocaleDateString('sv', { timeZone }));
      expect(dateIn(to, next) - dateIn(from, latest!)).to.equal(DAY);
    });
    await fc.assert(property, SEEDED);
  });

  it('does not move a rhythm', () => {
    const [before, after] = ['America/Los_Angeles', 'Asia/Tokyo'].map((timezone) => ({ cron: '0 * * * *', timezone }));
    expect(continueUnder(before!, after!, { until: 10 * DAY, latest: 10 * DAY }).from).to.equal(10 * DAY);
  });
});

describe('a definition', () => {
  it('has the digest that release 0.1 stored for it, so that an upgrade redefines nothing', () => {
    const rule = { cron: '* * * * * *', timezone: 'UTC', missed: 'once', overlap: 'skip', spread: 0 } as const;
    expect(defineSchedule('s', 's', null, rule).digest).to.equal('bef14d124a74b4c99d38067b2474f30b');
  });
});

describe('spread', () => {
  it('finds the shortest time between two periods', () => {
    const intervals = {
      '* * * * * *': 1000,
      '*/7 * * * *': 4 * 60_000,
      '0 1,23 * * *': 2 * HOUR,
      '0 1,23 * * MON': 22 * HOUR,
      'CRON_TZ=Europe/Berlin 0 9 * * MON,THU': 3 * DAY,
      '@monthly': 28 * DAY,
      '@every 90m': 1.5 * HOUR,
      '0 0 9 1 1 ? 2040': Infinity,
    };
    for (const [cron, ms] of Object.entries(intervals)) {
      expect(shortestInterval({ cron, timezone: 'UTC' }), cron).to.equal(ms);
    }
  });

  it('spreads like names evenly, and keeps a name’s offset from release to release', () => {
    const perMinute = new Array<number>(10).fill(0);
    for (let tenant = 0; tenant < 5000; tenant++) perMinute[Math.floor(offsetOf(`t:${tenant}`, 600_000) / 60_000)]!++;
    for (const count of perMinute) expect(count).to.be.within(420, 580);
    // The first six bytes of the SHA-256 of "abc".
    expect([offsetOf('abc', 600_000), offsetOf('abc')]).to.deep.equal([0xba7816bf8f01 % 600_000, 0]);
  });
});
