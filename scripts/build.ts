// Builds dist/: CommonJS only, one file for each source file. It loads by `import`, by `require` and in Jest, and
// every entry point shares the same modules, so there is never a second TickrowError class.
import { execFileSync } from 'node:child_process';
import { chmod, copyFile, mkdir, rm, writeFile } from 'node:fs/promises';
import { build, type Plugin } from 'esbuild';
import { glob } from 'tinyglobby';
import manifest from '../package.json' with { type: 'json' };

/**
 * Libraries that are compiled in, with their licence files. Jest cannot load parse-duration, which ships only as an ES
 * module. node-cron reads its own file name as it loads, which fails in a host that is bundled as one.
 */
const INLINED: Record<string, string> = { 'parse-duration': 'License', 'node-cron': 'LICENSE.md' };

/** Libraries that are compiled into the dashboard's assets. */
const IN_DASHBOARD = {
  preact: 'LICENSE',
  '@preact/signals': 'LICENSE',
  '@preact/signals-core': 'LICENSE',
  uplot: 'LICENSE',
  'pretty-ms': 'license',
  'parse-ms': 'license',
};

const keepFilesApart: Plugin = {
  name: 'keep-files-apart',
  setup(esbuild) {
    esbuild.onResolve({ filter: /.*/ }, ({ path, kind, importer }) => {
      const inline = path in INLINED || path.endsWith('.json') || !importer.endsWith('.ts');
      if (kind === 'entry-point' || inline) return undefined;
      return { path: path.replace(/\.ts$/, '.js'), external: true };
    });
  },
};

async function compile() {
  await build({
    entryPoints: await glob(['src/**/*.ts', 'migrations/**/*.ts'], { ignore: ['src/dashboard/**', '**/*.d.ts'] }),
    outbase: '.',
    outdir: 'dist',
    bundle: true,
    format: 'cjs',
    platform: 'node',
    target: 'node20.19',
    supported: { 'dynamic-import': false }, // Jest refuses import() without a flag.
    // node-cron needs this only for tasks in files. The drive letter makes it a path on Windows too.
    define: { 'import.meta.url': '"file:///C:/node-cron"' },
    logOverride: { 'empty-import-meta': 'error' },
    plugins: [keepFilesApart],
  });
  await writeFile('dist/package.json', '{ "type": "commonjs" }\n');
  for (const command of await glob(Object.values(manifest.bin))) await chmod(command, 0o755);
}

function declareTypes() {
  // Checking is left to `npm run typecheck`, which keeps an install from git quick.
  const options = ['--noEmit', 'false', '--emitDeclarationOnly', '--noCheck', '--outDir', 'dist'];
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...options], { stdio: 'inherit' });
}

async function copyLicences() {
  await mkdir('dist/licenses');
  for (const [name, file] of Object.entries({ ...INLINED, ...IN_DASHBOARD })) {
    await copyFile(`node_modules/${name}/${file}`, `dist/licenses/${name.replace('/', '-')}.txt`);
  }
}

await rm('dist', { recursive: true, force: true });
await import('./build-dashboard.ts');
await compile();
declareTypes();
await copyLicences();
