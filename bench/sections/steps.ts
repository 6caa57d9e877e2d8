import { setTimeout as sleep } from 'node:timers/promises';
import type { Job } from '../../src/index.ts';
import { startActor } from '../harness/actor.ts';
import type { Bench, Section } from '../harness/bench.ts';
import { now, until } from '../harness/clock.ts';
import { figure, median, table } from '../harness/report.ts';
import { openScheduler } from '../harness/scheduler.ts';
import { openSql } from '../harness/servers.ts';
import { idleCost } from '../harness/usage.ts';

/** `steps` is about how many keep each system busy for two seconds, with 25 workflows at once and with one. */
const SYSTEMS = {
  tickrow: { title: 'Tickrow', store: 'mysql', steps: [40_000, 4000] },
  dbos: { title: 'DBOS', store: 'postgres', steps: [4000, 2000] },
  openworkflow: { title: 'OpenWorkflow', store: 'postgres', steps: [4000, 1000] },
} as const;

type System = keyof typeof SYSTEMS;

const RATES = {
  together: { title: '25 jobs of five empty steps at once', concurrency: 25, steps: 5 },
  short: { title: 'one job of 10 steps at a time', concurrency: 1, steps: 10 },
  long: { title: 'one job of 1,000 steps at a time', concurrency: 1, steps: 1000 },
};

async function rateRow(bench: Bench, name: keyof typeof RATES): Promise<string[]> {
  const { title, concurrency, steps } = RATES[name];
  const systems = Object.keys(SYSTEMS) as System[];
  const results = await bench.rounds(name, systems, async (system) => {
    await using store = await bench.store(SYSTEMS[system].store);
    await using actor = await startActor<typeof import('../actors/workflows.ts')>('workflows.ts');
    const count = bench.size(SYSTEMS[system].steps[concurrency > 1 ? 0 : 1] / steps);
    const measure = () => actor.call.measure(system, { url: store.url, concurrency, steps }, count);
    return { rate: await bench.profiled(actor, 'steps', measure) };
  });
  const [own = NaN, ...peers] = systems.map((system) => results.get(system)?.rate ?? NaN);
  return [title, ...[own, ...peers].map((rate) => figure(rate)), figure(own / Math.max(...peers), '×')];
}

/** One server beside a million suspended jobs: what it costs idle, and how soon it starts and resumes a job. */
async function besideSuspended(bench: Bench) {
  await using store = await bench.store();
  await using opened = await openScheduler(store.url);
  await using sql = await openSql(store.url);
  const { scheduler } = opened;
  const started = new Set<string>();
  let onProgress = () => {};
  const progress = () => new Promise<number>((resolve) => (onProgress = () => resolve(now())));
  async function flow(name: string, job: Job) {
    if (!started.has(name)) onProgress();
    started.add(name);
    await job.waitFor(name, { timeout: '1d' });
    onProgress();
  }
  scheduler.handle('flow', flow);
  const suspended = async () =>
    (await sql.value(`SELECT status = 'waiting' FROM tickrow_jobs ORDER BY id DESC LIMIT 1`)) === 1;
  await scheduler.start();
  const before = await idleCost(store.url, 5000);

  // Rows as a suspension leaves them, written in SQL.
  const count = bench.size(1_000_000);
  await sql.rows(
    `INSERT INTO tickrow_jobs (task, status, suspended, has_steps, has_waits, has_records) VALUES ('flow', 'waiting', 1, 1, 1, 1)`,
  );
  for (let rows = 1; rows < count; rows *= 2) {
    await sql.rows(`
      INSERT INTO tickrow_jobs (task, status, suspended, has_steps, has_waits, has_records)
      SELECT 'flow', 'waiting', 1, 1, 1, 1 FROM tickrow_jobs LIMIT ${count - rows}`);
  }
  await sql.rows('INSERT INTO tickrow_timers SELECT id, UTC_TIMESTAMP() + INTERVAL 1 DAY FROM tickrow_jobs');
  await sql.rows(`INSERT INTO tickrow_subscriptions (notification, job_id, step) SELECT id, id, 1 FROM tickrow_jobs`);
  await sleep(5000);
  const after = await idleCost(store.url, 5000);

  await using other = await openScheduler(store.url);
  let sent = 0;
  /** The medians of the last two thirds. The gaps are spread evenly, so that they meet every phase of a poll. */
  async function latencies(producer: typeof scheduler, samples: number, spread: number) {
    const [starts, resumes]: number[][] = [[], []];
    for (let index = 0; index < samples; index++) {
      const name = `n${sent++}`;
      const time = async (call: () => Promise<unknown>) => {
        await sleep(10 + ((index * 0.618) % 1) * spread);
        const [began, ran] = [now(), progress()];
        return (await Promise.all([ran, call()]))[0] - began;
      };
      starts!.push(await time(() => producer.enqueue('flow', name)));
      await until('the job to be suspended', suspended, { every: 2 });
      resumes!.push(await time(() => producer.notify(name)));
    }
    return [starts!, resumes!].map((times) => figure(median(times.slice(samples / 3)), ' ms'));
  }
  const delays = [
    ['in the server’s process', ...(await latencies(scheduler, 150, 0))],
    ['by a scheduler that is not started', ...(await latencies(other.scheduler, 150, 108))],
  ];
  await scheduler.stop();
  await using instant = await openScheduler(store.url, { pickup: 'instant' });
  instant.scheduler.handle('flow', flow);
  await instant.scheduler.start();
  delays.push(["the same, with `pickup: 'instant'`", ...(await latencies(other.scheduler, 150, 20))]);

  const idle = [
    ['idle statements/s, with no job', figure(before.idleStatements)],
    [`idle statements/s, with ${figure(count)} suspended`, figure(after.idleStatements)],
    ['idle database CPU, with no job', figure(before.idleCpu, '%')],
    [`idle database CPU, with ${figure(count)} suspended`, figure(after.idleCpu, '%')],
  ];
  return [
    table(['one server', 'Tickrow'], idle),
    table(['called', '`enqueue` to the handler’s start', '`notify` to the line after `waitFor`'], delays),
  ];
}

export const steps: Section = {
  title: 'Durable steps',
  cases: [...Object.keys(RATES), 'suspended'],
  async run(bench) {
    const rows: string[][] = [];
    for (const name of Object.keys(RATES).filter(bench.wants))
      rows.push(await rateRow(bench, name as keyof typeof RATES));
    const header = ['steps/s', ...Object.values(SYSTEMS).map(({ title }) => title), 'of the better peer'];
    return [table(header, rows), ...(bench.wants('suspended') ? await besideSuspended(bench) : [])];
  },
};
