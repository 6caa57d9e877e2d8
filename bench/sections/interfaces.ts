import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Browser } from 'playwright-core';
import { launchBrowser } from '../../scripts/services/browser.ts';
import type { Request } from '../actors/operator.ts';
import { startActor } from '../harness/actor.ts';
import type { Section } from '../harness/bench.ts';
import { now } from '../harness/clock.ts';
import { figure, median, table } from '../harness/report.ts';
import { openSql } from '../harness/servers.ts';
import { addTenants, type Sizes, type Tenants } from '../harness/tenants.ts';

const SAMPLES = 5;

const SIZES: Record<string, Sizes> = {
  small: { backlog: 100, groups: 10, keyed: 10, steps: 10, children: 10 },
  large: { backlog: 1_000_000, groups: 100_000, keyed: 100_000, steps: 10_000, children: 100_000 },
};

interface Operation extends Request {
  command: string;
  sql?: string;
  /** A route of the dashboard, and a selector for the part of the page that has the answer. */
  page?: [route: string, selector: string];
}

const jobRead = (verb: string, id: string, path = ''): Operation => ({
  method: `jobs.${verb}`,
  subject: id,
  path: `jobs/${id}${path}`,
  command: `jobs ${verb} ${id}`,
});

const explain = (id: string): Operation => ({ ...jobRead('explain', id), page: [`jobs/${id}`, '.callout'] });

const JOB_ROW = 'tbody a[href^="#/jobs/"]';
const GROUP_ROW = 'tbody a[href*="group="]';
const groupList = { method: 'groups.list', subject: 'webhook', path: 'tasks/webhook/groups' };

/** `n` differs for each call, so that a change always has something to write. */
const operationsOn = (jobs: Tenants, n: number): Record<string, Operation> => ({
  'list the groups': {
    ...groupList,
    command: 'groups list webhook',
    sql: "SELECT * FROM tickrow_v_groups WHERE task = 'webhook' ORDER BY backlog DESC LIMIT 50",
    page: ['tasks/webhook', GROUP_ROW],
  },
  'find a group': {
    ...groupList,
    query: { search: 'small' },
    command: 'groups list webhook --search small',
    sql: "SELECT * FROM tickrow_v_groups g WHERE task = 'webhook' AND g.group = 'small'",
    page: ['tasks/webhook?search=small', GROUP_ROW],
  },
  'list a small group’s jobs': {
    method: 'jobs.list',
    path: 'jobs',
    query: { task: 'webhook', group: 'small' },
    command: 'jobs list --task webhook --group small',
    sql: "SELECT * FROM tickrow_v_jobs j WHERE status = 'pending' AND task = 'webhook' AND j.group = 'small' LIMIT 50",
    page: ['jobs?task=webhook&group=small', JOB_ROW],
  },
  'set a group’s limit': {
    method: 'groups.set',
    args: ['webhook', 'large', { concurrency: n }],
    path: 'tasks/webhook/groups/set',
    change: { verb: 'POST', body: { group: 'large', concurrency: n } },
    command: `groups set webhook large --concurrency ${n}`,
  },
  'explain a grouped job': explain(jobs.grouped),
  'explain a key’s last job': explain(jobs.keyed),
  'edit a job': {
    method: 'jobs.update',
    args: [jobs.grouped, { payload: n }],
    path: `jobs/${jobs.grouped}`,
    change: { verb: 'PATCH', body: { payload: n } },
    command: `jobs update ${jobs.grouped} ${n}`,
  },
  'read a long workflow': { ...jobRead('get', jobs.long), page: [`jobs/${jobs.long}`, '.steps li'] },
  'list its steps': {
    ...jobRead('steps', jobs.long, '/steps'),
    sql: `SELECT * FROM tickrow_v_steps WHERE job_id = ${jobs.long} ORDER BY number LIMIT 50`,
    page: [`jobs/${jobs.long}?steps=all`, '.steps li'],
  },
  'read a fan-out’s progress': { ...jobRead('get', jobs.fanOut), page: [`jobs/${jobs.fanOut}`, '.steps li'] },
  'list its children': {
    method: 'jobs.list',
    path: 'jobs',
    query: { childOf: jobs.fanOut },
    command: `jobs list --child-of ${jobs.fanOut}`,
    page: [`jobs?childOf=${jobs.fanOut}`, JOB_ROW],
  },
  'send a notification': {
    method: 'notify',
    args: [`sent-${n}`],
    path: 'notifications',
    change: { verb: 'POST', body: { name: `sent-${n}` } },
    command: `notify sent-${n}`,
    sql: `INSERT INTO tickrow_notifications (name) VALUES ('sent-${n}')`,
  },
});

