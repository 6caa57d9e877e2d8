import { startActor } from '../harness/actor.ts';
import type { Bench, Section } from '../harness/bench.ts';
import { now } from '../harness/clock.ts';
import { drain, openQueue } from '../harness/drain.ts';
import { latencyWithin } from '../harness/latency.ts';
import { figure, median, table } from '../harness/report.ts';
import { openSql } from '../harness/servers.ts';

const DELAY = 2;

async function drainAt(bench: Bench, url: string, concurrency: number, jobs: number) {
  await using queue = await openQueue({ url, mode: 'keep', concurrency });
  await queue.call.load(bench.size(jobs));
  return (await drain(bench, [queue], bench.size(jobs), url)).rate;
}

const CASES: Record<string, [string, (bench: Bench, url: string) => Promise<number>]> = {
  ping: [
    'a bare round trip, ms',
    async (_, url) => {
      await using sql = await openSql(url);
      const times = [];
      while (times.length < 50) {
        const began = now();
        await sql.rows('DO 0');
        times.push(now() - began);
      }
      return median(times);
    },
  ],
  keep: [
    'drain at best settings, history kept, jobs/s',
    (bench, url) => drainAt(bench, url, bench.options.concurrency, 50_000),
  ],
  default: ['drain at concurrency 25, jobs/s', (bench, url) => drainAt(bench, url, 25, 4000)],
  enqueue: [
    '`enqueue`, 100 callers at once, jobs/s',
    async (bench, url) => {
      await using queue = await openQueue({ url, mode: 'produce' });
      const rate = await queue.call.enqueueFor(bench.size(600), 100);
      await queue.call.checkAllWaiting();
      return rate;
    },
  ],
  local: ['enqueue to start, same process, ms', async (bench, url) => (await latencyWithin(bench, url)).latency],
};

export const network: Section = {
  title: `With ${DELAY} ms of network delay`,
  cases: Object.keys(CASES),
  async run(bench) {
    const names = Object.keys(CASES).filter(bench.wants);
    const results = await bench.rounds('network', names, async (name) => {
      await using store = await bench.store();
      await using relay = await startActor<typeof import('../actors/relay.ts')>('relay.ts');
      return { value: await CASES[name]![1](bench, await relay.call.listen(store.url, DELAY)) };
    });
    const rows = names.map((name) => [CASES[name]![0], figure(results.get(name)?.value)]);
    return [table(['work', 'Tickrow'], rows)];
  },
};
