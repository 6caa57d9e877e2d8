// Mocha's usual report, plus one line a test in the file $RESULTS, which .ci/run adds up.
const { appendFileSync } = require('node:fs');
const { reporters } = require('mocha');

const OUTCOMES = { pass: 'passed', fail: 'failed', pending: 'skipped' };

module.exports = class extends reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    for (const [event, outcome] of Object.entries(OUTCOMES)) {
      runner.on(event, (test) => {
        appendFileSync(process.env.RESULTS, `${outcome}\t${test.fullTitle().replace(/\s+/g, ' ')}\n`);
      });
    }
  }
};
