import { expect } from 'chai';
import { z } from 'zod';
import { calendarOptions, createCalendar } from '../../src/model/calendar/calendar.ts';
import { DAY, HOUR } from '../../src/model/duration.ts';
import { TickrowError } from '../../src/model/errors.ts';
import { validate } from '../../src/model/validate.ts';

const at = Date.parse;
const newYear = at('2027-01-01T00:00Z');
const read = (options) => validate(z.strictObject(calendarOptions), options, 'schedule');
const calendar = ({ cron, every, ...options }) => createCalendar({ cron, every, ...read(options) });

describe('every', () => {
  it('counts from 1970, or from startAt', () => {
    expect(calendar({ every: 7000 }).next(7000)).to.equal(14_000);
    const started = calendar({ every: 7000, startAt: newYear + 1 });
    expect([started.next(0), started.next(newYear + 1)]).to.deep.equal([newYear + 1, newYear + 7001]);
  });

  it('takes no notice of daylight saving', () => {
    const daily = calendar({ every: DAY, timezone: 'Europe/Berlin' });
    expect(daily.next(at('2026-10-25T00:00Z'))).to.equal(at('2026-10-26T00:00Z'));
  });

  it('reaches the longest interval', () => {
    expect(calendar({ every: 36_525 * DAY }).next(0)).to.equal(36_525 * DAY);
  });
});

describe('a rule', () => {
  it('includes startAt and endAt', () => {
    const bounded = calendar({ cron: '@hourly', startAt: newYear, endAt: newYear + HOUR });
    expect(bounded.between(0, Infinity, 9)).to.deep.equal({ count: 2, latest: [newYear, newYear + HOUR] });
    expect(bounded.next(newYear + HOUR)).to.equal(null);
  });

  it('has no periods in a range that is backwards', () => {
    expect(calendar({ every: 1 }).between(newYear, newYear - 1, 5)).to.deep.equal({ count: 0, latest: [] });
  });

  it("counts a time in the gap and one at the gap's end as one period", () => {
    const gapEnd = at('2026-03-29T01:00Z');
    const twice = calendar({ cron: '0 2,3 * * *', timezone: 'Europe/Berlin' });
    expect(twice.between(gapEnd - HOUR, gapEnd + HOUR, 9)).to.deep.equal({ count: 1, latest: [gapEnd] });
  });

  it('counts the seconds of a year exactly', () => {
    const [from, to] = [newYear - HOUR, newYear - HOUR + 365 * DAY - 1];
    for (const rhythm of [{ cron: '* * * * * *' }, { every: 1000 }]) {
      const count = (except) => calendar({ ...rhythm, timezone: 'Europe/Berlin', except }).between(from, to, 0).count;
      expect(count([])).to.equal(365 * 86_400);
      expect(count(['* 0-5 * * *', '12-25'])).to.equal(364 * 18 * 3600);
      expect(count(['03-28'])).to.equal(365 * 86_400 - 23 * 3600);
      expect(count(['*/2 * * * *'])).to.equal(365 * 43_200);
    }
  });

  for (const [what, call, cause] of [
    ['neither cron nor every', () => calendar({}), /either cron or every/],
    ['both cron and every', () => calendar({ cron: '@daily', every: 1 }), /not both/],
    ['an interval of 0', () => calendar({ every: 0 }), /every: /],
    ['an end before the start', () => calendar({ every: 1, startAt: 2, endAt: 1 }), /endAt: /],
    ['a stored zone that is unknown', () => createCalendar({ every: 1, timezone: 'Mars/Olympus' }), /Mars\/Olympus/],
    ['a range of over 100 years', () => calendar({ every: 1 }).between(0, Infinity, 1), /100 years/],
    ['to look from an invalid time', () => calendar({ every: 1 }).next(NaN), /valid time/],
  ]) {
    it(`refuses ${what}`, () => expect(call).to.throw(TickrowError, cause).with.property('code', 'INVALID_ARGUMENT'));
  }
});

