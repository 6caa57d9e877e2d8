import { readFileSync } from 'node:fs';
import type { Browser, BrowserContextOptions } from 'playwright-core';
import { launchBrowser } from '../../scripts/services/browser.ts';
import { cleanup } from './cleanup.ts';
import { DEADLINE } from './until.ts';

/** `.ci/run` tests on MariaDB, and then on a MySQL that may be emulated. A page looks the same on both. */
const passedEarlier = (suite: string) =>
  Boolean(process.env.RESULTS) && readFileSync(process.env.RESULTS, 'utf8').includes(`passed\t${suite} `);

/**
 * Call it first in a `describe`. It gives a function that opens a page in a fresh profile of headless Chromium, or it
 * skips the tests if there is none on the PATH. A script error or a breach of the content security policy fails
 * the test.
 */
export function useBrowser() {
  let browser: Browser;

  before(async function () {
    if (passedEarlier(this.test.parent.fullTitle())) this.skip();
    browser = await launchBrowser();
    if (!browser) {
      console.error(`Skipped the browser tests of "${this.test.parent.title}": there is no Chromium on the PATH`);
      this.skip();
    }
    cleanup(() => browser.close());
  });

  return async function newPage(options: BrowserContextOptions = {}) {
    const context = await browser.newContext({ timezoneId: 'UTC', ...options });
    context.setDefaultTimeout(DEADLINE);
    const faults: string[] = [];
    context.on('weberror', (fault) => faults.push(String(fault.error().stack)));
    context.on('console', (line) => /Content.Security.Policy/i.test(line.text()) && faults.push(line.text()));
    cleanup(async () => {
      await context.close();
      if (faults.length > 0) throw new Error(`The page reported:\n${faults.join('\n')}`);
    });
    return context.newPage();
  };
}
