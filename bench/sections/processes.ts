import { startActors } from '../harness/actor.ts';
import type { Section } from '../harness/bench.ts';
import { drain, type QueueModule } from '../harness/drain.ts';
import { figure, sum, table } from '../harness/report.ts';
import { idleCost, settle } from '../harness/usage.ts';

const COUNTS = ['1', '4', '16'];

export const processes: Section = {
  title: 'Several servers',
  cases: COUNTS,
  async run(bench) {
    const counts = COUNTS.filter(bench.wants);
    const results = await bench.rounds('processes', counts, async (servers) => {
      const jobs = bench.size(40_000);
      await using store = await bench.store();
      await using workers = await startActors<QueueModule>('queue.ts', Number(servers));
      await Promise.all(workers.map(({ call }) => call.open('tickrow', { url: store.url, mode: 'default' })));
      await workers[0]!.call.load(jobs);
      const drained = await drain(bench, workers, jobs, store.url);
      await settle(store.url);
      const idle = await idleCost(store.url, 1000);
      const complaints = sum(await Promise.all(workers.map(({ call }) => call.complaints())));
      if (complaints > 0) throw new Error(`The servers logged ${complaints} warnings and errors`);
      return { ...drained, ...idle };
    });

    const rows = counts.map((servers) => {
      const { rate, statements, databaseCpu = NaN, idleStatements, idleCpu = NaN } = results.get(servers) ?? {};
      const busy = [figure(rate), figure(statements), figure(databaseCpu, ' µs')];
      const oneCore = [figure(1e6 / databaseCpu), figure((100 / idleCpu) * Number(servers))];
      return [servers, ...busy, figure(idleStatements), figure(idleCpu, '%'), ...oneCore];
    });
    const busy = ['jobs/s', 'statements a job', 'database CPU a job'];
    const oneCore = ['jobs/s a database core', 'idle servers a database core'];
    return [table(['servers', ...busy, 'idle statements/s', 'idle database CPU', ...oneCore], rows)];
  },
};
