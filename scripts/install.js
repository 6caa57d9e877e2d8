// Lets `npm start` and `npm test` work on a bare clone. It runs before anything is installed, so it imports only Node.
import { execSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';

const root = new URL('..', import.meta.url);

function packagesIn(lockfile) {
  const file = new URL(lockfile, root);
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')).packages : {};
}

const installed = packagesIn('node_modules/.package-lock.json');
const isCurrent = Object.entries(packagesIn('package-lock.json')).every(
  ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
);

if (!isCurrent) {
  console.error('Installing dependencies');
  const command = 'npm install --no-save --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error';
  execSync(command, { cwd: root, stdio: ['ignore', 2, 2] });
}
