import { expect } from 'chai';
import * as fc from 'fast-check';
import { createCalendar } from '../../src/model/calendar/calendar.ts';
import { describeRule } from '../../src/model/calendar/describe.ts';
import { nextRuns } from '../../src/model/calendar/next-runs.ts';
import { TickrowError } from '../../src/model/errors.ts';
import { DAY, examples } from './oracle.ts';

const seed = Number(process.env.SEED ?? 20270101);
const runs = (numRuns) => ({ seed, numRuns: numRuns * Number(process.env.RUNS_FACTOR ?? 1) });

function stepThrough(calendar, from, to, most = Infinity) {
  const periods = [];
  for (let at = calendar.next(from - 1); at !== null && at <= to && periods.length < most; at = calendar.next(at)) {
    periods.push(at);
  }
  return periods;
}

describe('calendar properties', function () {
  this.timeout(600_000);

  it('agrees with watching the clock, in zones with odd daylight saving', async () => {
    await fc.assert(
      fc.property(examples, fc.nat(300), ({ rule, from, to, periods }, keep) => {
        const expected = periods();
        const calendar = createCalendar(rule);
        expect(calendar.between(from, to, keep)).to.deep.equal({
          count: expected.length,
          latest: expected.slice(Math.max(expected.length - keep, 0)),
        });
        const bounded = createCalendar({ ...rule, endAt: rule.endAt ?? to });
        expect(stepThrough(bounded, from, to, 300)).to.deep.equal(expected.slice(0, 300));
      }),
      runs(400),
    );
  });

  it('counts over a year what next steps through', async () => {
    const rhythm = fc.oneof(
      fc
        .constantFrom('30 2 * * *', '0 */5 * * *', '15 0,23 L,1W * *', '0 1 * 3,10 0L', '0 0 31 * *')
        .map((cron) => ({ cron })),
      fc.integer({ min: 5, max: 2000 }).map((hours) => ({ every: hours * 3_600_000 })),
    );
    const except = fc.subarray(['12-20..01-06', '* 0-1 * * *', '* * * * sat', '* 2 1-15 * *']);
    await fc.assert(
      fc.property(examples, rhythm, except, ({ rule: { timezone }, from }, rhythm, except) => {
        const to = from + 366 * DAY;
        const calendar = createCalendar({ ...rhythm, timezone, except, endAt: to });
        const periods = stepThrough(calendar, from, to);
        expect(calendar.between(from, to, 50)).to.deep.equal({ count: periods.length, latest: periods.slice(-50) });
      }),
      runs(50),
    );
  });

  it('turns any text into rising times or a short, printable error of its own', async () => {
    const pieces = [
      ...'*?/-,#lwLW@.'.split(''),
      '0',
      '1',
      '5',
      '7',
      '31',
      '60',
      '2030',
      'mon',
      'FEB',
      '1e3',
      '\0',
      '\u001b[',
      '__proto__',
    ];
    const junk = fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 4 }).map((parts) => parts.join(''));
    const field = fc.oneof({ weight: 6, arbitrary: fc.constantFrom('*', '1', '2-5', '*/3') }, junk);
    const text = fc.oneof(
      { weight: 5, arbitrary: fc.array(field, { minLength: 5, maxLength: 7 }).map((fields) => fields.join(' ')) },
      fc
        .tuple(fc.constantFrom('cron(', 'rate(', '@every ', 'TZ=', '"'), junk, fc.constantFrom('', ')', 'h', ' @daily'))
        .map((parts) => parts.join('')),
      fc.string({ unit: 'binary' }),
      junk,
    );
    const dialect = fc.constantFrom(undefined, 'unix', 'spring', 'quartz', 'node-cron');
    const outcomes = { read: 0, refused: 0 };
    const attempt = (read) => {
      try {
        read();
        outcomes.read++;
      } catch (error) {
        if (!(error instanceof TickrowError)) throw error;
        expect(error.code).to.be.oneOf(['INVALID_CRON', 'INVALID_ARGUMENT']);
        expect(error.message).to.match(/^\P{C}{10,600}$/u);
        outcomes.refused++;
      }
    };
    await fc.assert(
      fc.property(text, dialect, (text, dialect) => {
        attempt(() => {
          const [first, second] = nextRuns(text, { dialect, from: 0, count: 2 });
          expect(second ?? Infinity).to.satisfy((later) => later > first);
          expect(describeRule({ cron: text, dialect, timezone: 'UTC' })).to.not.match(/undefined|NaN|null|%s/);
        });
        attempt(() => createCalendar({ every: 1000, timezone: 'UTC', dialect, except: [text], endAt: DAY }).next(0));
        attempt(() => nextRuns('@daily', { timezone: text }));
      }),
      runs(2000),
    );
    expect(outcomes.read).to.be.above(200);
    expect(outcomes.refused).to.be.above(200);
  });
});
