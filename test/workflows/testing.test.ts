import { expect } from 'chai';
import { defineTask } from '../../src/index.ts';
import { drain, runHandler } from '../../src/testing/index.ts';
import { latch, useStage } from '../jobs/stage.ts';

const bill = defineTask('bill');

async function billing(_, job) {
  const charge = await job.step('charge', ({ attempt }) => (attempt < 3 ? Promise.reject(new Error('busy')) : 'ch_1'));
  const payment = await job.waitFor(`paid:${charge}`, { timeout: '3d' });
  if (!payment.timedOut) return payment.data;
  const first = await Promise.race([
    job.sleep('grace', '2d').then(() => 'grace'),
    job.sleep('soon', '1d').then(() => 'soon'),
  ]);
  return [first, await job.run('remind', 'email', { to: 'a' })];
}

describe('testing a workflow', () => {
  it('needs no database and no waiting', async () => {
    const paid = await runHandler(bill, billing, null, { notifications: { 'paid:ch_1': 5 } });
    expect(paid).to.include({ outcome: 'done', result: 5 });
    expect(paid.steps![0]).to.deep.equal({ name: 'charge', kind: 'step', status: 'done', tries: 3, value: 'ch_1' });
    const unpaid = await runHandler(bill, billing, null, { children: { remind: ({ to }) => `sent to ${to}` } });
    expect(unpaid.result).to.deep.equal(['soon', 'sent to a']);
  });

  it('says what it lacks, or where it waits for ever', async () => {
    expect(String((await runHandler(bill, billing, null)).error)).to.include('children option');
    expect(await runHandler(bill, (_, job) => job.waitFor('x', { timeout: 'forever' }))).to.include({
      outcome: 'suspended',
    });
  });

  it('says that a transactionStep lacks its transaction, past any catch', async () => {
    const { outcome, error } = await runHandler(bill, (_, job) => job.transactionStep('book', () => 1).catch(() => {}));
    expect(outcome).to.equal('failed');
    expect(String(error)).to.include('pass the transaction option');
  });

  it('lets a deadline pass while a step runs', async () => {
    const { result } = await runHandler(bill, async (_, job) => {
      const late = latch();
      const deadline = job.sleep('deadline', 5).then(() => (late.open(), 'too late'));
      return Promise.race([job.step('slow', () => late.opened), deadline]);
    });
    expect(result).to.equal('too late');
  });

  it('refuses the options of a child that a server would', async () => {
    for (const options of [{ uniqueKey: 'k' }, { each: () => ({ uniqueKey: 'k' }) }, { transaction: { query() {} } }]) {
      const handler = (_, job) => job.runMany('pages', 'page', [1], options);
      const { outcome, error } = await runHandler(bill, handler, null, { children: { pages: () => 1 } });
      expect(outcome).to.equal('failed');
      expect(String(error)).to.match(/A child takes no (uniqueKey|transaction)/);
    }
  });

  it('numbers every child differently', async () => {
    const names = Array.from({ length: 11 }, (_, index) => `batch ${index}`);
    async function handler(_, job) {
      const ids = [job.id];
      for (const name of names) {
        const children = await job.runMany(name, 'page', names);
        for await (const { id } of children.jobs()) ids.push(id);
      }
      return new Set(ids).size;
    }
    const children = Object.fromEntries(names.map((name) => [name, () => null]));
    expect((await runHandler(bill, handler, null, { children })).result).to.equal(1 + 11 * 11);
  });

  describe('with drain', () => {
    const stage = useStage();

    it('ends backoffs, timeouts and sleeps in their order, if it is asked to', async () => {
      const scheduler = stage.scheduler();
      scheduler.handle(bill, billing);
      scheduler.handle('email', () => 'sent');
      await scheduler.enqueue(bill);
      expect((await drain(scheduler)).map(({ outcome }) => outcome)).to.deep.equal(['retrying']);
      expect((await drain(scheduler, { delayed: true })).at(-1)).to.deep.include({
        outcome: 'done',
        result: ['soon', 'sent'],
      });
    });
  });
});
