// `npm run test:package`. Apart from `npm test`, because it installs from the registry.
import { existsSync } from 'node:fs';
import { cp, mkdir, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { expect } from 'chai';
import { build } from 'esbuild';
import manifest from '../../package.json' with { type: 'json' };
import { temporaryFolder } from '../../scripts/services/local.ts';
import { run } from '../../scripts/services/program.ts';
import { cleanup, createSchema } from '../support/database.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const RAN = 'period at 0 ms, hello world\n';
const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => join('tickrow', path));

// knex's dialect for mysql2 extends the one for the mysql driver, which it names and never loads.
const UNUSED_DRIVERS = ['mysql'];
// An ES module bundle that holds CommonJS, as mysql2 is, needs a require for Node's own modules.
const REQUIRE_BANNER = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);";

const shell = (cwd, command, args, env = {}) =>
  run(command, args, { cwd, env: { ...process.env, ...env }, timeout: 600_000 });

async function onNewSchema(cwd, args) {
  return shell(cwd, process.execPath, args, { DATABASE_URL: (await createSchema()).url });
}

async function newFolder() {
  const folder = await temporaryFolder('package');
  cleanup(folder.remove);
  return folder.path;
}

const install = (app, ...packages) => shell(app, 'npm', ['install', '--no-audit', '--no-fund', ...packages]);

async function newApp(source) {
  const app = await newFolder();
  await cp(join(ROOT, 'test/package/app'), app, { recursive: true });
  await writeFile(join(app, 'package.json'), '{ "name": "app", "private": true }');
  await install(app, source);
  return app;
}

async function pack() {
  const folder = await newFolder();
  await shell(ROOT, 'npm', ['pack', '--pack-destination', folder]);
  return join(folder, (await readdir(folder))[0]);
}

/** A repository that holds the working tree as it stands, committed or not. */
async function gitUrl() {
  const repository = await newFolder();
  const git = (...args) =>
    shell(repository, 'git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args]);
  await git('init');
  await git('--work-tree', ROOT, 'add', '--all');
  await git('commit', '--no-gpg-sign', '--no-verify', '--message', 'Snapshot');
  return `git+${pathToFileURL(repository)}`;
}

function itRunsASchedule(app) {
  it('runs a schedule by require, even where require cannot load ES modules', async () => {
    expect(await onNewSchema(app(), ['--no-experimental-require-module', 'by-require.cjs'])).to.equal(RAN);
  });

  it('runs a schedule by import', async () => {
    expect(await onNewSchema(app(), ['by-import.mjs'])).to.equal(RAN);
  });

  it('has types', () => {
    expect(existsSync(join(app(), 'node_modules/tickrow', manifest.types))).to.equal(true);
  });
}

describe('the package, installed from a git URL', () => {
  let app;
  before(async () => (app = await newApp(await gitUrl())));
  itRunsASchedule(() => app);
});

describe('the package, installed from its tarball', () => {
  let app, tarball;
  before(async () => (app = await newApp((tarball = await pack()))));
  itRunsASchedule(() => app);

  it('installs none of its optional peers', () => {
    const peers = Object.keys(manifest.peerDependencies);
    expect(peers.filter((name) => existsSync(join(app, 'node_modules', name)))).to.deep.equal([]);
  });

  it('passes publint', () => shell(ROOT, 'npx', ['publint', 'run', '--strict', tarball]));

  it('passes are-the-types-wrong', () => shell(ROOT, 'npx', ['attw', tarball]));

  it('installs the tickrow command', async () => {
    expect(await shell(app, join(app, 'node_modules/.bin/tickrow'), ['--help'])).to.include('migrate');
  });

  for (const format of ['cjs', 'esm']) {
    it(`migrates and runs jobs from one ${format} bundle, with no node_modules`, async () => {
      const folder = await newFolder();
      const outfile = join(folder, format === 'esm' ? 'app.mjs' : 'app.cjs');
      const banner = format === 'esm' ? { js: REQUIRE_BANNER } : {};
      const entryPoints = [join(app, 'by-import.mjs')];
      await build({ entryPoints, outfile, bundle: true, platform: 'node', format, external: UNUSED_DRIVERS, banner });
      expect(await onNewSchema(folder, [outfile])).to.equal(RAN);
    });
  }

  describe('beside Jest, TypeScript 5 and its peers', () => {
    before(() => install(app, 'jest@30', 'typescript@5', '@types/node@20', ...Object.keys(manifest.peerDependencies)));
    const inspect = async (name) => JSON.parse(await shell(app, process.execPath, ['entry-point.cjs', name]));

    it('runs a schedule in Jest with no configuration', async () => {
      const report = JSON.parse(await onNewSchema(app, ['node_modules/jest/bin/jest.js', '--json']));
      expect(report).to.include({ numPassedTests: 1, numFailedTests: 0 });
    });

    it('loads neither express nor a Redis client from the main entry', async () => {
      const { packages } = await inspect('tickrow');
      expect(packages).to.include('mysql2');
      expect(packages.filter((name) => /express|redis/.test(name))).to.deep.equal([]);
    });

    for (const name of ENTRY_POINTS) {
      it(`gives import and require the same objects from ${name}`, async () => {
        const { names, differing } = await inspect(name);
        expect(names).to.not.be.empty;
        expect(differing).to.deep.equal([]);
      });
    }

    for (const [file, module, resolution] of [
      ['typed.mts', 'nodenext', 'nodenext'],
      ['typed.cts', 'node16', 'node16'],
      ['typed.ts', 'commonjs', 'node10'],
      ['typed.ts', 'esnext', 'bundler'],
    ]) {
      it(`types an app under ${resolution} resolution`, async () => {
        await mkdir(join(app, resolution));
        await cp(join(app, 'typed.ts'), join(app, resolution, file));
        const options = ['--noEmit', '--strict', '--esModuleInterop', '--target', 'es2022', '--types', 'node'];
        await shell(app, 'npx', [
          'tsc',
          ...options,
          '--module',
          module,
          '--moduleResolution',
          resolution,
          join(resolution, file),
        ]);
      });
    }
  });
});