describe('except', function () {
  this.timeout(60_000);

  for (const [behaviour, rule, after, expected] of [
    [
      "reads dates in the schedule's zone",
      { every: 1000, timezone: 'Asia/Tokyo', except: '2027-01-01..2027-01-14' },
      '2027-01-01T00:00Z',
      '2027-01-14T15:00Z',
    ],
    [
      'wraps a yearly range over the new year',
      { cron: '@daily', except: '12-24..01-02' },
      '2030-12-23T00:00Z',
      '2031-01-03T00:00Z',
    ],
    [
      'leaves 1 March when 29 February is excluded',
      { cron: '@daily', except: '02-29' },
      '2027-02-28T00:00Z',
      '2027-03-01T00:00Z',
    ],
    [
      'covers whole minutes with five fields',
      { every: 250, except: '* 0-5 * * *' },
      '2027-01-01T00:00Z',
      '2027-01-01T06:00Z',
    ],
    [
      'covers whole seconds with six',
      { every: 250, except: '0 * * * * *' },
      '2027-01-01T00:00Z',
      '2027-01-01T00:00:01Z',
    ],
    [
      "reads six fields in the schedule's dialect",
      { cron: '@daily', dialect: 'quartz', except: '* * * ? * 7' },
      '2027-01-01T00:00Z',
      '2027-01-03T00:00Z',
    ],
    [
      'reads five fields as crontab in any dialect',
      { cron: '@daily', dialect: 'quartz', except: '* * * * 6' },
      '2027-01-01T00:00Z',
      '2027-01-03T00:00Z',
    ],
    [
      'keeps a run moved by the gap out of a blackout',
      { cron: '30 2 * * *', timezone: 'Europe/Berlin', except: '* 3 * * *' },
      '2026-03-28T12:00Z',
      '2026-03-30T00:30Z',
    ],
  ]) {
    it(behaviour, () => expect(calendar(rule).next(at(after))).to.equal(at(expected)));
  }

  for (const rule of [
    { cron: '* * * * * *', except: '01-01..12-31' },
    { cron: '0 3 * * *', except: '* 0-5 * * *' },
    { every: 60_000, except: '0 * * * * *' },
  ]) {
    it(`finds no period in ${JSON.stringify(rule)}`, () => {
      expect(calendar({ ...rule, timezone: 'Europe/Berlin' }).next(newYear)).to.equal(null);
    });
  }

  for (const [except, cause] of [
    ['2027-02-29', /except\.0: "2027-02-29"/],
    ['25-12', /month first/],
    ['24/12/2027', /expected a date/],
    ['2027-12-31..2027-12-24', /ends before it starts/],
    ['2027-12-24..12-31', /year at both ends/],
    [[new Date(0)], /expected a date/],
    ['* 25 * * *', /except: .*hour: /],
    ['*/2 * * * * *', /at most 2000 separate stretches/],
    [Array(1001).fill('12-25'), /at most 1000 entries/],
    [Array.from({ length: 31 }, (_, minute) => `${minute} 0 * * *`), /at most 30 cron expressions/],
  ]) {
    it(`refuses ${JSON.stringify(except).slice(0, 30)}`, () => {
      expect(() => calendar({ cron: '@daily', except })).to.throw(TickrowError, cause);
    });
  }
});

describe('calendar options', function () {
  this.timeout(60_000);

  it('default to UTC', () => {
    expect(JSON.stringify(read({ except: [] }))).to.equal('{"timezone":"UTC"}');
  });

  it('have one stored form, which reads back unchanged', () => {
    const stored = read({
      timezone: ' america / new york ',
      dialect: 'Quartz ',
      except: ['12-24 to 1-2', '*  * * * SUN', '2027-5-1', '12-24 .. 01-02', '07-04..07-04'],
      startAt: new Date(newYear),
      endAt: '2027-01-01T02:00+01:00',
    });
    expect(stored).to.deep.equal({
      timezone: 'America/New_York',
      dialect: 'quartz',
      except: ['* * * * sun', '07-04', '12-24..01-02', '2027-05-01'],
      startAt: newYear,
      endAt: newYear + HOUR,
    });
    expect(read(JSON.parse(JSON.stringify(stored)))).to.deep.equal(stored);
  });

  it("restore every zone's spelling, and never swap an alias", () => {
    const aliases = [
      'Asia/Kolkata',
      'Asia/Calcutta',
      'Europe/Kyiv',
      'US/Eastern',
      'Etc/GMT+5',
      'EST5EDT',
      'CET',
      'Japan',
    ];
    for (const name of [...Intl.supportedValuesOf('timeZone'), ...aliases]) {
      expect(read({ timezone: name.toUpperCase() }).timezone).to.equal(name);
    }
  });

  for (const timezone of ['Europe/Berln', 'BST', 'EST', 'IST', '+02:00', 'UTC+2', 'local', '']) {
    it(`refuse the zone "${timezone}" by name`, () => {
      expect(() => read({ timezone })).to.throw(TickrowError, `time zone "${timezone}"`);
    });
  }
});
