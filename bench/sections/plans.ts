import { writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { startActor } from '../harness/actor.ts';
import { addFinishedJobs, addIdleSchedules, addWaitingJobs } from '../harness/ballast.ts';
import type { Bench, Section } from '../harness/bench.ts';
import { copyRow } from '../harness/copy-row.ts';
import { drain, openQueue } from '../harness/drain.ts';
import { figure, table } from '../harness/report.ts';
import { openScheduler } from '../harness/scheduler.ts';
import { openSql } from '../harness/servers.ts';
import { shapeOf, statementsIn } from '../harness/statements.ts';

interface Step {
  table: string | null;
  type: string | null;
  key: string | null;
  rows: number | null;
  Extra: string | null;
}

/** Runs against `url`, which records it. */
type Workload = (bench: Bench, url: string, jobs: number) => Promise<void>;

const BALLAST = 40_000;
const HAS_A_PLAN = /^\(*\s*(SELECT|UPDATE|DELETE|WITH|(INSERT|REPLACE)\b.*\bSELECT)\b/is;
const FEATURES = 'pruned deleted plain transaction duplicates priority limit keys rate retries dependencies'.split(' ');

const withFeature =
  (feature: string): Workload =>
  async (bench, url, jobs) => {
    await using queue = await openQueue({ url, mode: 'default', feature });
    await queue.call.load(jobs);
    await drain(bench, [queue], jobs, url);
    if (feature === 'pruned') await sleep(3000); // The heartbeat, the reaper and the pruner come round too.
    await queue.call.stop();
  };

const schedulesAndLocks: Workload = async (_, url) => {
  await using opened = await openScheduler(url);
  const { scheduler } = opened;
  const ran = new Promise((resolve) => scheduler.cron('plans', '* * * * * *', async () => resolve(undefined)));
  await scheduler.start();
  await ran;
  await sleep(1500); // The next period looks back at this one.
  for (let turn = 0; turn < 2; turn++) await scheduler.withLock('plans', { atMostFor: '1m' }, async () => {});
};

function faultsOf(plan: Step[]): string[] {
  // A table named like <derived2> is the statement's own result so far.
  return plan
    .filter((step) => step.table && !step.table.startsWith('<'))
    .flatMap(({ table, type, rows, Extra }) => [
      ...(type === 'ALL' ? [`full scan of ${table} (${rows} rows)`] : []),
      ...(type === 'index' ? [`full index scan of ${table} (${rows} rows)`] : []),
      ...(Extra?.includes('filesort') ? [`filesort of ${table}`] : []),
    ]);
}

async function record(url: string, work: (relayed: string) => Promise<void>): Promise<string[]> {
  await using relay = await startActor<typeof import('../actors/relay.ts')>('relay.ts');
  await relay.call.record();
  await work(await relay.call.listen(url, 0));
  return (await relay.call.recorded()).flatMap(statementsIn);
}

/** One example of each distinct statement. The product quotes its tables' names, and the benchmark's own probes do not. */
const examplesOf = (sent: string[]) =>
  new Map(
    sent
      .map((text) => text.replace(/^\s*\/\*M!.*?\*\//, '')) // EXPLAIN cannot follow MariaDB's SET STATEMENT.
      .filter((text) => HAS_A_PLAN.test(text) && /`tickrow_(?!migrations)/.test(text))
      .map((text) => [shapeOf(text), text]),
  );

async function addBallast(url: string, count: number) {
  await addFinishedJobs(url, count, 'old');
  await addWaitingJobs(url, count, 'bench', { delay: '30d' });
  await addWaitingJobs(url, count, 'ballast');
  await addIdleSchedules(url, Math.ceil(count / 4));
}

/** Gives each of the finished jobs a key, an attempt and a parent, copied from those that the workloads left. */
async function fillSideTables(url: string, count: number) {
  const id = 'numbers.n + 1';
  const columns: Record<string, Record<string, string>> = {
    keys: { name: "CONCAT('old-', numbers.n)", job_id: id },
    history: { job_id: id },
    dependencies: { parent_id: id, child_id: `${id} + 1` },
  };
  for (const [name, vary] of Object.entries(columns)) {
    await copyRow(url, { table: `tickrow_${name}`, where: 'TRUE', count: count - 1, vary });
  }
}

async function explainAll(bench: Bench, size: 'tiny' | 'large') {
  await using store = await bench.store();
  await using sql = await openSql(store.url);
  await sql.rows('SET NAMES utf8mb4 COLLATE utf8mb4_bin');
  await (await openScheduler(store.url)).scheduler.stop();

  const shapes = new Map<string, { faults: string[]; example: string; plan: Step[] }>();
  async function explain(sent: string[]) {
    for (const [shape, example] of examplesOf(sent)) {
      const plan = await sql.rows<Step>(`EXPLAIN ${example}`);
      const faults = [...new Set(faultsOf(plan))];
      if (faults.length >= (shapes.get(shape)?.faults.length ?? 0)) shapes.set(shape, { faults, example, plan });
    }
  }

  const workloads = [...FEATURES.map(withFeature), schedulesAndLocks];
  const run = (workload: Workload, jobs: number) => record(store.url, (url) => workload(bench, url, jobs));
  if (size === 'tiny') {
    for (const workload of workloads) {
      await explain(await run(workload, 10));
      for (const name of ['jobs', 'keys', 'dependencies']) await sql.rows(`DELETE FROM tickrow_${name}`);
    }
  } else {
    await addBallast(store.url, bench.size(BALLAST));
    const sent: string[] = [];
    for (const workload of workloads) sent.push(...(await run(workload, 200)));
    await fillSideTables(store.url, bench.size(BALLAST));
    await explain(sent);
  }
  return shapes;
}

export const plans: Section = {
  title: 'Query plans',
  cases: ['tiny', 'large'],
  async run(bench) {
    const summary: string[][] = [];
    const flagged: string[][] = [];
    for (const size of (['tiny', 'large'] as const).filter(bench.wants)) {
      const shapes = [...(await explainAll(bench, size))];
      const faulty = shapes.filter(([, { faults }]) => faults.length > 0);
      summary.push([size, figure(shapes.length), figure(faulty.length)]);
      for (const [shape, { faults }] of faulty) flagged.push([size, faults.join(', '), `\`${shape.slice(0, 160)}\``]);

      const file = bench.outputFile(`plans ${size}.json`);
      const full = shapes.map(([, explained]) => explained);
      await writeFile(file, JSON.stringify(full, null, 2));
      console.error(`Every plan is in ${file}`);
    }
    return [
      table(['tables', 'statements explained', 'with a filesort or a full scan'], summary),
      table(['tables', 'fault', 'the statement begins'], flagged),
    ];
  },
};
