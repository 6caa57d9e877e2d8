import { setTimeout as sleep } from 'node:timers/promises';
import type { Section } from '../harness/bench.ts';
import { now } from '../harness/clock.ts';
import { checkRanOnce, openQueue, untilRun } from '../harness/drain.ts';
import { figure, table } from '../harness/report.ts';

export const crash: Section = {
  title: 'Recovery from a crash',
  cases: ['kill'],
  async run(bench) {
    const results = await bench.rounds('crash', ['kill'], async () => {
      await using store = await bench.store();
      const setup = { url: store.url, mode: 'default', feature: 'endless' } as const;
      await using victim = await openQueue(setup);
      await victim.call.load(1);
      await victim.call.work();
      await untilRun([victim], 1);
      await using survivor = await openQueue(setup);
      await survivor.call.work();
      // Long enough to have seen the other alive, and at a random point between two heartbeats.
      await sleep(1000 + Math.random() * 1000);
      await checkRanOnce([survivor], 0);

      const killedAt = now();
      await victim[Symbol.asyncDispose]();
      return { seconds: ((await untilRun([survivor], 1)) - killedAt) / 1000 };
    });
    const took = figure(results.get('kill')?.seconds, ' s');
    return [table(['event', 'until its job starts on another server'], [['`kill -9` of a server in mid-job', took]])];
  },
};