async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = now();
  await work();
  return now() - began;
}

function runCommand(url: string, command: string) {
  const main = join(process.env.TICKROW_BENCH_PACKAGE!, 'dist/src/cli/main.js');
  return promisify(execFile)(process.execPath, [main, ...command.split(' ')], {
    env: { ...process.env, DATABASE_URL: url },
  });
}

/** By the page's own clock, from the start of a load with an empty cache until the element is there. */
async function timePage(browser: Browser, address: string, selector: string): Promise<number> {
  const page = await browser.newPage({ bypassCSP: true }); // Waiting for an expression needs eval.
  await page.goto(address, { waitUntil: 'commit' });
  const shown = await page.waitForFunction(`document.querySelector(${JSON.stringify(selector)}) && performance.now()`);
  return shown
    .jsonValue()
    .then(Number)
    .finally(() => page.close());
}

const WAYS = ['library', 'REST', 'dashboard', 'command', 'SQL'] as const;

/** For each operation, its median time through each interface that offers it. */
async function timeOperations(url: string, jobs: Tenants): Promise<Map<string, (number | undefined)[]>> {
  await using operator = await startActor<typeof import('../actors/operator.ts')>('operator.ts');
  await using sql = await openSql(url);
  await using browser = await launchBrowser();
  const throughOperator = (rest: boolean) => async (operation: Operation) => {
    await operator.call.open(url);
    return operator.call.time(operation, rest);
  };
  const ways: Record<(typeof WAYS)[number], (operation: Operation) => Promise<number | undefined>> = {
    library: throughOperator(false),
    REST: throughOperator(true),
    async dashboard({ page }) {
      if (!browser || !page) return undefined;
      const { base, token } = await operator.call.open(url);
      const [route, selector] = page;
      return timePage(browser, `${base}#/${route}${route.includes('?') ? '&' : '?'}token=${token}`, selector);
    },
    command: ({ command }) => timed(() => runCommand(url, command)),
    SQL: async ({ sql: statement }) => (statement ? timed(() => sql.rows(statement)) : undefined),
  };

  let calls = 0;
  const medians = new Map<string, (number | undefined)[]>();
  for (const title of Object.keys(operationsOn(jobs, 0))) {
    medians.set(title, []);
    for (const way of WAYS) {
      const times = [];
      while (times.length < SAMPLES) times.push(await ways[way](operationsOn(jobs, ++calls)[title]!));
      medians.get(title)!.push(times.every((ms) => ms !== undefined) ? median(times) : undefined);
    }
  }
  return medians;
}

export const interfaces: Section = {
  title: 'Groups and workflows through each interface',
  cases: Object.keys(SIZES),
  async run(bench) {
    const columns: Awaited<ReturnType<typeof timeOperations>>[] = [];
    const names = Object.keys(SIZES).filter(bench.wants);
    for (const name of names) {
      await using store = await bench.store();
      const scaled = Object.entries(SIZES[name]!).map(([what, count]) => [what, bench.size(count)]);
      columns.push(await timeOperations(store.url, await addTenants(store.url, Object.fromEntries(scaled))));
    }
    const cell = (title: string, way: number) => {
      const times = columns.map((medians) => medians.get(title)![way]);
      return times[0] === undefined ? '–' : times.map((ms) => figure(ms)).join(' / ');
    };
    const rows = [...columns[0]!.keys()].map((title) => [title, ...WAYS.map((_, way) => cell(title, way))]);
    return [table([`ms, ${names.join(' / ')}`, ...WAYS], rows)];
  },
};
