// Runs the recipes of docs/frameworks.md, as they stand there, in the real frameworks.
import { cp, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'chai';
import getPort from 'get-port';
import { samplesOf } from '../../scripts/samples.ts';
import { clientOf, TOKEN } from '../http/host.ts';
import { createSchema } from '../support/database.ts';
import { until } from '../support/until.ts';
import { install, newFolder, nodeOf, NODES, onNewSchema, pack, ROOT, shell, startApp, writeFiles } from './apps.ts';

const RECIPES = samplesOf(await readFile(join(ROOT, 'docs/frameworks.md'), 'utf8'));
const recipes = (pattern: RegExp) =>
  Object.fromEntries(RECIPES.filter(({ path = '' }) => pattern.test(path)).map(({ path, code }) => [path, code]));

const TYPESCRIPT = ['typescript@5', '@types/node@20'];
const TSCONFIG = {
  compilerOptions: {
    target: 'es2022',
    module: 'nodenext',
    strict: true,
    skipLibCheck: true,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  },
};

/** Starts the app, uses its dashboard and API as a browser and a script would, and stops it with a signal. */
async function exercise(cwd, node, args, { env = {}, more = async (_api) => {} } = {}) {
  const [schema, port] = await Promise.all([createSchema(), getPort({ host: '127.0.0.1' })]);
  const settings = { DATABASE_URL: schema.url, TICKROW_TOKEN: TOKEN, PORT: String(port), ...env };
  const { child, hasExited, output } = startApp(cwd, node, args, settings);

  const api = clientOf(port, '/admin/jobs');
  await until(async () => hasExited() || (await api.call('GET health').catch(() => {}))?.body?.started);
  expect(hasExited(), output()).to.equal(false);

  for (const url of [api.url, `${api.url}/`]) {
    const page = await fetch(url);
    const script = await fetch(new URL(/<script[^>]* src="([^"]+)"/.exec(await page.text())![1], page.url));
    expect(script.headers.get('Content-Type')).to.include('javascript');
    expect(await script.text()).to.include('X-Requested-With');
  }
  const { id } = await api.answer(201, 'POST jobs', {
    task: 'greet',
    payload: { name: 'é', padding: 'x'.repeat(2e6) },
  });
  expect(await until(async () => (await api.answer(200, `GET jobs/${id}`)).result)).to.equal('Hello, é');
  expect((await api.call('GET metrics')).raw).to.match(/^tickrow_attempts_total\{.*greet.*done.*\} 1$/m);
  await api.answer(401, 'GET jobs', undefined, { Authorization: undefined });
  await api.answer(404, 'GET jobs/999');
  await api.answer(400, 'POST jobs', Buffer.from('{"task":"greet","payload":1234567890123456789}'));
  await api.answer(403, 'POST tasks/greet/pause', undefined, { Origin: 'https://other.example' });
  await api.answer(204, 'POST tasks/other/pause', undefined, { Origin: `http://127.0.0.1:${port}` });
  const name = 'tenant/7 100%';
  await api.answer(201, `PUT schedules/${encodeURIComponent(name)}`, { task: 'greet', cron: '0 0 1 1 *' });
  expect((await api.answer(200, `GET schedules/${encodeURIComponent(name)}`)).name).to.equal(name);
  await api.answer(204, `DELETE schedules/${encodeURIComponent(name)}`);
  await more(api);
  const bulk = await api.call('POST jobs/remove', { ids: [id] }, { Accept: 'application/x-ndjson' });
  expect(JSON.parse(bulk.raw.trim().split('\n').at(-1))).to.include({ changed: 1, aborted: false });

  child.kill('SIGTERM');
  await until(hasExited);
  expect(await schema.query('SELECT state FROM tickrow_servers'), output()).to.deep.equal([{ state: 'stopped' }]);
}

const nestjs = (major) =>
  ['common', 'core', 'platform-express', 'platform-fastify'].map((name) => `@nestjs/${name}@${major}`);

for (const { title, node, packages } of [
  { title: 'Hono 4 and NestJS 11', node: NODES.lowest, packages: ['hono@4', '@hono/node-server@1', ...nestjs(11)] },
  { title: 'Hono 5 and NestJS 12', node: NODES.newest, packages: ['hono@5', '@hono/node-server@2', ...nestjs(12)] },
]) {
  describe(`Fastify, ${title}, on Node ${node}`, () => {
    let app, path;

    before(async function () {
      path = await nodeOf(node, this);
      app = await newFolder();
      const files = recipes(/^(fastify|hono|greeter|nest)\.ts$/);
      await writeFiles(app, {
        ...files,
        'nest-on-fastify.ts': `import { FastifyAdapter } from '@nestjs/platform-fastify';\n${files['nest.ts']}`
          .replace('create(AppModule)', 'create(AppModule, new FastifyAdapter())')
          .replace('tickrow/express', 'tickrow/http')
          .replaceAll('adminRouter', 'adminListener'),
        'package.json': '{ "type": "module", "private": true }',
        'tsconfig.json': JSON.stringify(TSCONFIG),
      });
      await install(app, await pack(), 'fastify@5', '@types/express@5', ...TYPESCRIPT, ...packages);
      await shell(app, 'npx', ['tsc']);
    });

    it('runs in Fastify', () => exercise(app, path, ['fastify.js']));
    it('runs in Hono', () => exercise(app, path, ['hono.js']));

    const more = async (api) =>
      void (await until(async () => (await api.call('GET schedules/morning')).status === 200));
    it('runs in NestJS on Express', () => exercise(app, path, ['nest.js'], { more }));
    it('runs in NestJS on Fastify', () => exercise(app, path, ['nest-on-fastify.js'], { more }));

    it('starts after NestJS’s other modules, and stops before them', async () => {
      await cp(join(ROOT, 'test/package/app/nest-order.mjs'), join(app, 'nest-order.mjs'));
      expect(await onNewSchema(app, ['nest-order.mjs'], path)).to.equal('bootstrap false\napp true\ndestroy false\n');
    });

    if (node !== NODES.newest) return;
    it('loads beside NestJS’s ES modules on the first Node 22 that can require those', async function () {
      await writeFiles(app, { 'both.js': "import 'tickrow/nestjs'; import '@nestjs/core'; console.log('loaded');" });
      expect(await shell(app, await nodeOf(NODES.firstWithRequireModule, this), ['both.js'])).to.equal('loaded\n');
    });

    it('has an OpenAPI document from which a typed client can be generated', async () => {
      await install(app, 'openapi-typescript@7', 'openapi-fetch');
      async function more({ url, call }) {
        const client = await readFile(join(ROOT, 'test/package/openapi-client.ts'), 'utf8');
        await writeFiles(app, { 'openapi.json': (await call('GET openapi.json')).raw, 'client.ts': client });
        await shell(app, 'npx', ['openapi-typescript', 'openapi.json', '--output', 'api.d.ts']);
        await shell(app, 'npx', ['tsc']);
        expect(await shell(app, path, ['client.js', `${url}/api`, TOKEN])).to.equal('pending 0\n');
      }
      await exercise(app, path, ['hono.js'], { more });
    });
  });
}

describe('Next.js 16, with no next.config', () => {
  const NEXT = 'node_modules/next/dist/bin/next';
  const env = { NEXT_TELEMETRY_DISABLED: '1', NEXT_MANUAL_SIG_HANDLE: 'true' };
  // Loads knex inside the bundle, and catches an error that another bundle's copy of Tickrow has thrown.
  const ROUTE = `
    import { TickrowError } from 'tickrow';
    import { tickrow } from '../../lib/tickrow';

    export async function POST() {
      const { scheduler } = tickrow();
      scheduler.handle('sum', (_, job) => job.transaction((trx) => trx.first(trx.raw('1 + 1 AS sum'))));
      const { id } = await scheduler.enqueue('sum');
      const isKnown = await scheduler.jobs.wait(999).catch((error) => error instanceof TickrowError);
      return Response.json({ result: await scheduler.jobs.wait(id), isKnown });
    }`;
  let app;

  before(async () => {
    app = await newFolder();
    await writeFiles(app, {
      ...recipes(/^(app\/|lib\/|instrumentation)/),
      'app/sum/route.ts': ROUTE,
      'package.json': '{ "private": true }',
    });
    await install(app, await pack(), 'next@16', 'react@19', 'react-dom@19', '@types/react@19', ...TYPESCRIPT);
  });

  for (const bundler of ['turbopack', 'webpack']) {
    it(`builds with ${bundler}, and runs`, async () => {
      await rm(join(app, '.next'), { recursive: true, force: true });
      await shell(app, process.execPath, [NEXT, 'build', `--${bundler}`], env);
      async function more({ port }) {
        const response = await fetch(`http://127.0.0.1:${port}/sum`, { method: 'POST' });
        expect(await response.json()).to.deep.equal({ result: { sum: 2 }, isKnown: true });
      }
      await exercise(app, process.execPath, [NEXT, 'start', '--hostname', '127.0.0.1'], { env, more });
    });
  }
});
