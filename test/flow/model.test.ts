import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { GroupTurns } from '../../src/engine/group-turns.ts';
import { defineTask } from '../../src/index.ts';
import { groupBy } from '../../src/runtime/groups.ts';
import { internalsOf } from '../../src/scheduler.ts';
import { scanGroups } from '../../src/store/queue/group-scan.ts';
import { range, useStage } from '../jobs/stage.ts';
import { createClock } from '../support/clock.ts';

/** Whole numbers below `limit`, the same for the same seed. */
function dice(seed: number) {
  let state = seed * 7919;
  return (limit: number) => (state = (state * 48_271) % 2_147_483_647) % limit;
}

describe('flow control, against a model', () => {
  const stage = useStage();

  for (const seed of [1, 2]) {
    it(`exceeds no limit, keeps every order and runs the last payload, with seed ${seed}`, async () => {
      const roll = dice(seed);
      const rateLimit = { max: 8, per: 200 };
      const perGroup = { concurrency: 2, rateLimit };
      const deliver = defineTask<any>('deliver', { ordered: true, concurrency: 5, perGroup, backoff: 5 });
      const index = defineTask<any>('index', { perGroup: { concurrency: 1 }, backoff: 5 });
      const events = range(60).map((n) => ({ n, key: roll(12), group: roll(4), trouble: roll(12) }));

      const [running, violations, met] = [new Map<string, number>(), [] as string[], new Set<number>()];
      async function within(limits: Record<string, number>, work: () => unknown) {
        for (const [name, most] of Object.entries(limits)) {
          running.set(name, (running.get(name) ?? 0) + 1);
          if (running.get(name)! > most) violations.push(name);
        }
        await sleep(roll(4));
        for (const name in limits) running.set(name, running.get(name)! - 1);
        work();
      }
      const [delivered, indexed] = [[] as typeof events, new Map<number, number>()];
      const servers = range(3).map(() => stage.scheduler({ concurrency: 4 }));
      for (const server of servers) {
        server.handle(deliver, async (event, job) => {
          if (event.trouble === 0) await job.sleep('nap', 20);
          await within({ task: 5, [`group ${event.group}`]: 2, [`key ${event.key}`]: 1 }, () => {
            const first = !met.has(event.n) && met.add(event.n);
            if (first && event.trouble === 1) throw new Error('500');
            if (first && event.trouble === 2) job.snooze(15, { scope: 'group' });
            delivered.push(event);
          });
        });
        server.handle(index, ({ doc, version }) =>
          within({ [`doc ${doc}`]: 1, [`indexer ${doc % 2}`]: 1 }, () => indexed.set(doc, version)),
        );
        await server.start();
      }

      const edited = new Map<number, number>();
      for (const event of events) {
        const server = servers[roll(3)]!;
        const group = event.group || undefined;
        if (roll(4)) await server.enqueue(deliver, event, { group, concurrencyKey: event.key });
        else {
          const row = ['deliver', JSON.stringify(event), group ?? null, event.key];
          await stage.query('INSERT INTO tickrow_jobs (task, payload, `group`, concurrency_key) VALUES (?)', [row]);
        }
        const doc = roll(4);
        edited.set(doc, event.n);
        const options = { uniqueKey: doc, group: doc % 2, delay: roll(3) * 5, maxDelay: 20 };
        await server.enqueue(index, { doc, version: event.n }, { ...options, onDuplicate: 'replace' });
      }
      await stage.finished();

      expect(violations).to.eql([]);
      expect(groupBy(delivered, ({ key }) => key)).to.eql(groupBy(events, ({ key }) => key));
      expect(indexed).to.eql(edited);
      const crowded = await stage.query(`
        SELECT a.id FROM tickrow_jobs a JOIN tickrow_jobs b ON a.task = b.task AND a.\`group\` = b.\`group\`
          AND b.claimed_at >= a.claimed_at AND b.claimed_at < a.claimed_at + INTERVAL ${rateLimit.per * 500} MICROSECOND
        WHERE a.task = 'deliver' GROUP BY a.id HAVING COUNT(*) > ${rateLimit.max}`);
      expect(crowded).to.eql([]);
      expect((await stage.query('CHECK TABLE tickrow_jobs')).map((row) => row.Msg_text)).to.eql(['OK']);
    });
  }

  it('starves no group, and keeps each within one round of its share, however many slots are free', () => {
    for (const seed of range(200)) {
      const roll = dice(seed + 1);
      const weights = range(1 + roll(12)).map(() => 1 + roll(5));
      const turns = new GroupTurns(createClock(), true);
      const reports = weights.map((weight, name) => ({ name: String(name), weight, wait: 0, due: Infinity }));
      turns.learn({ reports, released: [] }, []);
      const served = weights.map(() => 0);
      for (let claim = 0; claim < 50; claim++) {
        // The task's own limits may leave room for only some of the turns.
        const started = turns.take(1 + roll(30), false).turns.slice(0, 1 + roll(30));
        turns.learn(
          { reports: [], released: [] },
          started.map((group) => ({ group })),
        );
        for (const group of started) served[Number(group)]!++;
        const rounds = served.map((count, group) => count / weights[group]!);
        expect(Math.max(...rounds) - Math.min(...rounds), `seed ${seed}`).to.be.at.most(1 + 1e-9);
      }
    }
  });

  it('fills every slot when quick turns are longer than the groups’ concurrency', () => {
    const turns = new GroupTurns(createClock(), true);
    const reports = range(200).map((name) => ({ name: String(name), weight: 1, wait: 0, due: 50, concurrency: 5 }));
    turns.learn({ reports, released: [] }, []);
    const given = groupBy(turns.take(25, true).turns, (name) => name);
    expect([...given.values()].map(({ length }) => length)).to.deep.equal([5, 5, 5, 5, 5]);
  });

  it('finds and counts every group, however its scans divide them', async () => {
    const roll = dice(7);
    const sizes = new Map(range(80).map((n) => [`g${n}`, 1 + roll([3, 70, 300][roll(3)]!)]));
    const groups = [...sizes].flatMap(([name, size]) => Array(size).fill(name));
    const scheduler = stage.scheduler();
    await scheduler.enqueueMany('t', groups, { each: (group) => ({ group }) });
    const db = internalsOf.get(scheduler)!.context.store.client;

    for (const pass of range(6)) {
      const found = new Map<string, number>();
      let after: string | undefined;
      do {
        const request = { after, seeks: 1 + roll(6), wide: roll(2) === 0 };
        const scan = await db.transaction(async (tx) => (await scanGroups(tx, 't', request))());
        for (const { name, due } of scan.groups) found.set(name, Math.min(due, found.get(name) ?? Infinity));
        after = scan.after;
      } while (after !== undefined);
      for (const [name, size] of sizes) {
        expect(found.get(name), `${name} in pass ${pass}`).to.be.oneOf(size < 64 ? [size] : [size, Infinity]);
      }
    }
  });
});
