import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { cp, mkdir, mkdtemp, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { tetherFolder } from '../../scripts/services/tether.ts';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const BUILD_INPUTS = ['src', 'migrations', 'scripts', 'package.json', 'tsconfig.json'];

/** The installed version of one of this folder's packages. */
export function versionOf(name: string): string | undefined {
  const file = join(ROOT, 'bench/node_modules', name, 'package.json');
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')).version : undefined;
}

/** Installs the peers, unless they already match the lock file. */
export function installPeers(): void {
  const { packages } = JSON.parse(readFileSync(join(ROOT, 'bench/package-lock.json'), 'utf8'));
  const isCurrent = (name: string) => versionOf(name) === packages[`node_modules/${name}`].version;
  if (Object.keys(packages[''].dependencies).every(isCurrent)) return;
  console.error('Installing the peers into bench/node_modules');
  const args = ['ci', '--no-audit', '--no-fund', '--loglevel=error'];
  execFileSync('npm', args, { cwd: join(ROOT, 'bench'), stdio: ['ignore', 2, 2] });
}

/** Builds the package from a copy of the checkout, so that neither dist/ nor edits during a run matter. */
export async function buildPackage(): Promise<string> {
  // Under the checkout, where TypeScript can name the packages behind the link.
  await mkdir(join(ROOT, '.cache'), { recursive: true });
  const path = await mkdtemp(join(ROOT, '.cache/bench-package-'));
  tetherFolder(path);
  for (const name of BUILD_INPUTS.filter((input) => existsSync(join(ROOT, input)))) {
    await cp(join(ROOT, name), join(path, name), { recursive: true });
  }
  await symlink(join(ROOT, 'node_modules'), join(path, 'node_modules'));
  execFileSync('npm', ['run', '--silent', 'build'], { cwd: path, stdio: ['ignore', 2, 2] });
  return path;
}
