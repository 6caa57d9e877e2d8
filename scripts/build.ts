// Builds dist/: CommonJS only, one file for each source file. It loads by `import`, by `require` and in Jest, and
// every entry point shares the same modules, so there is never a second TickrowError class.
import { execFileSync } from 'node:child_process';
import { chmod, copyFile, mkdir, rm, writeFile } from 'node:fs/promises';
import { posix, relative, sep } from 'node:path';
import { build, type BuildOptions, type Plugin } from 'esbuild';
import { glob } from 'tinyglobby';
import manifest from '../package.json' with { type: 'json' };
import { withoutOtherDrivers } from './knex-drivers.ts';

/**
 * Libraries that are compiled in. Jest cannot load parse-duration, which ships only as an ES module. node-cron reads
 * its own file name as it loads, which fails in a host that is bundled as one. `require` gets lru-cache's ES module,
 * which crashes Node 20.19 and 22.12 if the host is importing it too.
 */
const INLINED = ['parse-duration', 'node-cron', 'lru-cache'];

const ISOLATED_CHILD = 'src/adapters/isolated/child.ts';
/** It is passed to `node --eval`, and Windows allows a command line 32,767 characters. */
const LONGEST_PROGRAM = 24_000;
const ISOLATED_PROGRAM = /isolated[\\/]program\.ts$/;

/**
 * By `imports` in package.json, Node loads the installed knex, and shares it with the host. Bundlers, which set the
 * `module` condition, get the copy that they can bundle. Only a file outside the CommonJS folders sees that field.
 */
const KNEX_SWITCH = 'dist/knex.cjs';

const NESTJS = 'dist/src/adapters/nestjs';

const SHIMS = {
  [KNEX_SWITCH]: "module.exports = require('#knex').knex;",
  'dist/knex-for-bundlers.mjs': "export { default as knex } from './knex-for-bundlers.cjs';",
  // NestJS 12 is an ES module, so it has lru-cache's crash, unless it has been evaluated before it is required.
  [`${NESTJS}/index.mjs`]: "import '@nestjs/common';\nimport '@nestjs/core';\nexport * from './index.js';",
  [`${NESTJS}/index.d.mts`]: "export * from './index.js';",
};

const FOR_NODE = { bundle: true, format: 'cjs', platform: 'node', target: 'node20.19' } as const;

/** The folders of the libraries whose code ends up in dist/. */
const compiledIn = new Set<string>();

async function bundle(options: BuildOptions) {
  const result = await build({ ...options, metafile: true });
  for (const input of Object.keys(result.metafile.inputs)) {
    const folder = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0];
    if (folder) compiledIn.add(folder);
  }
  return result;
}

const keepFilesApart: Plugin = {
  name: 'keep-files-apart',
  setup(esbuild) {
    esbuild.onResolve({ filter: /.*/ }, ({ path, kind, importer }) => {
      const inline = INLINED.includes(path) || path.endsWith('.json') || !importer.endsWith('.ts');
      if (kind === 'entry-point' || inline) return undefined;
      const importerInDist = posix.join('dist', ...relative('.', importer).split(sep));
      if (path === 'knex') return { path: posix.relative(posix.dirname(importerInDist), KNEX_SWITCH), external: true };
      return { path: path.replace(/\.ts$/, '.js'), external: true };
    });
  },
};

const embedIsolatedChild: Plugin = {
  name: 'embed-isolated-child',
  setup(esbuild) {
    esbuild.onLoad({ filter: ISOLATED_PROGRAM }, async () => {
      const options = { entryPoints: [ISOLATED_CHILD], minify: true, keepNames: true, write: false };
      const { outputFiles } = await bundle({ ...FOR_NODE, ...options });
      const { text } = outputFiles![0]!;
      if (text.length > LONGEST_PROGRAM) {
        throw new Error(`${ISOLATED_CHILD} is too long for a command line. Keep libraries out of what it imports`);
      }
      return { contents: `export const PROGRAM = ${JSON.stringify(text)};` };
    });
  },
};

async function compile() {
  const ignore = ['src/dashboard/**', 'src/adapters/isolated/child*.ts'];
  await bundle({
    ...FOR_NODE,
    entryPoints: await glob(['src/**/*.ts', 'migrations/**/*.ts'], { ignore }),
    outbase: '.',
    outdir: 'dist',
    supported: { 'dynamic-import': false }, // Jest refuses import() without a flag.
    // node-cron needs this only for tasks in files. The drive letter makes it a path on Windows too.
    define: { 'import.meta.url': '"file:///C:/node-cron"' },
    logOverride: { 'empty-import-meta': 'error' },
    plugins: [keepFilesApart, embedIsolatedChild],
  });
  await bundle({
    ...FOR_NODE,
    entryPoints: ['scripts/knex-for-bundlers.cjs'],
    outdir: 'dist',
    outExtension: { '.js': '.cjs' },
    external: ['mysql2'],
    plugins: [withoutOtherDrivers],
  });
  for (const [path, text] of Object.entries(SHIMS)) await writeFile(path, `${text}\n`);
  for (const folder of ['src', 'migrations'])
    await writeFile(`dist/${folder}/package.json`, '{ "type": "commonjs" }\n');
  for (const command of await glob(Object.values(manifest.bin))) await chmod(command, 0o755);
}

function declareTypes() {
  // Checking is left to `npm run typecheck`, which keeps an install from git quick.
  const options = ['--noEmit', 'false', '--emitDeclarationOnly', '--noCheck', '--outDir', 'dist'];
  execFileSync(process.execPath, ['node_modules/@typescript/native/bin/tsc', ...options], { stdio: 'inherit' });
}

async function copyLicences() {
  // Only to learn which libraries the dashboard's assets hold.
  await bundle({ entryPoints: ['src/dashboard/main.tsx'], bundle: true, write: false });
  await mkdir('dist/licenses');
  for (const folder of compiledIn) {
    const [file] = await glob('licen[cs]e*', { cwd: folder, caseSensitiveMatch: false, absolute: true });
    if (!file) throw new Error(`${folder} is compiled in, and has no licence file to ship with it`);
    await copyFile(file, `dist/licenses/${folder.split('node_modules/').at(-1)!.replace('/', '-')}.txt`);
  }
}

await rm('dist', { recursive: true, force: true });
await import('./build-dashboard.ts');
await compile();
declareTypes();
await copyLicences();
