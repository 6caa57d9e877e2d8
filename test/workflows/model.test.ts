import { expect } from 'chai';
import * as fc from 'fast-check';
import { Attempt } from '../../src/engine/attempt.ts';
import { execute } from '../../src/engine/execute.ts';
import { defineTask } from '../../src/index.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { createLogger } from '../../src/runtime/logger.ts';
import { usualJob } from '../../src/store/queue/claimed-job.ts';
import { MemoryStepStore } from '../../src/testing/memory-steps.ts';
import { range, useStage } from '../jobs/stage.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';

const { program: programs } = fc.letrec((tie) => ({
  program: fc.oneof(
    { maxDepth: 3, depthSize: 'large' },
    fc.record({
      is: fc.constantFrom(
        'step',
        'step',
        'flaky',
        'failing',
        'sleep',
        'notified',
        'timeout',
        'child',
        'failingChild',
        'children',
      ),
    }),
    fc.record({
      is: fc.constantFrom('sequence', 'all', 'allSettled', 'race', 'any', 'compensate'),
      parts: fc.array(tie('program'), { minLength: 2, maxLength: 3 }),
    }),
  ),
}));

/** Runs a program. `race` and `any` tell their winners only to `watch`, since no two undisturbed runs need agree on those. */
async function interpret(node, name: string, job, watch): Promise<unknown> {
  const parts = () => node.parts.map((part, index) => interpret(part, `${name}.${index}`, job, watch));
  const work = (ends) =>
    job.step(name, (step) => (watch.ran(name, step.key), ends(step)), { maxAttempts: 2, backoff: 0 });
  const boom = () => Promise.reject(new Error(name));
  const kinds = {
    step: () => work(() => name),
    flaky: () => work(({ attempt }) => (attempt === 1 ? boom() : name)),
    failing: () => work(boom),
    sleep: () => job.sleep(name, name.length),
    notified: () => job.waitFor(name, { notification: 'here', timeout: '1h' }),
    timeout: () => job.waitFor(name, { timeout: name.length }),
    child: () => job.run(name, 'child', name),
    failingChild: () => job.run(name, 'child', 'fail').catch(({ code }) => code),
    children: async () => ({ ...(await job.runMany(name, 'child', [name, 'fail'])) }),
    // Which of two failures comes first is a race too.
    all: () => Promise.all(parts()).catch(() => Promise.reject(new Error(name))),
    allSettled: async () => (await Promise.allSettled(parts())).map((each: any) => each.value ?? each.reason?.message),
    race: () =>
      pick(
        Promise.race(
          parts().map((part, index) =>
            part.then(
              () => index,
              () => index,
            ),
          ),
        ),
      ),
    any: () => pick(Promise.any(parts().map((part, index) => part.then(() => index))).catch(() => -1)),
    async sequence() {
      const values: unknown[] = [];
      for (const [index, part] of node.parts.entries())
        values.push(await interpret(part, `${name}.${index}`, job, watch));
      return values;
    },
    compensate: () =>
      interpret(node.parts[0], `${name}.0`, job, watch).catch(() => interpret(node.parts[1], `${name}.1`, job, watch)),
  };
  async function pick(winner) {
    const index = await winner;
    watch.won(name, index);
    // What the first run did with the winner is on record, and every replay must agree.
    return (await job.step(`${name}.won`, () => index)) === index || 'disagreed';
  }
  return kinds[node.is]();
}

const child = (payload) => (payload === 'fail' ? Promise.reject(new Error('child')) : payload);

function handlerOf(program, onRun: (name: string, key: string) => void) {
  const winners = new Map<string, Set<number>>();
  const watch = { ran: onRun, won: (name, index) => winners.set(name, (winners.get(name) ?? new Set()).add(index)) };
  return {
    winners,
    handler: (_, job) => interpret(program, 's', job, watch).catch((error) => `threw ${error.message}`),
  };
}

