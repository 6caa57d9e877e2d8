import { randomBytes } from 'node:crypto';
import { chown, realpath, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { glob } from 'tinyglobby';
import { startLocal, temporaryFolder } from './local.ts';
import { newPassword } from './mysqld.ts';
import { findInstalled, run } from './program.ts';
import { freePort, LOOPBACK } from './service.ts';

const NOBODY = 65534;
const isRoot = process.getuid?.() === 0;

async function findPrograms(): Promise<string> {
  const installed = await findInstalled('postgres');
  if (installed) return dirname(await realpath(installed.path));
  // Debian keeps the server off the PATH.
  const found = await glob('*/bin/postgres', { cwd: '/usr/lib/postgresql', absolute: true });
  const newest = found.sort((a, b) => a.localeCompare(b, 'en', { numeric: true })).at(-1);
  if (!newest) throw new Error('No PostgreSQL was found. Install it (apt-get install postgresql), then try again.');
  return dirname(newest);
}

/** PostgreSQL refuses to run as root. */
const unprivileged = (path: string, args: string[]): [string, string[]] =>
  isRoot ? ['setpriv', [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups', path, ...args]] : [path, args];

/** Starts a PostgreSQL of one's own with its stock settings, so commits are durable, plus `settings`. */
export async function startPrivatePostgres(settings: Record<string, string> = {}) {
  const programs = await findPrograms();
  const [folder, port, password] = [await temporaryFolder('postgres'), await freePort(), newPassword()];
  const [data, passwordFile] = [join(folder.path, 'data'), join(folder.path, 'password')];
  await writeFile(passwordFile, password);
  if (isRoot) for (const path of [folder.path, passwordFile]) await chown(path, NOBODY, NOBODY);
  const login = ['--username=postgres', '--auth=scram-sha-256', `--pwfile=${passwordFile}`];
  const initdb = unprivileged(join(programs, 'initdb'), [...login, '--locale=C', '--encoding=UTF8', '--no-sync', data]);
  await run(...initdb, { cwd: folder.path });

  const all = { listen_addresses: LOOPBACK, port, unix_socket_directories: '', ...settings };
  const flags = Object.entries(all).map(([name, value]) => `--${name}=${value}`);
  const [path, args] = unprivileged(join(programs, 'postgres'), ['-D', data, ...flags]);
  const env = { ...process.env, PGHOST: LOOPBACK, PGPORT: String(port), PGUSER: 'postgres', PGPASSWORD: password };
  const query = async (sql: string) => (await run(join(programs, 'psql'), ['-XAtc', sql, 'postgres'], { env })).trim();
  const probe = () => query('SELECT 1');
  const service = await startLocal({ program: { path, env }, args, port, probe, removeData: folder.remove });

  return {
    query,
    async createDatabase() {
      const name = `tickrow_${randomBytes(6).toString('hex')}`;
      await query(`CREATE DATABASE ${name}`);
      const drop = async () => void (await query(`DROP DATABASE ${name} WITH (FORCE)`));
      return { url: `postgres://postgres:${password}@${LOOPBACK}:${port}/${name}`, drop };
    },
    async destroy() {
      // A clean stop, because a killed server leaves its shared memory behind.
      await service.stop();
      await service.destroy();
    },
  };
}
