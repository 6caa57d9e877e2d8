import { expect } from 'chai';
import { internalsOf } from '../../src/scheduler.ts';
import { LockWaits } from '../../src/store/database/lock-waits.ts';
import { cleanup } from '../support/database.ts';
import { until } from '../support/until.ts';
import { idsOf, latch, range, useStage } from './stage.ts';

describe('calls that an open transaction blocks', () => {
  const stage = useStage();

  /** `block` makes 100 calls, each of which would take a connection for a second at a time. */
  async function expectOthersToPass(block: (producer, held: string[]) => Promise<unknown>[]) {
    const [producer, transaction] = [stage.scheduler(), await stage.connect()];
    const held = idsOf(await producer.enqueueMany('t', range(100)));
    await transaction.beginTransaction();
    await producer.enqueueMany('t', range(100), {
      transaction,
      each: (n: any) => ({ uniqueKey: n, dependsOn: held[n] }),
    });
    let settled = 0;
    const blocked = block(producer, held).map((call) => call.finally(() => settled++));
    cleanup(() => Promise.allSettled([transaction.rollback(), ...blocked]));

    // Were they to queue behind the blocked calls, those would reach their limit of 50 s first.
    for (const n of range(3)) {
      const { id } = await producer.enqueue('other', n, { uniqueKey: n });
      await producer.enqueueMany('other', [n], { dependsOn: id });
      await producer.jobs.cancel(id);
      await producer.withLock('lock', { atMostFor: '1m' }, () => producer.enqueue('other'));
    }
    expect(settled).to.equal(0);
    await transaction.commit();
    return Promise.all(blocked);
  }

  it('do not let the next call wait too, though it gets the connection before their error is seen', async () => {
    const waits = new LockWaits();
    let fail;
    const first = waits.triesOf((start) => (start(), new Promise((_, reject) => (fail = reject))))();
    const mayNotWait = () => waits.triesOf(async (start) => start())();
    await until(mayNotWait);
    fail(new Error('It is over'));
    await first.catch(() => {});
    expect(await mayNotWait()).to.equal(false);
  });

  it('leave a connection for plain jobs, however long they keep theirs', async () => {
    const producer = stage.scheduler();
    const { client } = internalsOf.get(producer)!.context.store;
    const [holding, over] = [[], latch()];
    const blocked = range(10).map(() => client.transaction(() => (holding.push(1), over.opened)));
    cleanup(() => (over.open(), Promise.all(blocked)));
    await until(() => holding.length === 2);

    await producer.enqueue('other');
    await producer.enqueueMany('other', range(3));
    expect([holding.length, await stage.count(`task = 'other'`)]).to.deep.equal([2, 4]);
  });

  it('hold up nobody when they want one key', async () => {
    const results = await expectOthersToPass((producer) =>
      range(100).map(() => producer.enqueueMany('t', [0], { uniqueKey: 0 })),
    );
    expect(new Set(idsOf(results.flat() as any)).size).to.equal(1);
  });

  it('hold up nobody when they are merged, and each wants another key', async () => {
    const results = await expectOthersToPass((producer) =>
      range(100).map((uniqueKey) => producer.enqueue('t', 0, { uniqueKey })),
    );
    expect(results.filter(({ created }: any) => created)).to.deep.equal([]);
  });

  it('hold up nobody when they want parents', async () => {
    await expectOthersToPass((producer, held) =>
      held.map((dependsOn) => producer.enqueueMany('child', [0], { dependsOn })),
    );
    expect(await stage.count(`task = 'child' AND status = 'waiting'`)).to.equal(100);
  });

  it('hold up nobody when they are an operator’s', async () => {
    await expectOthersToPass((producer, held) => held.map((id) => producer.jobs.cancel(id)));
  });
});
