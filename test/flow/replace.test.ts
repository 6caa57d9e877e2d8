import { expect } from 'chai';
import { expectRefusal, latch, range, useStage } from '../jobs/stage.ts';
import { until } from '../support/until.ts';

const REPLACE = { uniqueKey: 'doc', onDuplicate: 'replace' } as const;

describe("onDuplicate: 'replace'", () => {
  const stage = useStage();

  it('gives a job that was never claimed the new payload and time', async () => {
    const scheduler = stage.scheduler();
    const first = await scheduler.enqueue('index', 1, { ...REPLACE, delay: '1h' });
    expect(await scheduler.enqueue('index', "2 ü'", { ...REPLACE, delay: '2h' })).to.eql({ ...first, created: false });
    const row = await stage.row(first.id);
    expect(JSON.parse(row.payload)).to.equal("2 ü'");
    expect(row.run_at - row.created_at).to.be.within(7_200_000, 7_260_000);

    const ran: unknown[] = [];
    await stage.server('index', (payload) => void ran.push(payload));
    await scheduler.enqueue('index', 3, REPLACE);
    await stage.finished();
    expect(ran).to.eql([3]);
  });

  it('puts a job off no further than maxDelay', async () => {
    const scheduler = stage.scheduler();
    const { id } = await scheduler.enqueue('index', 1, { ...REPLACE, delay: '5s', maxDelay: '1m' });
    await scheduler.enqueue('index', 2, { ...REPLACE, runAt: Date.now() + 3_600_000, maxDelay: '1m' });
    const row = await stage.row(id);
    expect(row.run_at - row.created_at).to.equal(60_000);
  });

  for (const ending of ['done', 'failed', 'cancelled']) {
    it(`runs one successor with the last payload once a claimed job is ${ending}`, async () => {
      const [ran, gate] = [[] as unknown[], latch()];
      const scheduler = await stage.server('index', async (payload, job) => {
        if (ran.push(payload) > 1) return;
        await gate.opened;
        if (ending === 'failed') job.fail('no');
      });
      const first = await scheduler.enqueue('index', 0, REPLACE);
      await until(() => ran.length === 1);
      const later = [];
      for (const payload of [1, 2, 3]) later.push(await scheduler.enqueue('index', payload, REPLACE));
      expect(later.map(({ created }) => created)).to.eql([true, false, false]);
      expect((await stage.row(later[2]!.id)).status).to.equal('waiting');
      if (ending === 'cancelled') await scheduler.jobs.cancel(first.id);
      gate.open();
      await stage.finished();
      expect(ran).to.eql([0, 3]);
      expect((await stage.row(first.id)).status).to.equal(ending);
    });
  }

  for (const verb of ['cancel', 'remove']) {
    it(`still waits for the claimed job after a ${verb} of its successor`, async () => {
      const [ran, gate] = [[] as unknown[], latch()];
      const scheduler = await stage.server('index', (payload) => ran.push(payload) === 1 && gate.opened);
      const first = await scheduler.enqueue('index', 0, REPLACE);
      await until(() => ran.length === 1);
      await scheduler.jobs[verb]((await scheduler.enqueue('index', 1, REPLACE)).id);
      expect(await scheduler.enqueue('index', 2, { uniqueKey: 'doc' })).to.eql({ ...first, created: false });
      const last = await scheduler.enqueue('index', 3, REPLACE);
      expect((await stage.row(last.id)).status).to.equal('waiting');
      gate.open();
      await stage.finished();
      expect(ran).to.eql([0, 3]);
    });
  }

  it('removes a job together with its successor and their key', async () => {
    const scheduler = await stage.server('index', (_, job) => job.snooze('1h'));
    const first = await scheduler.enqueue('index', 0, REPLACE);
    await until(() => stage.count(`status = 'pending' AND server_id > 0`));
    const successor = await scheduler.enqueue('index', 1, REPLACE);
    expect((await scheduler.jobs.remove([first.id, successor.id])).changed).to.equal(2);
    expect([await stage.count('TRUE'), await stage.count('TRUE', 'tickrow_keys')]).to.eql([0, 0]);
  });

  it('keeps the last payload of each key in one call, and rolls back with a transaction', async () => {
    const scheduler = stage.scheduler();
    const each = (n: number) => ({ uniqueKey: n % 2 });
    const enqueued = await scheduler.enqueueMany('index', range(6), { onDuplicate: 'replace', each });
    expect(await stage.payloadsOf(enqueued)).to.eql([4, 5, 4, 5, 4, 5]);
    const transaction = await stage.knex().transaction();
    await scheduler.enqueue('index', 9, { ...REPLACE, uniqueKey: 0, transaction });
    await transaction.rollback();
    expect(await stage.payloadsOf(enqueued.slice(0, 1))).to.eql([4]);
  });

  it('refuses options that cannot go together', async () => {
    const scheduler = stage.scheduler();
    await expectRefusal(scheduler.enqueue('index', 1, { onDuplicate: 'replace' }), 'INVALID_ARGUMENT', 'uniqueKey');
    await expectRefusal(scheduler.enqueue('index', 1, { maxDelay: '1m' }), 'INVALID_ARGUMENT', 'replace');
    await expectRefusal(scheduler.enqueue('index', 1, { ...REPLACE, dependsOn: '1' }), 'INVALID_ARGUMENT', 'dependsOn');
  });
});
