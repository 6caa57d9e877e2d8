import { expect } from 'chai';
import * as fc from 'fast-check';
import { createTask, validate } from 'node-cron';
import { WINDOWS_TO_IANA_MAP } from 'windows-iana';
import { createCalendar } from '../../src/model/calendar/calendar.ts';
import { describeRule } from '../../src/model/calendar/describe.ts';
import { nextRuns } from '../../src/model/calendar/next-runs.ts';
import { TickrowError } from '../../src/model/errors.ts';

// A Friday.
const from = '2027-01-01T00:00:00Z';
const times = (expression: string, count: number, options = {}) =>
  nextRuns(expression, { from, count, ...options })
    .map((run) => run.toISOString().slice(5, 16))
    .join(' ');

describe('expressions from other schedulers', () => {
  for (const [expression, expected, options] of [
    ['0 2 * * ? *', '01-01T02:00 01-02T02:00'],
    ['30 8 ? * 2-6 *', '01-01T08:30 01-04T08:30'],
    ['cron(0 9 ? * 1 *)', '01-03T09:00 01-10T09:00'],
    ['cron(0 9 ? * 1 *)', '01-03T09:00', { dialect: 'spring' }],
    [' CRON( 15 10 ? * 6L 2027-2028 ) ', '01-29T10:15 02-26T10:15'],
    ['cron(0/15 * * * ? *)', '01-01T00:15 01-01T00:30'],
    ['cron(0 0 2 ? * 1 *)', '01-03T02:00'],
    ['0 9 ? * 3#2 *', '01-12T09:00'],
    ['0 0 1 3 ? 2028', '03-01T00:00'],
    ['0 2 * * * *', '01-01T00:02 01-01T01:02'],
    ['"0 9 * * *"', '01-01T09:00'],
    ['rate(15 minutes)', '01-01T00:15 01-01T00:30'],
    ['rate(1 day)', '01-02T00:00', { timezone: 'Asia/Tokyo' }],
    ['@every 1h30m', '01-01T01:30 01-01T03:00'],
    ['@every 1.5h', '01-01T01:30'],
    ['CRON_TZ=Asia/Tokyo 0 10 * * *', '01-01T01:00'],
    ['TZ="america/new_york"  @daily', '01-01T05:00'],
    ['TZ=Europe/Berlin cron(0 9 * * ? *)', '01-01T08:00', { timezone: 'Europe/Berlin' }],
    ['0 0 1-7 * 1', '01-04T00:00 02-01T00:00', { dialect: 'node-cron' }],
    ['0 0 9 * * */2', '01-02T09:00 01-03T09:00 01-05T09:00', { dialect: 'node-cron' }],
  ] as [string, string, object?][]) {
    it(`reads ${expression} ${JSON.stringify(options ?? {})}`, () => {
      expect(times(expression, expected.split(' ').length, options)).to.equal(expected);
    });
  }

  for (const [expression, cause, options] of [
    ['H 4 * * *', /minute: .*spread/],
    ['0 H(0-7) * * *', /hour: .*spread/],
    ['H/15 * * * *', /spread/],
    ['0 0 * * H', /day of week: .*spread/],
    ["cron('H 4 * * 1-5')", /spread/],
    ['0~30 4 * * *', /spread/],
    ['cron(0 9 * * *)', /6 fields.*not 5/],
    ['cron(0 9 1 * MON *)', /not both/],
    ['0 9 ? * 0 *', /day of week: expected 1 to 7/],
    ['0 2 * * ? *', /EventBridge.*Leave out dialect/, { dialect: 'quartz' }],
    ['at(2027-01-01T09:00:00)', /runAt/],
    ['@reboot', /tickrow crontab/],
    ['every 5 minutes', /@every 1h30m/],
    ['@every 5', /at least a second/],
    ['@every 500ms', /at least a second/],
    ['rate(1 month)', /rate\(15 minutes\)/],
    ['0 9 * * * /usr/bin/backup --all now', /Leave out the command/],
    ['0 9 * * * php artisan report', /Leave out the command/],
    ['0 9 * * 1-5 # weekdays', /comment/],
    ['0 9 * * * America/New_York', /a zone goes in timezone/],
    ['0 0 1 1 * 2030', /with a year last/],
    ['CRON_TZ=EST 0 9 * * *', /'America\/New_York'/],
    ['CRON_TZ=Asia/Tokyo 0 9 * * *', /Asia\/Tokyo, but timezone is Europe\/Paris/, { timezone: 'Europe/Paris' }],
  ] as [string, RegExp, object?][]) {
    it(`refuses ${expression}, and says what to do`, () => {
      expect(() => nextRuns(expression, options))
        .to.throw(TickrowError, cause)
        .with.property('code', 'INVALID_CRON');
    });
  }

  it('puts them in words', () => {
    const words = (cron: string) => describeRule({ cron, timezone: 'UTC' });
    expect(words('TZ=Asia/Tokyo cron(30 8 ? * 2-6 *)')).to.equal('At 08:30, on Monday through Friday (Asia/Tokyo)');
    expect(words('@every 1h30m')).to.equal('Every 90 minutes');
  });

  it('counts an interval from startAt', () => {
    expect(createCalendar({ cron: 'rate(1 hour)', timezone: 'UTC', startAt: 7 }).next(7)).to.equal(3_600_007);
  });

  it('excludes whole minutes by an EventBridge expression, and takes no interval or zone there', () => {
    const next = (except: string) => createCalendar({ every: 1000, timezone: 'UTC', except: [except] }).next(0);
    expect(next('cron(0 0 * * ? *)')).to.equal(60_000);
    expect(() => next('@every 1h')).to.throw(/except: .*stands alone/);
    expect(() => next('TZ=UTC 0 0 * * *')).to.throw(/except: .*takes a zone/);
  });
});

