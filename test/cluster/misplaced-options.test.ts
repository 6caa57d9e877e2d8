import { expect } from 'chai';
import { refusal } from '../database/refusal.ts';
import { useCluster } from './cluster.ts';

describe('options for a call that takes none', () => {
  const cluster = useCluster();

  it('are refused by handle, before or after the handler, and nothing is declared', async () => {
    const server: any = cluster.scheduler();
    const [handler, options] = [() => {}, { onCrash: 'fail' }];
    const advice = 'handle takes no options. Pass defineTask(name, options) in place of the name';
    expect((await refusal(() => server.handle('t', handler, options))).message).to.equal(advice);
    expect((await refusal(() => server.handle('t', options, handler))).message).to.equal(advice);
    await server.start();
    expect(await server.tasks.list()).to.deep.equal([]);
  });

  it('are refused by start, which starts no server', async () => {
    const server: any = cluster.scheduler();
    expect((await refusal(server.start({ concurrency: 1 }))).message).to.include('createScheduler');
    expect(await server.servers.list()).to.deep.equal([]);
  });

  it('are refused by job.transaction, before its function runs', async () => {
    let ran = false;
    const server = await cluster.start((s) =>
      s.handle('t', (_, job: any) =>
        job.transaction(() => (ran = true), { isolationLevel: 'serializable' }).catch((error) => job.fail(error)),
      ),
    );
    const { id } = await server.enqueue('t', null);
    expect((await cluster.reaches(id, 'failed')).error).to.include('job.transaction takes no options');
    expect(ran).to.equal(false);
  });

  it('are refused by schedules.trigger, which adds no job', async () => {
    const server: any = await cluster.start((s) => s.cron('report', '0 0 29 2 *', () => {}));
    expect((await refusal(server.schedules.trigger('report', { day: 1 }))).message).to.include('use enqueue');
    expect(await cluster.count('TRUE')).to.equal(0);
  });

  it('are told from what map and then pass to a callback', async () => {
    const server: any = cluster.scheduler();
    server.cron('report', '0 0 29 2 *', () => {});
    await server.migrate().then(server.start);
    const [{ id }] = await Promise.all<any>(['report'].map(server.schedules.trigger));
    expect((await cluster.reaches(id, 'done')).task).to.equal('report');
  });
});
