// Edits the module of docs/development.md under real development servers.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import getPort from 'get-port';
import { samplesOf } from '../../scripts/samples.ts';
import { createSchema } from '../support/database.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';
import { install, newFolder, pack, ROOT, startApp, writeFiles } from './apps.ts';

const [{ code }] = samplesOf(await readFile(join(ROOT, 'docs/development.md'), 'utf8'));
const BEFORE = code.replace('scheduler.cron', "scheduler.handle('slow', () => new Promise(() => {}));\n$&");
const AFTER = BEFORE.replace("'Hello'", "'Hi'").replace('0 9 *', '0 10 *').replace('new Promise(() => {})', "'quick'");

const FILES = {
  'package.json': '{ "type": "module", "private": true }',
  'app/route.ts': `
    import { scheduler } from '../jobs';
    export const GET = async () => Response.json(await scheduler.health());`,
  'vite-server.js': `
    import { createServer } from 'vite';
    const serve = (server) => void server.middlewares.use((_, response, next) => server.ssrLoadModule('/jobs.ts').then(() => response.end(), next));
    const server = { host: '127.0.0.1', port: Number(process.env.PORT) };
    await (await createServer({ server, plugins: [{ name: 'app', configureServer: serve }] })).listen();`,
};

const SERVERS = {
  'tsx watch': ['node_modules/tsx/dist/cli.mjs', 'watch', 'jobs.ts'],
  Vite: ['vite-server.js'],
  'Next.js': ['node_modules/next/dist/bin/next', 'dev', '--hostname', '127.0.0.1'],
};

describe('an edit in development', () => {
  let app;
  before(async () => {
    await writeFiles((app = await newFolder()), FILES);
    const next = ['next@16', 'react@19', 'react-dom@19', '@types/react@19', '@types/node@20', 'typescript@5'];
    await install(app, await pack(), 'tsx@4', 'vite@8', ...next);
  });

  for (const [name, args] of Object.entries(SERVERS)) {
    it(`applies under ${name}`, async () => {
      const [schema, port] = await Promise.all([createSchema(), getPort({ host: '127.0.0.1' })]);
      await writeFiles(app, { 'jobs.ts': BEFORE });
      const env = {
        DATABASE_URL: schema.url,
        PORT: String(port),
        NODE_ENV: 'development',
        NEXT_TELEMETRY_DISABLED: '1',
      };
      const server = startApp(app, process.execPath, args, env);
      const { jobs, schedules, servers, enqueue, enqueueMany } = newScheduler(schema);
      async function cronBecomes(expression) {
        async function hasApplied() {
          expect(server.hasExited(), server.output()).to.equal(false);
          await fetch(`http://127.0.0.1:${port}`).then(
            (response) => response.text(),
            () => {},
          );
          return (await schedules.get('report'))?.rule.cron === expression;
        }
        await until(hasApplied, { timeout: 180_000, interval: 250 });
      }

      await cronBecomes('0 9 * * *');
      const slow = name === 'tsx watch' && (await enqueue('slow')).id;
      if (slow) await until(async () => (await jobs.get(slow)).status === 'running');
      await writeFiles(app, { 'jobs.ts': AFTER });
      await cronBecomes('0 10 * * *');

      const greetings = await Promise.all(
        (await enqueueMany('greet', Array(60).fill(0))).map(({ id }) => jobs.wait(id)),
      );
      expect(new Set(greetings)).to.deep.equal(new Set(['Hi']));
      expect(await servers.list()).to.have.length(1);
      if (slow) {
        expect(await jobs.wait(slow)).to.equal('quick');
        expect((await jobs.get(slow)).crashes).to.equal(0);
      }
    });
  }
});
