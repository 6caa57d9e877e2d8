import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import { useTables } from '../admin/rows.ts';
import { startProcess } from '../support/processes.ts';
import { startProxy } from '../support/proxy.ts';
import { until } from '../support/until.ts';
import { finish, useCommand } from './command.ts';

const WORK = 'work jobs.cjs';

describe('the commands that keep running', () => {
  const tables = useTables();
  const command = useCommand();
  const serve = (words, env = {}) => command.start(words, { DATABASE_URL: tables.schema.url, ...env });
  const refusal = async (status, words, env = {}) =>
    (await command.run(status, words, { DATABASE_URL: tables.schema.url, ...env })).stderr;
  const said = (run, text) => until(() => run.stderr().includes(text));

  it('stops the tutorial’s server cleanly at a Ctrl-C, which node --watch delivers twice', async () => {
    const [, sample] = /```ts\n(\/\/ server\.ts[^]*?)```/.exec(await readFile('docs/tutorial.md', 'utf8'))!;
    const twice = "process.once('SIGINT', () => process.kill(process.pid, 'SIGINT')); process.send('started');";
    const file = join(command.folder, 'server.mjs');
    await writeFile(file, `${sample.replace("'tickrow'", "'./tickrow.cjs'")}${twice} process.channel.unref();`);
    const run = startProcess(file, { env: { DATABASE_URL: tables.schema.url } });
    await run.message('started');
    run.signal('SIGINT');
    await finish(0, run);
    expect((await tables.scheduler.servers.list({ ended: true }))[0].state).to.equal('stopped');
  });

  describe('tickrow work', () => {
    async function busy(task, flags = '') {
      const { id } = await tables.scheduler.enqueue(task);
      const run = serve(WORK + flags);
      await run.message('running');
      return { run, job: () => tables.scheduler.jobs.get(id) };
    }

    for (const signal of ['SIGTERM', 'SIGINT'] as const) {
      it(`lets a running job finish after ${signal}, and then exits`, async () => {
        const { run, job } = await busy('until-told');
        run.signal(signal);
        await said(run, signal);
        run.send('finished');
        await finish(0, run);
        expect(await job()).to.include({ status: 'done', result: 'finished' });
        expect((await tables.scheduler.servers.list({ ended: true }))[0].state).to.equal('stopped');
      });
    }

    it('exits by itself with --until-idle, and at a signal before that', async () => {
      const { run } = await busy('until-told', ' --until-idle --timeout 10m');
      run.send('finished');
      expect((await finish(0, run)).stdout).to.include('Idle. done: 1');
      const { run: signalled } = await busy('until-aborted', ' --until-idle --grace 0');
      signalled.signal('SIGTERM');
      expect((await finish(0, signalled)).stdout).to.include('Stopped before it was idle. handedBack: 1');
      expect(await refusal(2, `${WORK} --timeout 1m`)).to.include('--until-idle');
    });

    it('hands a job back when the grace is over', async () => {
      const { run, job } = await busy('until-aborted', ' --grace 0');
      run.signal('SIGTERM');
      await finish(0, run);
      expect(await job()).to.include({ status: 'pending', attempt: 0 });
    });

    it('exits with 1, naming a job that ignores its signal', async () => {
      const { run, job } = await busy('until-told', ' --grace 10ms');
      run.signal('SIGTERM');
      expect((await finish(1, run)).stderr).to.include(`${(await job()).id} (until-told)`);
    });

    it('ends at once at a second signal', async () => {
      const { run } = await busy('until-told', ' --grace 1h');
      await until(() => (run.signal('SIGINT'), run.child.exitCode !== null), { interval: 200 });
      await finish(130, run);
    });

    it('says why it cannot start', async () => {
      expect(await refusal(2, 'work nowhere.js')).to.include('There is no module at');
      expect(await refusal(2, 'work tickrow.cjs')).to.include('must export a scheduler');
      expect(await refusal(2, `${WORK} --table-prefix a_`)).to.include('the module chooses');
      const proxy = await startProxy(tables.schema);
      proxy.refuse();
      expect(await refusal(3, WORK, { DATABASE_URL: proxy.url })).to.include('Cannot reach');
    });
  });

  describe('tickrow dashboard', () => {
    const linkOf = async (run) => new URL((await until(() => /http:\S+(?=\n)/.exec(run.stdout())))[0]);
    const statusOf = async (link, method, path, token) =>
      (await fetch(new URL(path, link), { method, headers: { Authorization: `Bearer ${token}` } })).status;

    it('prints a link on loopback with a new token, and stops at a signal', async () => {
      const run = serve('dashboard --port 0');
      const link = await linkOf(run);
      expect(link.href).to.match(/^http:\/\/127\.0\.0\.1:\d+\/#token=[\w-]{32}$/);
      expect(await (await fetch(link)).text()).to.include('<script');
      expect(await statusOf(link, 'GET', 'api/jobs', 'guess')).to.equal(401);
      expect(await statusOf(link, 'POST', 'api/tasks/mail/pause', link.hash.split('=')[1])).to.equal(204);
      expect(await refusal(1, `dashboard --port ${link.port}`)).to.include('EADDRINUSE');
      run.signal('SIGINT');
      expect((await finish(0, run)).stderr).to.include('"operation":"tasks.pause"');
    });

    it('takes a token of the user’s own without printing it, and can be read-only', async () => {
      const run = serve('dashboard --port 0 --read-only', { TICKROW_TOKEN: 'lasting' });
      const link = await linkOf(run);
      expect(await statusOf(link, 'GET', 'api/jobs', 'lasting')).to.equal(200);
      expect(await statusOf(link, 'POST', 'api/tasks/mail/pause', 'lasting')).to.equal(403);
      expect(run.output()).not.to.include('lasting');
    });
  });

  describe('the modules that tickrow work takes', () => {
    const MAKE = 'tickrow.createScheduler({ database: process.env.DATABASE_URL })';
    const MODULES = {
      'default #1.mjs': `import tickrow from './tickrow.cjs'; export default await ${MAKE};`,
      'started.mjs': `import tickrow from './tickrow.cjs'; export const scheduler = ${MAKE}; await scheduler.start();`,
      'whole.cjs': `const tickrow = require('./tickrow.cjs'); module.exports = ${MAKE};`,
      'named.cjs': `const tickrow = require('./tickrow.cjs'); Object.assign(module.exports, { scheduler: ${MAKE} });`,
      'compiled.cjs': `const tickrow = require('./tickrow.cjs'); exports.__esModule = true; exports.default = ${MAKE};`,
    };
    for (const [file, source] of Object.entries(MODULES)) {
      it(`works on ${file}`, async () => {
        await writeFile(join(command.folder, file), source);
        const run = serve(['work', file]);
        await until(() => run.stderr().includes('Working on') || run.child.exitCode !== null);
        expect(
          (await tables.scheduler.servers.list()).map(({ pid }) => pid),
          run.output(),
        ).to.deep.equal([run.pid]);
        run.signal('SIGTERM');
        await finish(0, run);
      });
    }
  });
});
