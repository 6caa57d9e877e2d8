import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import mysql from 'mysql2/promise';
import { getDatabase } from '../../scripts/services/database.ts';
import { beginTest, endRun, endTest } from './cleanup.ts';

let database;

// A timer whose delay is negative, too long or NaN fires at once, and Node prints a warning in the user's app.
const timerWarnings = [];
process.on('warning', (warning) => /^Timeout\w+Warning$/.test(warning.name) && timerWarnings.push(warning));

async function versionOf(url) {
  const connection = await mysql.createConnection(url);
  const [[{ version }]] = await connection.query('SELECT VERSION() AS version').finally(() => connection.end());
  return /mariadb/i.test(version) ? version : `MySQL ${version}`;
}

export async function mochaGlobalSetup() {
  database = await getDatabase().catch((error) => {
    console.error(error.message);
    process.exit(1);
  });
  console.error(`Testing on ${await versionOf(database.url)}`);
  process.env.TICKROW_TEST_SERVER = database.url;
  // It may name a schema with real tables, which no child process of a test may fall back on.
  delete process.env.DATABASE_URL;
  // The tests start hundreds of processes, which would each compile the same files.
  process.env.NODE_COMPILE_CACHE = await mkdtemp(join(tmpdir(), 'tickrow-compiled-'));
}

export async function mochaGlobalTeardown() {
  await database.release();
  await rm(process.env.NODE_COMPILE_CACHE!, { recursive: true, maxRetries: 5 });
}

// Each clean-up has a deadline of its own, and a root hook that failed would end the whole run.
export const mochaHooks = {
  async beforeEach() {
    this.timeout(0);
    await beginTest(this.currentTest.file).catch((error) => this.test.error(error));
  },
  async afterEach() {
    this.timeout(0);
    await endTest().catch((error) => this.test.error(error));
    if (timerWarnings.length > 0) this.test.error(timerWarnings.splice(0)[0]);
  },
  async afterAll() {
    this.timeout(0);
    await endRun();
  },
};
