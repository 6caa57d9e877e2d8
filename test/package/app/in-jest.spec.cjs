/* global expect */
const runSchedule = require('./run-schedule.cjs');

it('runs a schedule', async () => {
  expect(await runSchedule(require('tickrow'))).toBe('period at 0 ms, hello world');
}, 120_000);