describe('the node-cron dialect', () => {
  function field(min: number, max: number, ...special: string[]) {
    const [value, step] = [fc.integer({ min, max }), fc.integer({ min: 1, max: max + 10 })];
    const item = fc.oneof(
      value.map(String),
      step.map((by) => `*/${by}`),
      fc.tuple(value, value, fc.option(step)).map(([low, high, by]) => `${low}-${high}${by ? `/${by}` : ''}`),
      fc.constantFrom('*', ...special),
    );
    return fc.oneof(fc.constant('*'), fc.array(item, { minLength: 1, maxLength: 2 }).map(String));
  }

  /** node-cron counts only from the present. */
  function theirs(cron: string, timezone: string, now: number, count: number): Date[] {
    const RealDate = Date;
    globalThis.Date = new Proxy(RealDate, {
      construct: (_, args) => Reflect.construct(RealDate, args.length ? args : [now]),
    });
    const task = createTask(cron, () => {}, { timezone });
    try {
      return task.getNextRuns(count);
    } finally {
      globalThis.Date = RealDate;
      void task.destroy();
    }
  }

  it('is due exactly when node-cron is, through daylight saving too', async () => {
    const expressions = fc
      .tuple(
        fc.constantFrom('', '0', '*/45'),
        field(0, 59),
        field(0, 23, '2', '1-3'),
        field(1, 31, 'L', 'L-2', '15W', 'LW'),
        fc.oneof(fc.constant('*'), field(1, 12, 'mar-Oct', 'November')),
        field(0, 7, 'sat-sun', 'Monday', '5L', '7L', '1#2', 'SUN-SAT/3'),
      )
      .map((fields) => fields.join(' ').trim());
    const starts = fc.constantFrom(
      ['Europe/Berlin', '2027-03-28T00:55Z'],
      ['Europe/Berlin', '2027-10-31T00:55Z'],
      ['America/New_York', '2027-11-07T05:55Z'],
      ['UTC', from],
    );
    let compared = 0;
    await fc.assert(
      fc.property(expressions, starts, (cron, [timezone, start]) => {
        fc.pre(validate(cron));
        let ours: Date[];
        try {
          ours = nextRuns(cron, { dialect: 'node-cron', timezone, from: start, count: 8 });
        } catch (error) {
          expect(error).to.match(/never fires/);
          return void expect(() => theirs(cron, timezone, Date.parse(start), 1)).to.throw();
        }
        expect(ours).to.deep.equal(theirs(cron, timezone, Date.parse(start), 8));
        compared++;
      }),
      { seed: Number(process.env.SEED ?? 20270102), numRuns: 200 * Number(process.env.RUNS_FACTOR ?? 1) },
    );
    expect(compared).to.be.above(150);
  });
});

describe('a zone that is not an IANA name', () => {
  const adviceFor = (timezone: string) => {
    try {
      nextRuns('@daily', { timezone });
    } catch (error) {
      return /write '(.+?)'/.exec((error as Error).message)?.[1];
    }
  };

  for (const [given, zone] of [
    ['GMT+8', 'Etc/GMT-8'],
    ['UTC-05:00', 'Etc/GMT+5'],
    ['+0200', 'Etc/GMT-2'],
    ['GMT+5:30', 'Asia/Kolkata'],
    ['+00:00', 'UTC'],
    ['Eastern Standard Time', 'America/New_York'],
    ['(UTC-08:00) Pacific Time (US & Canada)', 'America/Los_Angeles'],
    ['W. Europe Standard Time', 'Europe/Berlin'],
    ['PDT', 'America/Los_Angeles'],
    ['new york', 'America/New_York'],
    ['Europe/Tokyo', 'Asia/Tokyo'],
  ]) {
    it(`${given} is refused, naming ${zone}`, () => expect(adviceFor(given!)).to.equal(zone));
  }

  it('names a usable zone for every Windows name', () => {
    for (const { windowsName, territory } of WINDOWS_TO_IANA_MAP) {
      if (territory !== '001' || windowsName === 'UTC') continue;
      const timezone = adviceFor(windowsName) ?? windowsName;
      expect(nextRuns('@daily', { timezone }), windowsName).to.have.length(5);
    }
  });
});
