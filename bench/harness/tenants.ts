// Groups, an ordered key, a long workflow and a fan-out, for the interfaces section. Nothing is left running.
import type { Job } from '../../src/index.ts';
import { payloadOf } from '../systems/queue.ts';
import { until } from './clock.ts';
import { copyJob, copyRow } from './copy-row.ts';
import { load } from './product.js';
import { openScheduler } from './scheduler.ts';
import { openSql } from './servers.ts';

export interface Sizes {
  /** The due jobs of the group `large`. */
  backlog: number;
  /** Groups of one job each, behind those. */
  groups: number;
  /** The jobs of one ordered key. */
  keyed: number;
  steps: number;
  children: number;
}

export type Tenants = Awaited<ReturnType<typeof addTenants>>;

const payloads = (length: number) => Array.from({ length }, (_, n) => payloadOf(n));

/** Returns the ids of the jobs that an operator might look at. */
export async function addTenants(url: string, sizes: Sizes) {
  await using opened = await openScheduler(url);
  await using sql = await openSql(url);
  const { scheduler } = opened;

  scheduler.handle('long', async (_: unknown, job: Job) => {
    for (let n = 1; n < sizes.steps; n++) await job.step(`step-${n}`, () => payloadOf(n));
    await job.waitFor('never', { timeout: '1d' });
  });
  scheduler.handle('fan-out', (_: unknown, job: Job) => job.runMany('children', 'child', payloads(sizes.children)));
  scheduler.handle(load('tickrow').defineTask('in-order', { ordered: true }), () => {});
  await scheduler.start();
  const [long, fanOut] = await Promise.all([scheduler.enqueue('long'), scheduler.enqueue('fan-out')]);
  const suspended = async () => (await sql.value("SELECT COUNT(*) FROM tickrow_jobs WHERE status = 'waiting'")) === 2;
  await until('both workflows to be suspended', suspended, { every: 100 });
  await scheduler.stop();

  await using producer = await openScheduler(url);
  const keyed = await producer.scheduler.enqueueMany('in-order', payloads(sizes.keyed), { concurrencyKey: 'key' });
  const first = await producer.scheduler.enqueue('webhook', payloadOf(0), { group: 'large' });
  await copyJob(url, first.id, sizes.backlog);
  const vary = { group: "CONCAT('tenant-', numbers.n)" };
  await copyRow(url, { table: 'tickrow_jobs', where: `id = ${first.id}`, count: sizes.groups, vary });
  const grouped = await producer.scheduler.enqueue('webhook', payloadOf(0), { group: 'small' });
  await sql.rows('ANALYZE TABLE tickrow_jobs, tickrow_steps, tickrow_dependencies');
  return { long: long.id, fanOut: fanOut.id, keyed: keyed.at(-1)!.id, grouped: grouped.id };
}