/** Runs a program to its end in memory. The process dies at its `crashAt`th boundary: before or after a write. */
async function play(program, crashAt = Infinity) {
  const keys = new Map<string, string>();
  const { handler, winners } = handlerOf(program, (name, key) => {
    if (store.steps.get(name)?.settled) problems.push(`${name} ran again`);
    if ((keys.get(name) ?? key) !== key) problems.push(`${name} changed its key`);
    keys.set(name, key);
  });
  const children = new Proxy({}, { get: () => child, getOwnPropertyDescriptor: () => ({ configurable: true }) });
  const store = new MemoryStepStore({
    jobId: '1',
    notifications: { here: 1 },
    children,
    dependencies: [],
    transaction: null as any,
  });
  const problems: string[] = [];
  let boundaries = 0;

  for (;;) {
    let die!: () => void;
    let dead = false;
    const died = new Promise<void>((resolve) => (die = resolve));
    const boundary = () => {
      if (!dead && ++boundaries === crashAt) [dead] = [true, die()];
      return dead ? new Promise(() => {}) : undefined;
    };
    const mortal =
      (write) =>
      async (...given) => (await boundary(), await write.apply(store, given), await boundary());
    const view = new Proxy(store, {
      get: (_, key) =>
        key === 'save' || key === 'startChildren' ? mortal(store[key]) : (store[key].bind?.(store) ?? store[key]),
    });
    const job = {
      ...usualJob({ id: 1, at: '', claimedAt: '', deferrable: 0, payload: null }),
      hasSteps: store.steps.size,
    };
    const attempt = new Attempt(
      { task: defineTask('t'), handler: (payload, given) => handler(payload, given) },
      job,
      systemClock,
    );
    const executor = {
      log: createLogger(false),
      middleware: [],
      stepMiddleware: [],
      transact: null as any,
      openSteps: () => view,
    };
    await Promise.race([execute(attempt, executor).then(boundary), died]);
    if (dead) attempt.steps?.workflow.abandon();
    else if (attempt.outcome!.kind === 'succeed')
      return { result: attempt.outcome!.result, boundaries, problems, winners };
    else store.skip(attempt.outcome!.delay ?? expect.fail(`It ended as ${JSON.stringify(attempt.outcome)}`));
  }
}

describe('random workflows', () => {
  it('end as an undisturbed run does, wherever they crash', async () => {
    let crashes = 0;
    const property = fc.property(programs, async (program) => {
      const calm = await play(program);
      expect(calm.result ?? '').not.to.include('disagreed');
      for (let boundary = 1; boundary <= calm.boundaries; boundary++, crashes++) {
        const { result, problems, winners } = await play(program, boundary);
        expect({ result, problems }).to.deep.equal({ result: calm.result, problems: [] });
        expect([...winners].filter(([, seen]) => seen.size > 1)).to.deep.equal([]);
      }
    });
    await fc.assert(property, { seed: 12, numRuns: 60 });
    expect(crashes).to.be.above(500);
  });

  describe('on two servers', () => {
    const stage = useStage();

    it('end so too, while connections break at their writes', async () => {
      const all = await fc.sample(programs, { seed: 13, numRuns: 60 });
      const expected: unknown[] = [];
      for (const program of all) expected.push((await play(program)).result ?? null);
      const runs = all.map((program) => handlerOf(program, () => {}));
      const via = await startProxy(stage.schema);
      const producer = stage.scheduler();
      await producer.notify('here', 1);
      for (const server of range(2).map(() => newScheduler(via))) {
        server.handle<number>('flow', (n, job) => runs[n]!.handler(null, job));
        server.handle(defineTask('child', { maxAttempts: 1 }), child);
        await server.start();
      }
      void (async () => {
        for (const label of ['checkpoint', 'suspend', 'replay', 'enqueue', 'retryStep']) {
          await Promise.all([
            via.cutAfter(new RegExp(`tickrow:${label}`)),
            via.cutBefore(new RegExp(`tickrow:${label}`)),
          ]);
        }
      })();
      await producer.enqueueMany('flow', range(all.length));
      await stage.finished();
      const rows = await stage.query(`SELECT result FROM tickrow_jobs WHERE task = 'flow' ORDER BY id`);
      expect(rows.map(({ result }) => result)).to.deep.equal(expected);
      expect(runs.flatMap(({ winners }) => [...winners].filter(([, seen]) => seen.size > 1))).to.deep.equal([]);
    });
  });
});
