import { readFile, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { NO_FIRST_RELEASE, unpackFirstRelease } from '../../scripts/first-release.ts';
import { SABOTAGE, type Sabotage } from './sabotage.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const SERVER = 'chaos/app/main.ts';
/** An isolated handler's process starts from a file beside the bundle. */
const BUNDLED_CHILD: [RegExp, string] = [/new URL\('child\.ts'/g, `new URL('child.mjs'`];

async function compile(folder: string, entryPoints: Record<string, string>, setup: Plugin['setup']) {
  await build({
    ...{ absWorkingDir: ROOT, entryPoints, outdir: folder, outExtension: { '.js': '.mjs' } },
    ...{ bundle: true, packages: 'external', format: 'esm', platform: 'node', target: 'node26' },
    plugins: [{ name: 'chaos', setup }],
  });
}

/** Compiles the server and the engine into one file, so that a restart is quick and edits to the checkout do not matter. */
export async function bundleServer(folder: string, sabotage: Sabotage[]): Promise<string> {
  const edits = [BUNDLED_CHILD, ...sabotage.flatMap((name): [RegExp, string][] => SABOTAGE[name])];
  const unused = new Set(edits.map(([pattern]) => pattern));
  async function load({ path }: { path: string }) {
    let contents = await readFile(path, 'utf8');
    for (const [pattern, replacement] of path.startsWith(join(ROOT, 'src')) ? edits : []) {
      if (contents.search(pattern) >= 0) unused.delete(pattern);
      contents = contents.replace(pattern, replacement);
    }
    return { contents, loader: 'ts' as const };
  }

  await symlink(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  const entryPoints = { server: SERVER, isolated: 'chaos/app/isolated.ts', child: 'src/adapters/isolated/child.ts' };
  await compile(folder, entryPoints, (esbuild) => esbuild.onLoad({ filter: /\.ts$/ }, load));
  if (unused.size) throw new Error(`Nothing in src/ matches ${[...unused].join(' or ')}: update chaos/driver/`);
  return join(folder, 'server.mjs');
}

/** The same server on release 0.1, beside the other. Returns its path, and that of the release. */
export async function bundleOldServer(folder: string) {
  const release = await unpackFirstRelease();
  if (!release) throw new Error(NO_FIRST_RELEASE);
  await compile(folder, { old: SERVER }, (esbuild) =>
    esbuild.onResolve({ filter: /\/src\/index\.ts$/ }, () => ({ path: release })),
  );
  return { program: join(folder, 'old.mjs'), release };
}
