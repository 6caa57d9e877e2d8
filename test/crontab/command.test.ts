import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, existsSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { offsetOf } from '../../src/model/spread.ts';
import { UNFINISHED } from '../../src/model/status.ts';
import { finish, useCommand } from '../cli/command.ts';
import { cleanup, createSchema } from '../support/database.ts';
import type { TestProcess } from '../support/processes.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';

const NEVER = '# tickrow: startAt=2100-01-01T00:00Z\n@yearly';
/** Preloaded into a host, it makes a timeout of 77 minutes expire at SIGUSR2. */
const EXPIRE_AT_SIGNAL = `
  const timers = require('node:timers');
  const { setTimeout } = timers;
  timers.setTimeout = (callback, ms, ...rest) => {
    if (ms === 77 * 60_000) process.once('SIGUSR2', () => callback());
    return setTimeout(callback, ms, ...rest);
  };`;
const isRoot = process.geteuid?.() === 0;

/** A zombie is dead, though nothing in a container may have reaped it. */
const isAlive = (pid: string) =>
  /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', pid], { encoding: 'utf8' }).stdout);
const said = (host: TestProcess, words: string) => until(() => host.stderr().includes(words));

describe('tickrow crontab', () => {
  const command = useCommand();

  /** A schema, and a folder that is the commands' HOME. Its `sendmail` appends to the file `mail`. */
  async function setUp() {
    const schema = await createSchema();
    const folder = mkdtempSync(join(tmpdir(), 'tickrow-crontab-'));
    cleanup(() => rmSync(folder, { recursive: true }));
    const path = (name: string) => join(folder, name);
    writeFileSync(path('sendmail'), `#!/bin/sh\n{ echo "$@"; cat; } >> ${path('mail')}\n`, { mode: 0o755 });
    const env = {
      DATABASE_URL: schema.url,
      PATH: `${folder}:${process.env.PATH}`,
      TZ: 'Asia/Tokyo',
      SECRET: 's',
      OPEN: 'o',
    };
    const admin = newScheduler(schema);
    const read = (name: string) => (existsSync(path(name)) ? readFileSync(path(name), 'utf8') : '');
    const ended = (id: string) =>
      until(async () => {
        const job = await admin.jobs.get(id);
        return job?.finishedAt && job;
      });
    return {
      schema,
      admin,
      folder,
      path,
      read,
      env,
      ended,
      lines: (name: string) => read(name).split('\n').filter(Boolean),
      trigger: async (name: string) => (await admin.schedules.trigger(name)).id,
      write(text: string, name = 'crontab') {
        writeFileSync(path('next'), `HOME=${folder}\n${text}\n`, { mode: 0o644 });
        renameSync(path('next'), path(name));
      },
      async start(flags: string[] = [], name = 'crontab') {
        const host = command.start(['crontab', path(name), ...flags], env);
        await until(() => host.stderr().includes('Running') || host.child.exitCode !== null);
        expect(host.stderr()).to.include('Running');
        return host;
      },
    };
  }

  it('checks a file as Windows saves it, with no database', async () => {
    const text =
      '\uFEFFA = "b"\r\n# tickrow: name=report\r\n0\t9\t*\t*\t1-5\treport%to all\r\n# tickrow: name=warm\r\n@reboot warm';
    const check = (flags: string) =>
      command.run(0, `crontab --check - ${flags}`.trim(), { DATABASE_URL: '', TZ: 'Asia/Tokyo' }, text);
    const [json, words] = await Promise.all([check('--json'), check('--timezone Europe/Paris')]);
    const shared = { timezone: 'Asia/Tokyo', user: null, env: { A: 'b' } };
    expect(JSON.parse(json.stdout)).to.deep.equal([
      { name: 'report', cron: '0 9 * * 1-5', command: 'report', stdin: 'to all\n', ...shared },
      { name: 'warm', cron: '@reboot', command: 'warm', stdin: null, ...shared },
    ]);
    expect(words.stdout).to.match(/At 09:00, on Monday through Friday \(Europe\/Paris\)\nNext +\w+ [\d-]+ 09:00:00/);
  });

  it('asks for --timezone when TZ names a file that is missing', async () => {
    const env = { TZ: `:${join(command.folder, 'localtime')}` };
    const { stderr } = await command.run(2, 'crontab --check -', env, '@daily x');
    expect(stderr).to.include('Set --timezone');
  });

  it('shows when a line with a spread really starts', async () => {
    const { stdout } = await command.run(
      0,
      'crontab --check - --timezone UTC',
      {},
      '# tickrow: name=a spread=1h\n@daily x',
    );
    expect(stdout).to.include(` ${new Date(offsetOf('a', 3_600_000)).toISOString().slice(11, 19)} GMT`);
  });

  it('starts nothing if a line is bad, or is for a user that it cannot be', async () => {
    const { write, path, env, schema } = await setUp();
    write(`@reboot ${userInfo().username} touch started\n61 * * * * root x\n@daily no-such-user x`);
    const { stderr } = await command.run(2, ['crontab', '--system', path('crontab')], env);
    expect(stderr).to.match(/line 3: .*minute.*\n.*line 4: .*no-such-user/);
    expect(existsSync(path('started'))).to.equal(false);
    expect(await schema.query('SHOW TABLES')).to.deep.equal([]);
  });

  it('runs a line as cron would, logs and mails its output, and takes nothing from the database', async () => {
    const { write, start, trigger, ended, read, lines, admin, schema, folder } = await setUp();
    write(`MAILTO=a@example.com, b@example.com
      QUOTED="it's $HOME"
      # tickrow: name=show
      ${NEVER} env > env; cat; echo two > /dev/stderr; echo 3\\%; exit 7%one Á $x
      # tickrow: name=quiet
      ${NEVER} mkdir busy && echo "$0 $#" $(env | grep -c injected) $(cat) >> quiet && sleep 0.1 && rmdir busy`);
    const host = await start(['--pass-env', 'OPEN']);
    expect(host.stderr()).to.include('Asia/Tokyo');

    const job = await ended(await trigger('show'));
    expect(job.status).to.equal('failed');
    expect(job.error).to.include('status 7: 3%');
    expect(job.logs.map(({ message }) => message)).to.deep.equal(['one Á $x', 'two', '3%']);
    expect(lines('env').filter((line) => !/^(PWD|SHLVL|_)=/.test(line))).to.have.members([
      `HOME=${folder}`,
      `LOGNAME=${userInfo().username}`,
      'MAILTO=a@example.com, b@example.com',
      'OPEN=o',
      'PATH=/usr/bin:/bin',
      "QUOTED=it's $HOME",
      'SHELL=/bin/sh',
      `TICKROW_JOB_ID=${job.id}`,
      `TICKROW_PERIOD=${job.period!.toISOString()}`,
    ]);
    const mail = await until(() => read('mail').endsWith('3%\n') && read('mail'));
    expect(mail).to.match(/^-i a@example.com b@example.com\n.*Subject: Cron <.*\n\none Á \$x\ntwo\n3%\n$/s);

    const payload = { command: 'touch injected', stdin: 'injected', env: { X: 'injected' } };
    await schema.query('INSERT INTO tickrow_jobs (task, payload) VALUES ?', [
      [1, 2].map(() => ['quiet', JSON.stringify(payload)]),
    ]);
    await admin.schedules.put({ name: 'touch injected', task: 'quiet', payload, cron: '@yearly' });
    await ended(await trigger('touch injected'));
    await until(() => lines('quiet').length === 3);
    expect(lines('quiet')).to.deep.equal(Array(3).fill('/bin/sh 0 0'));
    expect(read('mail')).to.equal(mail);
  });

  it('runs each period once across hosts, through reloads, differing files and a bad edit', async () => {
    const { write, start, lines, admin, schema } = await setUp();
    const tick = (version: string, more: string) =>
      `@reboot echo up >> boots\n# tickrow: name=tick overlap=allow missed=all\n@every 1s echo $TICKROW_PERIOD ${version} >> ticks\n${more}`;
    const only = (name: string) => `# tickrow: name=${name}\n${NEVER} true`;
    const scheduled = async () => (await admin.schedules.list()).items.map(({ name }) => name).join();
    write(tick('old', only('gone')), 'a');
    write(tick('old', only('gone')), 'b');
    const [a, b] = await Promise.all([start([], 'a'), start([], 'b')]);
    await until(() => lines('ticks').length);

    write(tick('new', only('added')), 'a');
    await said(a, 'Reloaded');
    expect(await scheduled()).to.equal('added,gone,tick');
    write(tick('bad', 'nonsense'), 'b');
    b.signal('SIGHUP');
    await said(b, 'old lines keep running');
    write(tick('new', only('added')), 'b');
    await until(async () => (await scheduled()) === 'added,tick');
    // Commands end out of order, so it waits for a period from after the reloads, and then for all earlier ones.
    const [{ reloadedAt }] = await schema.query('SELECT UNIX_TIMESTAMP(NOW(3)) * 1e3 AS reloadedAt');
    await until(() => lines('ticks').some((line) => Date.parse(line.split(' ')[0]!) > reloadedAt));
    await admin.schedules.pause('tick');
    await until(
      async () => !(await schema.query('SELECT 1 FROM tickrow_jobs WHERE status IN (?)', [UNFINISHED])).length,
    );
    for (const host of [a, b]) host.signal('SIGTERM');
    await Promise.all([finish(0, a), finish(0, b)]);

    const ticks = lines('ticks').sort();
    const periods = ticks.map((line) => Date.parse(line.split(' ')[0]!));
    expect(periods).to.deep.equal(periods.map((_, index) => periods[0]! + index * 1000));
    expect(ticks.join())
      .to.match(/^\S+ old.*new$/)
      .and.not.include('bad');
    expect(lines('boots')).to.have.length(2);
  });

  it('ends the whole process group at a timeout, a cancellation or a stop, but not at a reload', async () => {
    const { write, start, trigger, ended, lines, admin, path, env } = await setUp();
    writeFileSync(path('expire.cjs'), EXPIRE_AT_SIGNAL);
    Object.assign(env, { NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --require "${path('expire.cjs')}"` });
    const slow = (name: string, options = '') =>
      `# tickrow: name=${name} ${options}\n${NEVER} trap 'exit 0' TERM; sleep 600 & echo $! > ${name}; wait`;
    write([slow('timed', 'timeout=77m'), slow('cancelled'), slow('stopped')].join('\n'));
    const host = await start(['--grace', '0s']);
    const names = ['timed', 'cancelled', 'stopped'];
    const ids = await Promise.all(names.map(trigger));
    const pids = await Promise.all(names.map((name) => until(() => lines(name)[0])));

    write('');
    host.signal('SIGHUP');
    await said(host, 'Reloaded');
    await until(async () => (await admin.schedules.list()).items.length === 0);
    expect(pids.map(isAlive)).to.deep.equal([true, true, true]);
    host.signal('SIGUSR2');
    await admin.jobs.cancel(ids[1]!);
    expect((await ended(ids[0]!)).error).to.include('timeout');
    expect((await ended(ids[1]!)).status).to.equal('cancelled');
    expect(pids.map(isAlive)).to.deep.equal([false, false, true]);
    host.signal('SIGTERM');
    await finish(0, host);
    expect(isAlive(pids[2]!)).to.equal(false);
    expect((await ended(ids[2]!)).status).to.equal('failed');
  });

  it('leaves no process behind when it is killed, even one in the background that ignores SIGTERM', async () => {
    const { write, start, trigger, ended, lines } = await setUp();
    write(`@reboot sleep 600 & echo $! >> pids
      # tickrow: name=leaves
      ${NEVER} sleep 600 & echo $! >> pids
      # tickrow: name=stubborn
      ${NEVER} trap '' TERM; sleep 600 & echo $! >> pids; wait`);
    const host = await start();
    await trigger('stubborn');
    expect((await ended(await trigger('leaves'))).status).to.equal('done');
    await until(() => lines('pids').length === 3);
    expect(lines('pids').map(isAlive)).to.deep.equal([true, true, true]);
    await host.kill('SIGKILL');
    await until(() => !lines('pids').some(isAlive));
  });

  (isRoot ? it : it.skip)('as root, runs a line as its user, and only from a file that is root’s alone', async () => {
    const { write, start, trigger, ended, folder, path, env } = await setUp();
    chmodSync(folder, 0o777);
    write(`# tickrow: name=who\n${NEVER} nobody id > /dev/stdout; echo $LOGNAME`);
    await start(['--system']);
    const { logs } = await ended(await trigger('who'));
    expect(logs.map(({ message }) => message)).to.deep.equal([String(execFileSync('id', ['nobody'])).trim(), 'nobody']);

    chmodSync(path('crontab'), 0o666);
    expect((await command.run(2, ['crontab', '--system', path('crontab')], env)).stderr).to.include('writable');
  });
});
