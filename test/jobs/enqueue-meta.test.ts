import { AsyncLocalStorage } from 'node:async_hooks';
import { expect } from 'chai';
import * as fc from 'fast-check';
import * as v from 'valibot';
import { z } from 'zod';
import { defineTask } from '../../src/index.ts';
import { payloadToStore } from '../../src/model/payload.ts';
import { expectRefusal, useStage } from './stage.ts';

describe('what is stored with a job', () => {
  const stage = useStage();
  const metas = async () =>
    (await stage.query('SELECT meta FROM tickrow_jobs ORDER BY id')).map(({ meta }) => JSON.parse(meta));

  it('has the meta of the call, of the hooks and of the job itself', async () => {
    const [producer, request] = [stage.scheduler(), new AsyncLocalStorage<string>()];
    const remove = producer.beforeEnqueue(async ({ meta }) => void (meta.trace = request.getStore()));
    const given = Object.freeze({ user: 'Ж' });
    await Promise.all(['a', 'b'].map((id) => request.run(id, () => producer.enqueue('t', 1, { meta: given }))));
    await request.run('c', () => producer.enqueueMany('t', [1, 2], { each: (n) => (n === 2 ? { meta: { n } } : {}) }));
    await producer.enqueue('t');
    remove();
    await request.run('d', () => producer.enqueue('t'));
    expect(await metas()).to.deep.equal([
      { user: 'Ж', trace: 'a' },
      { user: 'Ж', trace: 'b' },
      { trace: 'c' },
      { trace: 'c', n: 2 },
      null,
      null,
    ]);
  });

  it('tells a hook how the call ended, and adds nothing if a hook throws', async () => {
    const producer = stage.scheduler();
    const seen: any[] = [];
    producer.beforeEnqueue(({ task, payloads, onSettled }) =>
      onSettled((result) => seen.push({ task, payloads, ...result })),
    );
    producer.beforeEnqueue(({ task }) => task === 'forbidden' && expect.fail('no'));
    const value = await producer.enqueueMany('t', [1, 2]);
    const reason = await expectRefusal(producer.enqueue('t', 3, { dependsOn: '999999999' }), 'NOT_FOUND');
    const thrown = await producer.enqueue('forbidden', 4).catch((error) => error);
    expect(seen).to.deep.equal([
      { task: 't', payloads: [1, 2], status: 'fulfilled', value },
      { task: 't', payloads: [3], status: 'rejected', reason },
      { task: 'forbidden', payloads: [4], status: 'rejected', reason: thrown },
    ]);
    expect(await stage.count()).to.equal(2);
  });

  it('has meta of at most 8 KiB of JSON', async () => {
    const enqueue = (meta) => stage.scheduler().enqueue('t', 1, { meta });
    await enqueue({ a: 'é'.repeat(4092) });
    await expectRefusal(enqueue({ a: 'é'.repeat(4093) }), 'TOO_LARGE', 'meta is over 8 KiB');
    await expectRefusal(enqueue({ at: new Date() }), 'INVALID_PAYLOAD', 'meta.at');
    for (const meta of ['text', [], null, new Map()]) await expectRefusal(enqueue(meta), 'INVALID_ARGUMENT', 'meta');
  });

  it('lacks the fields that its schema strips, and says that a schema has passed it', async () => {
    const task = defineTask('t', { schema: z.object({ id: z.number() }) });
    const user = { id: 1, passwordHash: 'secret' };
    const producer = stage.scheduler();
    await producer.enqueue(task, user);
    await producer.enqueueMany(task, [user]);
    await producer.enqueue('unchecked', { id: 1 });
    expect(await stage.query('SELECT payload, validated FROM tickrow_jobs ORDER BY id')).to.deep.equal(
      [1, 1, 0].map((validated) => ({ payload: '{"id":1}', validated })),
    );
  });
});

describe('fields that a schema strips', () => {
  const stored = async (schema, payload) => JSON.parse((await payloadToStore(defineTask('t', { schema }), payload))!);
  const id = z.object({ id: z.number() });
  const user = { id: 1, hash: 'secret' };

  for (const [kind, schema, payload, expected] of [
    ['in arrays', z.object({ all: z.array(id) }), { all: [user, user] }, { all: [{ id: 1 }, { id: 1 }] }],
    ['under Valibot', v.object({ id: v.number() }), user, { id: 1 }],
    ['under an async schema', id.refine(async () => true), user, { id: 1 }],
    ['beside a transformed one', z.object({ id: z.number().transform((n) => new Date(n)) }), user, { id: 1 }],
    ['beside a renamed one', id.transform(({ id }) => ({ userId: id })), user, { id: 1 }],
    ['inside a renamed one', z.object({ user: id }).transform(({ user }) => user.id), { user }, { user: { id: 1 } }],
    [
      'in one branch of a union',
      z.array(z.union([id, z.object({ hash: z.string() })])),
      [user, { hash: 'a' }],
      [{ id: 1 }, { hash: 'a' }],
    ],
    ['unless the schema keeps them', id.loose(), user, user],
    [
      'unless the output depends on them',
      z.any().transform(({ hash }) => ({ n: hash.length })),
      user,
      { hash: 'secret' },
    ],
  ] as const) {
    it(`are left out ${kind}`, async () => expect(await stored(schema, payload)).to.deep.equal(expected));
  }

  it('never change what the handler gets', async () => {
    const schema = z
      .object({ a: z.any().optional(), b: z.any().optional() })
      .transform(({ a, b }) => ({ b: a, d: [b] }));
    const payloads = fc.dictionary(fc.constantFrom('a', 'b', 'c', 'toString'), fc.jsonValue({ maxDepth: 2 }));
    const property = fc.property(payloads, async (payload) => {
      const kept = await stored(schema, payload);
      expect(schema.parse(kept)).to.deep.equal(schema.parse(JSON.parse(JSON.stringify(payload))));
      expect(Object.keys(kept).filter((key) => key > 'b')).to.deep.equal([]);
    });
    await fc.assert(property, { seed: 11, numRuns: 300 });
  });
});
