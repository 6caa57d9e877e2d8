import { expect } from 'chai';
import { ago, HOUR, useTables } from '../admin/rows.ts';
import { useCommand } from '../cli/command.ts';
import { mount } from '../http/host.ts';

describe('operating schedules from outside', () => {
  const tables = useTables();
  const command = useCommand();
  const range = { from: '2020-03-01T00:00Z', to: '2020-03-04T00:00Z' };

  /** Three daily periods, of which the second failed, and then a step back of the clock. */
  async function troubledSchedule() {
    await tables.schedule('s', { created_at: new Date(0), changed_at: ago(-99 * HOUR), next_at: ago(-100 * HOUR) });
    await tables.period('s', new Date('2020-03-02T09:00Z'), { status: 'failed' });
  }

  it('backfills, resets and checks versions over REST', async () => {
    await troubledSchedule();
    const api = await mount(tables.scheduler);
    expect(await api.answer(200, 'POST schedules/s/backfill', { ...range, dryRun: true })).to.deep.equal({
      periods: 3,
      runs: ['2020-03-02T09:00:00.000Z'],
      ids: [],
      leftOut: { succeeded: 2, unfinished: 0, refused: 0 },
    });
    await api.answer(400, 'POST schedules/s/backfill', { ...range, dryRun: 'true' });
    expect((await api.answer(200, 'POST schedules/s/backfill', { ...range, rerun: true })).ids).to.have.length(3);

    const { nextRunAt } = await api.answer(200, 'POST schedules/s/reset');
    expect(await api.answer(200, 'GET schedules/s')).to.include({ ahead: false, nextRunAt });

    const rule = { task: 't', cron: '@daily', spread: '1h' };
    await api.answer(201, 'PUT schedules/new', { ...rule, ifVersion: null });
    const { version } = await api.answer(200, 'GET schedules/new');
    await api.answer(200, 'PUT schedules/new', { ...rule, payload: 1, ifVersion: version });
    await api.answer(409, 'PUT schedules/new', { ...rule, ifVersion: version });
    await api.answer(409, `DELETE schedules/new?ifVersion=${version}`);
  });

  it('shows a payload that JavaScript would round as its text, unless payloads are redacted', async () => {
    const payload = '{"card":1234567890123456789}';
    await tables.schedule('s', { payload });
    expect((await tables.scheduler.schedules.get('s')).unreadable).to.deep.equal({ payload });
    const api = await mount(tables.scheduler, { redact: () => 'hidden' });
    const { status, raw } = await api.call('GET schedules/s');
    expect([status, raw.includes('card')]).to.deep.equal([200, false]);
  });

  it('backfills, resets and checks versions by the command', async () => {
    await troubledSchedule();
    const run = async (words: string, status = 0) => {
      const { stdout, stderr } = await command.run(status, `schedules ${words}`, { DATABASE_URL: tables.schema.url });
      return stdout + stderr;
    };
    const dryRun = await run(`backfill s --from ${range.from} --to ${range.to} --dry-run`);
    expect(dryRun).to.match(/^1 job would run, for a range of 3 periods\s+Left out: 2 periods .*\s+2020-03-02/);
    expect(await run(`backfill s --from ${range.from} --to ${range.to} --rerun`)).to.match(/^3 jobs will run/);
    expect(await run('list --state ahead')).to.match(/^s +ahead/m);
    expect(await run('reset s')).to.match(/^s: its next period is .*09:00/);

    await run('put s --task t --every 1h --spread 10m');
    const [, version] = /Version +(\w+)/.exec(await run('get s'))!;
    expect(await run('put s --task t --every 2h --if-version stale', 1)).to.include(version);
    await run(`remove s --if-version ${version}`);
  });
});
