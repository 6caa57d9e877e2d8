import { expect } from 'chai';
import { useStage } from '../jobs/stage.ts';
import { until } from '../support/until.ts';

describe('a schedule’s workflow', () => {
  const stage = useStage();

  /** Each job waits for a notification that is named after its id. */
  async function start(options) {
    const events: string[] = [];
    const server = await stage.server('t', async (_, job) => {
      await job.step('begin', () => events.push(`begin ${job.id}`));
      await job.waitFor(job.id, { timeout: 'forever' });
      await job.step('end', () => events.push(`end ${job.id}`));
    });
    const put = (more) => server.schedules.put({ name: 's', task: 't', cron: '* * * * * *', ...options, ...more });
    return { server, events, put };
  }

  async function jobs(): Promise<string[]> {
    const rows = await stage.query(`SELECT id FROM tickrow_jobs WHERE status <> 'skipped' ORDER BY id`);
    return rows.map((row) => String(row.id));
  }

  for (const group of [undefined, 'acme']) {
    it(`keeps the next period waiting while it is suspended${group ? ', in a group' : ''}`, async () => {
      const { server, events, put } = await start({ overlap: 'wait', group });
      await put({});
      await until(() => stage.count(`error LIKE 'Overlap%'`));
      await server.schedules.pause('s');
      await until(async () => !(await stage.count(`status = 'running' OR status = 'pending' AND NOT held`)));
      const [first, second] = await jobs();
      expect(events).to.deep.equal([`begin ${first}`]);
      expect(await server.jobs.explain(second!)).to.deep.include({ code: 'KEY_LIMIT', blockedBy: [first] });

      await server.notify(second!);
      await server.notify(first!);
      await stage.finished();
      expect(events).to.deep.equal([`begin ${first}`, `end ${first}`, `begin ${second}`, `end ${second}`]);
    });
  }

  it('delays live periods without a skip if it was triggered, until it is cancelled', async () => {
    const { server, events, put } = await start({});
    await put({ startAt: new Date('2100-01-01') });
    await server.schedules.trigger('s');
    const [triggered] = await jobs();
    await stage.reaches(triggered!, 'waiting');
    await put({});
    await until(async () => (await stage.count()) >= 4);
    await server.schedules.pause('s');
    expect([events, await stage.count(`error LIKE 'Overlap%'`)]).to.deep.equal([[`begin ${triggered}`], 0]);

    const live = (await jobs()).slice(1);
    for (const id of live) await server.notify(id);
    await server.jobs.cancel(triggered!);
    await stage.finished();
    expect(events.slice(1)).to.deep.equal(live.flatMap((id) => [`begin ${id}`, `end ${id}`]));
  });
});
