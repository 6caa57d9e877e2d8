import { expect } from 'chai';
import mysql from 'mysql2/promise';
import { defineTask } from '../../src/index.ts';
import { STATUSES } from '../../src/model/status.ts';
import { ago, HOUR, useTables } from '../admin/rows.ts';
import { doneSteps, startWorkflow, untilExplained } from '../admin/workflow.ts';
import { createSchema } from '../support/database.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { finish, useCommand } from './command.ts';

describe('the tickrow command', () => {
  const tables = useTables();
  const command = useCommand();
  const run = (status, words, input?) => command.run(status, words, { DATABASE_URL: tables.schema.url }, input);
  const out = async (words, input?) => (await run(0, words, input)).stdout;
  const json = async (words) => JSON.parse(await out(`${words} --json`));
  const failMany = (count, row = {}) =>
    tables.insert('jobs', Array(count).fill({ task: 'mail', status: 'failed', ...row }));

  it('lists its commands, and refuses what it does not know', async () => {
    const { stdout } = await command.run(0, '--help', { DATABASE_URL: 'mysql://me:secret@127.0.0.1/app' });
    for (const name of 'status jobs schedules tasks servers locks next migrate dashboard work lock'.split(' ')) {
      expect(stdout).to.match(new RegExp(`^  ${name} +\\w`, 'm'));
    }
    expect(stdout).not.to.include('secret');
    expect((await run(2, 'stauts')).stderr).to.include('Did you mean status?');
    expect((await run(2, 'jobs retyr 1')).stderr).to.include("unknown command 'retyr'");
    expect((await command.run(2, 'status')).stderr).to.include('DATABASE_URL');
  });

  it('moves a workflow on, and retries it from a step', async () => {
    let invoices = 0;
    const id = await startWorkflow(tables.scheduler, async (job) => {
      await job.sleep('grace', '1d');
      await job.waitFor('paid:1', { timeout: '1d' });
      return job.step('invoice', () => ++invoices);
    });
    await untilExplained(tables.scheduler, id, 'SLEEPING');
    expect(await out(`jobs get ${id}`)).to.match(/Steps \(1 waiting\)\n.*\n +1 +grace +sleep +waiting/);
    await out(`jobs end-sleep ${id} grace`);
    expect(await out('notify paid:1 {"amount":5}')).to.equal('paid:1: sent\n');
    await tables.scheduler.jobs.wait(id);
    expect(await out(`jobs steps ${id} --name paid:1`)).to.include('"amount": 5');
    await out(`jobs retry ${id} --from-step invoice`);
    expect(await tables.scheduler.jobs.wait(id)).to.equal(2);
  });

  it('limits a group, and edits a job', async () => {
    const id = (await out('jobs enqueue mail 1 --group acme')).trim();
    await out('groups set mail acme --rate-limit 100/min --weight 3');
    await run(2, 'groups pause mail');
    expect(await out('groups list mail')).to.match(/acme +active +1 .* 3 +- +100 per 60 s/);
    await out(`jobs update ${id} 2 --priority 5 --if-status pending`);
    expect(await tables.scheduler.jobs.get(id)).to.include({ payload: 2, priority: 5, group: 'acme' });
  });

  it('reads a rate limit whose duration starts with a decimal point', async () => {
    await out('groups set mail acme --rate-limit 100/.5s');
    expect((await json('groups mail')).items[0].rateLimit).to.deep.equal({ max: 100, per: 500 });
  });

  it('reads a payload from stdin as UTF-8, and refuses any other encoding', async () => {
    const id = (await out('jobs enqueue mail -', '\uFEFF"Zoë"\r\n')).trim();
    expect(await tables.scheduler.jobs.get(id)).to.include({ payload: 'Zoë' });
    for (const encoding of ['latin1', 'utf16le'] as const) {
      const { stderr } = await run(2, 'jobs enqueue mail -', Buffer.from('"Zoë"', encoding));
      expect(stderr).to.include('not valid UTF-8');
    }
    expect(await tables.query('SELECT id FROM tickrow_jobs')).to.have.length(1);
  });

  it('exits with 3 when the database is down, and shows no password', async () => {
    const proxy = await startProxy(tables.schema);
    proxy.refuse();
    const url = Object.assign(new URL(proxy.url), { password: 'secret' }).href;
    const { stdout, stderr } = await command.run(3, ['status', '--database', url]);
    expect(stdout).to.equal('');
    expect(stderr)
      .to.match(/^tickrow: Cannot reach .*\n$/)
      .and.not.include('secret');
  });

  it('makes tables only when told to migrate', async () => {
    const schema = await createSchema();
    const env = { DATABASE_URL: schema.url, TICKROW_TABLE_PREFIX: 'q_' };
    expect((await command.run(3, 'status', env)).stderr).to.include('tickrow migrate');
    expect(await schema.query('SHOW TABLES')).to.deep.equal([]);
    expect((await command.run(0, 'migrate', env)).stdout).to.match(/^Applied 001/);
    expect(await schema.query('SELECT id FROM q_jobs')).to.deep.equal([]);
    expect(await json('migrate')).to.deep.equal({ applied: [] });
  });

  it('prints SQL without a database, from which a usable one can be built', async () => {
    const { stdout } = await command.run(0, 'migrate --sql --table-prefix dba_');
    const schema = await createSchema();
    const connection = await mysql.createConnection({ ...schema.options, multipleStatements: true });
    await connection.query(stdout).finally(() => connection.end());
    const scheduler = tables.open({ database: schema.url, tablePrefix: 'dba_', migrate: false });
    scheduler.handle(defineTask('mail'), () => 'sent');
    await scheduler.start();
    expect(await scheduler.jobs.wait((await scheduler.enqueue('mail')).id)).to.equal('sent');
    await command.run(2, 'migrate --sql --table-prefix a`b');
  });

  it('explains a cron expression without a database', async () => {
    const options = '--timezone Europe/Berlin --from 2030-10-27T00:00Z --count 2'.split(' ');
    const { stdout } = await command.run(0, ['next', '30 * * * *', ...options], { TZ: 'Asia/Tokyo' });
    expect(stdout).to.include('Sun 2030-10-27 02:30:00 GMT+02:00  2030-10-27 00:30:00 UTC\n');
    expect(stdout).to.include('Sun 2030-10-27 02:30:00 GMT+01:00  2030-10-27 01:30:00 UTC\n');
    expect((await command.run(2, ['next', '0 25 * * *'])).stderr).to.include('25');
    expect((await command.run(2, 'next 0 9 a.txt b.txt')).stderr).to.include('in quotes');
  });

  it('shows the status, and fails a check while something needs a person', async () => {
    await tables.server();
    await run(0, 'status --check');
    await tables.job({ task: 'unhandled' });
    await tables.job({ status: 'failed', error: 'disk full' });
    expect(await out('status')).to.match(/1 pending.*1 failed[^]*Problems[^]*disk full/);
    expect(JSON.parse((await run(1, 'status --check --json')).stdout).backlog.value).to.equal(1);
  });

  it('enqueues, explains, cancels, retries and removes a job', async () => {
    const id = (await out('jobs enqueue mail - --delay 1h --priority -5 --unique-key k', '{"to":"é"}')).trim();
    expect(await json('jobs enqueue mail --unique-key k')).to.deep.equal({ id, created: false });
    expect(await json(`jobs get ${id}`)).to.deep.include({ payload: { to: 'é' }, priority: -5 });
    expect(await out(`jobs explain ${id}`)).to.match(/^NOT_DUE: /);
    expect(await out(`jobs cancel ${id}`)).to.equal('Cancelled 1 job\n');
    expect(await run(1, `jobs retry ${id},999999`)).to.deep.equal({
      stdout: 'Retried 1 job\n',
      stderr: 'tickrow: There is no job 999999\n',
    });
    expect(await json('jobs remove --task mail --status Pending')).to.include({ changed: 1 });
    await run(1, `jobs get ${id}`);
  });

  it('counts first, checks preconditions, and says what it did and did not do', async () => {
    const [done, running] = [await tables.job({ status: 'done' }), await tables.job({ status: 'running' })];
    const [pending, spared] = [await tables.job(), await tables.job()];
    await tables.scheduler.enqueue('ship', null, { dependsOn: pending });
    expect((await run(1, `jobs retry ${done} --if-status failed`)).stderr).to.include('is done now, not failed');
    expect((await run(0, 'jobs retry --task mail')).stderr).to.match(
      /4 jobs \(2 pending, 1 running, 1 done\).*only: failed/,
    );
    const cancel = `jobs cancel --task mail --except ${spared}`;
    expect(await out(`${cancel} --dry-run`)).to.include('2 jobs (1 pending, 1 running)');
    expect(await out(cancel)).to.equal('Cancelled 1 job\nAsked 1 running job to stop\nCancelled 1 dependent job too\n');
    expect(await tables.scheduler.jobs.get(running)).to.include({ cancelRequested: true });

    await tables.scheduler.withLock('import', { atMostFor: '1h', atLeastFor: '1h' }, () => {});
    const [{ token }] = (await json('locks --search IMP')).items;
    await run(1, `locks release import --if-token ${token + 1}`);
    await run(0, `locks release import --if-token ${token}`);
  });

  it('counts in a dry run what the real run changes', async () => {
    const old = { changed_at: ago(2 * HOUR) };
    const cases = {
      [`remove --all --if-unchanged-since ${ago(HOUR).toISOString()}`]: 1,
      'remove --status failed,done --if-status done': 1,
      'remove --status running,done': 1,
      'cancel --status running': 1,
      [`cancel --all --if-unchanged-since ${ago(HOUR).toISOString()}`]: 1,
      'retry --status running,waiting,skipped,done': 2,
      [`retry --status ${STATUSES.join()}`]: 5,
      [`remove --status ${STATUSES.join()}`]: 7,
      'retry --status failed,waiting --from-step charge': 1,
    };
    for (const [words, expected] of Object.entries(cases)) {
      await tables.empty();
      const rows = [{ status: 'done' }, { status: 'skipped' }, { status: 'running' }, { status: 'waiting' }, old];
      for (const row of [...rows, { status: 'running', cancel_requested: 1 }, { status: 'failed', ...old }]) {
        await tables.job(row);
      }
      for (const [status, step] of Object.entries({ failed: 'failed', waiting: 'retrying' })) {
        const id = await tables.job({ status, has_steps: 1, suspended: status === 'waiting' });
        await tables.insert('steps', [{ ...doneSteps(id, [null])[0], name: 'charge', status: step }]);
      }
      const { total } = await json(`jobs ${words} --dry-run`);
      const real = command.start(`jobs ${words} --json`, { DATABASE_URL: tables.schema.url });
      await real.exited();
      expect([total, JSON.parse(real.stdout()).changed], words).to.eql([expected, expected]);
    }
  });

  it('changes nothing on input that could mean something else', async () => {
    await failMany(1);
    const refusals = {
      'jobs remove': /ids, or a filter/,
      'jobs remove 1 --all': /ids, or a filter/,
      'jobs remove --task=': /task: must not be empty/,
      'jobs remove --task other --task mail': /only once/,
      'jobs enqueue mail --delay 30': /Add a unit/,
      'jobs enqueue mail {to:1}': /not JSON/,
      'jobs enqueue mail {"id":1234567890123456789}': /Send it as text/,
      'jobs remove 1 --dry-run': /with a filter/,
      'jobs remove --status failed --if-status done --dry-run': /no job can have both/,
      'jobs remove --all --if-unchanged-since soon --dry-run': /ifUnchangedSince/,
      'jobs cancel --status done --dry-run': /cannot cancel a job that is done/,
    };
    for (const [words, message] of Object.entries(refusals)) expect((await run(2, words)).stderr).to.match(message);
    expect(await tables.query('SELECT id FROM tickrow_jobs')).to.have.length(1);
  });

  it('pages a list, and ends quietly when its reader does', async () => {
    await failMany(3);
    const { stdout, stderr } = await run(0, 'jobs --status failed --limit 2');
    expect(stdout).to.match(/^ID +TASK +STATUS.*\n(\d+ +mail +failed.*\n){2}$/);
    const rest = await json(`jobs list --status failed ${/--cursor \S+/.exec(stderr)![0]}`);
    expect([rest.items.length, rest.next]).to.deep.equal([1, null]);

    const piped = command.start('jobs list', { DATABASE_URL: tables.schema.url });
    piped.child.stdout!.destroy();
    expect((await finish(0, piped)).stderr).to.equal('');
  });

  it('shows the progress of a long change, and stops between batches at a signal', async () => {
    await failMany(2100);
    const proxy = await startProxy(tables.schema);
    proxy.delay(50);
    const removal = command.start('jobs remove --all --json', { DATABASE_URL: proxy.url });
    await until(() => removal.stderr().includes('Removed 500 jobs so far\n'));
    removal.signal('SIGINT');
    const { changed, aborted } = JSON.parse((await finish(130, removal)).stdout);
    expect(aborted).to.equal(true);
    expect(await tables.query('SELECT id FROM tickrow_jobs')).to.have.length(2100 - changed);
  });

  it('stores, runs, pauses and removes a schedule', async () => {
    const put = 'schedules put daily --task report --every 1d --except 01-02 --except 01-03 --payload {"a":1}';
    expect(await out(put)).to.equal('daily: created\n');
    const backfill = 'schedules backfill daily --from 2020-01-01T00:00Z --to 2020-01-04T00:00Z';
    expect(await out(backfill)).to.equal('2 jobs will run, for a range of 2 periods\n');
    const id = (await out('schedules trigger daily')).trim();
    expect(await tables.scheduler.jobs.get(id)).to.deep.include({ schedule: 'daily', payload: { a: 1 } });
    await out('schedules pause daily');
    expect(await out('schedules')).to.match(/^daily +paused .* pending +- +Every day/m);
    await out('schedules resume daily');
    expect(await out('schedules get daily')).to.match(/State +active[^]*by hand[^]*Next runs/);
    expect((await json('schedules periods daily')).items).to.have.length(3);
    await out('schedules remove daily');
    await run(1, 'schedules get daily');
  });

  it('lists and changes tasks, servers and locks', async () => {
    await tables.server({ tags: '["gpu"]' });
    await out('tasks pause mail');
    expect(await out('tasks')).to.match(/PENDING +WAITING +FAILED[^]*^mail +paused +1 /m);
    expect(await json('tasks resume mail')).to.deep.equal({ name: 'mail', resumed: true });
    expect(await out('servers --ended')).to.match(/^web-1 +live +0\/5 .* gpu$/m);
    await tables.scheduler.withLock('reindex', { atMostFor: '1h', atLeastFor: '1h' }, () => {});
    expect(await out('locks')).to.match(/^reindex /m);
    await out('locks release reindex');
    await run(1, 'locks release reindex');
  });

  it('lets no stored text act on the terminal, or forge a line', async () => {
    const hostile = 'a\x1b[2J\x9b31m\x07\r\u202e\nforged';
    const { scheduler } = tables;
    scheduler.handle(defineTask('mail', { maxAttempts: 1 }), (_, job) => {
      job.log.info(hostile);
      throw new Error(hostile, { cause: new Error(hostile) });
    });
    await scheduler.start();
    const { id } = await scheduler.enqueue('mail', { [hostile]: hostile });
    await scheduler.jobs.wait(id).catch(() => {});
    await tables.job({ task: hostile });
    await tables.schedule('nightly', { task: hostile });
    await tables.period('nightly', ago(HOUR), { status: 'failed', error: hostile });

    for (const words of ['jobs', `jobs get ${id}`, `jobs explain ${id}`, 'status', 'tasks', 'schedules get nightly']) {
      const text = await out(words);
      expect(text, words).to.include('a\\u001b[2J\\u009b');
      expect(text.replaceAll('\n', ''), words).not.to.match(/[\p{Cc}\u202e]/u);
      expect(text, words).not.to.match(/^forged/m);
    }
    const printed = await out(`jobs get ${id} --json`);
    expect(printed).not.to.match(/[\x9b\u202e]/);
    expect(JSON.parse(printed).payload).to.deep.equal({ [hostile]: hostile });
    expect((await run(2, [hostile])).stderr).not.to.include('\x1b');
  });
});
