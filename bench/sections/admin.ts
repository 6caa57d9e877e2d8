import { setTimeout as sleep } from 'node:timers/promises';
import type { JobSummary, Page, Stats } from '../../src/index.ts';
import type { Request } from '../actors/operator.ts';
import { startActor, type Actor } from '../harness/actor.ts';
import type { Bench, Section } from '../harness/bench.ts';
import { drain, openQueue } from '../harness/drain.ts';
import { addInstallation } from '../harness/installation.ts';
import { figure, median, table } from '../harness/report.ts';
import { openSql } from '../harness/servers.ts';
import { watchDatabase } from '../harness/usage.ts';

type OperatorModule = typeof import('../actors/operator.ts');
type Operator = Actor<OperatorModule>;

const SAMPLES = 5;

const STATS: Request = { method: 'stats', path: 'stats' };
const jobs = (query: Request['query']): Request => ({ method: 'jobs.list', path: 'jobs', query });
const schedules = (query: Request['query']): Request => ({ method: 'schedules.list', path: 'schedules', query });
const daysAgo = (days: number) => new Date(Date.now() - days * 86_400_000).toISOString();

// What the overview, the costliest page, asks for. It asks for the schedules only half as often as this.
const DASHBOARD = {
  reads: [STATS, schedules({ limit: '10' }), schedules({ limit: '10', state: 'failing' })],
  every: 2000,
};

async function openOperator(url: string): Promise<Operator> {
  const operator = await startActor<OperatorModule>('operator.ts');
  await operator.call.open(url);
  return operator;
}

async function readsOf(operator: Operator, id: string): Promise<Record<string, Request>> {
  const span = { from: daysAgo(4), to: daysAgo(3) };
  const { next } = (await operator.call.call(jobs({ status: 'done', to: span.to }))) as Page<JobSummary>;
  return {
    'all jobs': jobs({}),
    'done jobs': jobs({ status: 'done' }),
    'done jobs, a page three days back': jobs({ status: 'done', cursor: next! }),
    'failed jobs': jobs({ status: 'failed' }),
    'pending jobs': jobs({ status: 'pending' }),
    'pending jobs of one day': jobs({ status: 'pending', ...span }),
    'finished jobs of one day': jobs({ status: 'done,failed,cancelled,skipped', ...span }),
    'jobs of a task': jobs({ task: 'task-0' }),
    'jobs of a schedule': jobs({ schedule: 'idle-7' }),
    'jobs with a key': jobs({ key: 'order-7' }),
    'jobs with a common error': jobs({ error: 'etimedout' }),
    'one job': { method: 'jobs.get', path: `jobs/${id}`, subject: id },
    schedules: schedules({}),
    'failing schedules': schedules({ state: 'failing' }),
    'schedules by part of a name': schedules({ search: '9998' }),
    'one schedule': { method: 'schedules.get', path: 'schedules/idle-7', subject: 'idle-7' },
    servers: { method: 'servers.list', path: 'servers' },
    'tasks, with counts': { method: 'tasks.list', path: 'tasks' },
    stats: STATS,
    'stats for a day': { ...STATS, query: { window: '1d' } },
    'search: an error that no job has': jobs({ error: 'no such text' }),
    'search: a concurrencyKey that no job has': jobs({ concurrencyKey: 'no such key' }),
  };
}

async function timeReads(url: string, id: string) {
  await using operator = await openOperator(url);
  const rows: string[][] = [];
  for (const [name, read] of Object.entries(await readsOf(operator, id))) {
    const times: number[][] = [[], []];
    for (let sample = 0; sample < SAMPLES * 2; sample++) {
      if (read.method === 'stats' || read.method === 'tasks.list') await operator.call.open(url);
      times[sample % 2]!.push(await operator.call.time(read, sample % 2 === 1));
    }
    const slowest = Math.max(...times.flat());
    const figures = [...times.map(median), slowest].map((ms) => figure(ms, ' ms'));
    rows.push([name, ...figures]);
  }

  const { counts } = (await operator.call.call(STATS)) as Stats;
  await using sql = await openSql(url);
  const truth = await sql.rows<{ status: keyof Stats['counts']; count: number }>(
    'SELECT status, COUNT(*) AS count FROM tickrow_jobs GROUP BY status',
  );
  return [
    table(['read', 'library', 'REST', 'slowest'], rows),
    table(
      ['status', 'jobs', 'count in `stats`'],
      truth.map(({ status, count }) => [status, figure(count), figure(counts[status].value)]),
    ),
  ];
}

/** The share of one core that an open dashboard takes, in the database and in the process that serves it. */
async function costOfDashboard(url: string) {
  await using operator = await openOperator(url);
  await operator.call.keepAsking(DASHBOARD.reads, DASHBOARD.every);
  await sleep(DASHBOARD.every * 2.5);
  const [before, stop] = [await operator.call.cpuTime(), await watchDatabase(url)];
  await sleep(DASHBOARD.every * 10);
  const [after, { cpu, elapsed }] = [await operator.call.cpuTime(), await stop()];
  const node = (after.user + after.system - before.user - before.system) / 1000;
  return { database: (cpu / elapsed) * 100, node: (node / elapsed) * 100 };
}

async function timeWorkers(bench: Bench, url: string) {
  const count = bench.size(150_000);
  const results = await bench.rounds('dashboard', ['closed', 'open'], async (name) => {
    await using operator = await openOperator(url);
    await using worker = await openQueue({ url, mode: 'default' });
    if (name === 'open') await operator.call.keepAsking(DASHBOARD.reads, DASHBOARD.every);
    await worker.call.load(count);
    const result = await drain(bench, [worker], count, url);
    await worker.call.stop();
    return result;
  });
  const cost = await bench.attempt('dashboard cpu', () => costOfDashboard(url));
  const [closed, open] = [results.get('closed')?.rate, results.get('open')?.rate];
  const slowdown = closed && open && (1 - open / closed) * 100;
  const cpu = `${figure(cost?.database, '%')} + ${figure(cost?.node, '%')}`;
  return table(
    ['jobs/s', 'with a dashboard open', 'slower by', 'its share of one core: database + Node'],
    [[figure(closed), figure(open), figure(slowdown, '%'), cpu]],
  );
}

export const admin: Section = {
  title: 'Operating a large installation',
  cases: ['reads', 'dashboard'],
  async run(bench) {
    const [jobCount, scheduleCount] = [bench.size(5_000_000), Math.max(bench.size(10_000), 10)];
    await using store = await bench.store();
    const id = await addInstallation(store.url, jobCount, scheduleCount);
    return [
      `${figure(jobCount)} jobs of 50 tasks, and ${figure(scheduleCount)} schedules. Pages hold 50 items. ` +
        `A time is the median of ${SAMPLES} calls, none of them answered from a reused reading.`,
      ...(bench.wants('reads') ? await timeReads(store.url, id) : []),
      ...(bench.wants('dashboard') ? [await timeWorkers(bench, store.url)] : []),
    ];
  },
};
