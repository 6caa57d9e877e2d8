import { expect } from 'chai';
import { describeRule } from '../../src/model/calendar/describe.ts';

describe('a rule in words', () => {
  for (const [rule, words] of [
    [{ cron: '0 9 * * 1-5', timezone: 'Europe/Berlin' }, 'At 09:00, on Monday through Friday (Europe/Berlin)'],
    [{ cron: '@HOURLY' }, 'Every hour (UTC)'],
    [{ cron: '*/15 22-2 * * *' }, 'Every 15 minutes, between 22:00 and 02:59 (UTC)'],
    [{ cron: '*/25 * * * *' }, 'At 0, 25, and 50 minutes past the hour (UTC)'],
    [{ cron: '0 9 13 * 5' }, 'At 09:00, on day 13 of the month, and also on Friday (UTC)'],
    [{ cron: '0 0 9 13 * 5' }, 'At 09:00, on day 13 of the month, if that is Friday (UTC)'],
    [{ cron: '0 9 1-31 * 5' }, 'At 09:00 (UTC)'],
    [{ cron: '0 0 9 ? * 2', dialect: 'spring' }, 'At 09:00, on Tuesday (UTC)'],
    [{ cron: '0 0 9 ? * 2', dialect: 'quartz' }, 'At 09:00, on Monday (UTC)'],
    [{ cron: '0 0 9 * * */3' }, 'At 09:00, on Monday, Thursday and Sunday (UTC)'],
    [{ cron: '0 0 9 ? * 6L 2030' }, 'At 09:00, on the last Friday of the month, in 2030 (UTC)'],
    [
      { cron: '0 9 L-2W 1-3 *' },
      'At 09:00, on the weekday nearest the last day minus 2 of the month, in January through March (UTC)',
    ],
    [{ every: 1000 }, 'Every second'],
    [
      { every: 5_400_000, startAt: 0, endAt: 1000 },
      'Every 90 minutes; from 1970-01-01T00:00:00Z; until 1970-01-01T00:00:01Z',
    ],
    [
      { every: 1500, except: ['* 0-5 * * *', '0 9 * * *'] },
      'Every 1500 milliseconds (UTC); except between 00:00 and 05:59; except at 09:00',
    ],
    [
      { cron: '@daily', except: ['12-24..01-02', '2027-05-01'] },
      'At 00:00 (UTC); except 24 December through 2 January; except 1 May 2027',
    ],
  ]) {
    it(words, () => expect(describeRule({ timezone: 'UTC', ...rule })).to.equal(words));
  }

  it('counts the exceptions that it leaves out', () => {
    const except = ['01-01', '01-02', '01-03', '01-04', '01-05', '01-06', '01-07'];
    expect(describeRule({ every: 1000, timezone: 'UTC', except })).to.match(/5 January; and 2 more$/);
  });
});
