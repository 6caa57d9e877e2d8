import { expect } from 'chai';
import * as fc from 'fast-check';
import { DAY, duration, HOUR, LONGEST_DURATION, MINUTE, positiveDuration, SECOND } from '../../src/model/duration.ts';
import { TickrowError } from '../../src/model/errors.ts';
import { instant, LAST_INSTANT } from '../../src/model/instant.ts';
import { validate } from '../../src/model/validate.ts';

const seeded = { seed: 20270101, numRuns: 1000 };
const anyInput = fc.oneof(
  fc.anything(),
  fc.date(),
  fc.string({ unit: fc.constantFrom(...'0123456789.,-+: eTZPmshd') }),
);

describe('durations', () => {
  const read = (value) => validate(duration, value, 'delay');

  for (const [value, ms] of [
    [0, 0],
    [1.6, 2],
    ['0', 0],
    ['30s', 30 * SECOND],
    [' 5\u00a0 Minutes ', 5 * MINUTE],
    ['1H 30M', 90 * MINUTE],
    ['1 hour and 30 minutes', 90 * MINUTE],
    ['.5h', 30 * MINUTE],
    ['PT5M', 5 * MINUTE],
    ['P1D', DAY],
    ['P1DT2H', 26 * HOUR],
    ['100 years', LONGEST_DURATION],
  ]) {
    it(`reads ${JSON.stringify(value)}`, () => expect(read(value)).to.equal(ms));
  }

  const unclear = ['1M', 'P1M', '1 month', '1h30', '1,5h', '1,000ms', '1.5', '1h 5 mintues', 'PT5', 'P', '1:30', ''];
  for (const value of [...unclear, '500', '-5s', -1, NaN, Infinity, null, '101y', '1s'.repeat(51)]) {
    it(`refuses "${String(value).slice(0, 20)}", with an example`, () => {
      expect(() => read(value)).to.throw(TickrowError, /'30s'/);
    });
  }

  it('refuses what rounds to 0 where that makes no sense', () => {
    expect(() => validate(positiveDuration, 0.4, 'every')).to.throw(TickrowError, /above 0/);
  });

  it('adds up parts in any spelling of any unit', async () => {
    const units = Object.entries({
      'ms millisecond milliseconds': 1,
      's sec secs second seconds S': SECOND,
      'm min mins minute minutes MIN': MINUTE,
      'h hr hrs hour hours Hours': HOUR,
      'd day days D': DAY,
      'w wk wks week weeks': 7 * DAY,
      'y yr yrs year years': 365.25 * DAY,
    }).flatMap(([names, size]) => names.split(' ').map((name) => ({ name, size })));
    const part = fc.tuple(fc.nat(100), fc.constantFrom('', ' '), fc.constantFrom(...units));
    const parts = fc.array(part, { minLength: 1, maxLength: 4 });
    await fc.assert(
      fc.property(parts, fc.constantFrom('', ' ', ',', ', ', ' and '), (parts, separator) => {
        const text = parts.map(([quarters, space, { name }]) => `${quarters / 4}${space}${name}`).join(separator);
        expect(read(text)).to.equal(
          Math.round(parts.reduce((sum, [quarters, , { size }]) => sum + (quarters / 4) * size, 0)),
        );
      }),
      seeded,
    );
  });

  it('returns whole milliseconds in range or a refusal, for anything', async () => {
    await fc.assert(
      fc.property(anyInput, (value) => {
        const { success, data } = duration.safeParse(value);
        return !success || (Number.isInteger(data) && data >= 0 && data <= LONGEST_DURATION);
      }),
      seeded,
    );
  });
});

describe('instants', () => {
  const read = (value) => validate(instant, value, 'runAt');
  const nine = Date.UTC(2030, 0, 1, 9);

  for (const value of [
    nine,
    new Date(nine),
    '2030-01-01T09:00:00Z',
    ' 2030-01-01 09:00z ',
    '2030-01-01 09:00:00 UTC',
    '2030-01-01T09:00:00 UTC',
    '2030-01-01 10:00:00 GMT+01:00',
    '2030-01-01T10:00 +01:00',
    '2030-01-01T09:00:00.000123Z',
    '2030-01-01T14:30+05:30',
    '2030-01-01 04:00:00 -0500',
    '2030-01-01 11:00:00+02',
  ]) {
    it(`reads ${JSON.stringify(value)}`, () => expect(read(value)).to.equal(nine));
  }

  it('reads the last second of 9999', () => expect(read('9999-12-31T23:59:59Z')).to.equal(LAST_INSTANT - 999));

  const zoneless = ['2030-01-01', '2030-01-01T09:00:00', '2030-01-01 09:00 EST', 'tomorrow'];
  for (const value of [...zoneless, '2030-02-30T00:00Z', new Date(NaN), -1, 1e20, null, `1${' '.repeat(1e6)}1`]) {
    it(`refuses "${String(value).slice(0, 20)}"`, () => {
      expect(() => read(value)).to.throw(TickrowError, /runAt: expected/);
    });
  }

  it('reads back any time written with any offset', async () => {
    const time = fc.integer({ min: DAY, max: LAST_INSTANT - DAY });
    await fc.assert(
      fc.property(time, fc.integer({ min: -840, max: 840 }), (ms, minutes) => {
        const offset = (minutes < 0 ? '-' : '+') + new Date(Math.abs(minutes) * MINUTE).toISOString().slice(11, 16);
        expect(read(new Date(ms + minutes * MINUTE).toISOString().replace('Z', offset))).to.equal(ms);
      }),
      seeded,
    );
  });

  it('returns whole milliseconds in range or a refusal, for anything', async () => {
    await fc.assert(
      fc.property(anyInput, (value) => {
        const { success, data } = instant.safeParse(value);
        return !success || (Number.isInteger(data) && data >= 0 && data <= LAST_INSTANT);
      }),
      seeded,
    );
  });
});
