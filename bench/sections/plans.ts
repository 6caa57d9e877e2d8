import { writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { startActor } from '../harness/actor.ts';
import { addFinishedJobs, addIdleSchedules, addWaitingJobs } from '../harness/ballast.ts';
import type { Bench, Section } from '../harness/bench.ts';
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

const HAS_A_PLAN = /^\(*\s*(SELECT|UPDATE|DELETE|WITH|(INSERT|REPLACE)\b.*\bSELECT)\b/i;
const FEATURES = 'pruned plain transaction duplicates priority limit keys rate retries dependencies'.split(' ');

const withFeature =
  (feature: string): Workload =>
  async (bench, url, jobs) => {
    await using queue = await openQueue({ url, mode: feature === 'priority' ? 'delete' : 'default', feature });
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
    .flatMap(({ table, type, Extra }) => [
      ...(type === 'ALL' ? [`full scan of ${table}`] : []),
      ...(type === 'index' ? [`full index scan of ${table}`] : []),
      ...(Extra?.includes('filesort') ? [`filesort of ${table}`] : []),
    ]);
}

async function record(url: string, work: (relayed: string) => Promise<void>): Promise<string[]> {
  await using relay = await startActor<typeof import('../actors/relay.ts')>('relay.ts');
  await relay.call.record();
  await work(await relay.call.listen(url, 0));
  return (await relay.call.recorded()).flatMap(statementsIn);
}

async function explainAll(bench: Bench, size: 'tiny' | 'large') {
  const [jobs, ballast] = size === 'tiny' ? [10, 0] : [200, bench.size(100_000)];
  await using store = await bench.store();
  await using sql = await openSql(store.url);
  await sql.rows('SET NAMES utf8mb4 COLLATE utf8mb4_bin');
  await (await openScheduler(store.url)).scheduler.stop();
  if (ballast > 0) {
    await addFinishedJobs(store.url, ballast, 'old');
    await addWaitingJobs(store.url, ballast, 'bench', { delay: '30d' });
    await addWaitingJobs(store.url, ballast, 'ballast');
    await addIdleSchedules(store.url, Math.ceil(ballast / 10));
  }

  const shapes = new Map<string, { faults: Set<string>; example: string; plan: Step[] }>();
  for (const workload of [...FEATURES.map(withFeature), schedulesAndLocks]) {
    const sent = await record(store.url, (url) => workload(bench, url, jobs));
    for (const [shape, example] of new Map(sent.map((statement) => [shapeOf(statement), statement]))) {
      if (!HAS_A_PLAN.test(shape) || !shape.includes('tickrow_') || /information_schema/i.test(shape)) continue;
      const plan = await sql.rows<Step>(`EXPLAIN ${example}`);
      const known = shapes.get(shape);
      const faults = new Set([...(known?.faults ?? []), ...faultsOf(plan)]);
      if (!known || faults.size > known.faults.size) shapes.set(shape, { faults, example, plan });
    }
    if (size === 'tiny')
      for (const name of ['jobs', 'keys', 'dependencies']) await sql.rows(`DELETE FROM tickrow_${name}`);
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
      const faulty = shapes.filter(([, { faults }]) => faults.size > 0);
      summary.push([size, figure(shapes.length), figure(faulty.length)]);
      for (const [shape, { faults }] of faulty)
        flagged.push([size, [...faults].join(', '), `\`${shape.slice(0, 160)}\``]);

      const file = bench.outputFile(`plans ${size}.json`);
      const full = shapes.map(([, { faults, example, plan }]) => ({ faults: [...faults], example, plan }));
      await writeFile(file, JSON.stringify(full, null, 2));
      console.error(`Every plan is in ${file}`);
    }
    return [
      table(['tables', 'statements explained', 'with a filesort or a full scan'], summary),
      table(['tables', 'fault', 'the statement begins'], flagged),
    ];
  },
};
