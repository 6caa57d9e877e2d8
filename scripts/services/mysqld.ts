import { createHash, randomBytes } from 'node:crypto';
import { cp, readFile, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import mysql, { type RowDataPacket } from 'mysql2/promise';
import { cachedFolder } from './cache.ts';
import { startLocal, temporaryFolder } from './local.ts';
import { run, type Program } from './program.ts';
import { freePort, LOOPBACK, type Service } from './service.ts';

export type Flavor = 'mysql' | 'mariadb';

/** Flags for the server, or a function that picks them once it is known which server the machine has. */
export type Flags = string[] | ((flavor: Flavor) => string[]);

interface Mysqld extends Program {
  flavor: Flavor;
  basedir: string;
}

// mysqld refuses to run as root unless told to.
const AS_USER = process.getuid?.() === 0 ? ['--user=root'] : [];
const FIXED_AT_INITIALISATION = /^--(lower.case.table.names|innodb.page.size)/;

export const flagsFor = (flags: Flags, flavor: Flavor) => (Array.isArray(flags) ? flags : flags(flavor));
export const newPassword = () => randomBytes(12).toString('hex');
export const rootUrl = (port: number, password: string) => `mysql://root:${password}@${LOOPBACK}:${port}`;

/**
 * Without TLS, an account's first login after MySQL starts needs the server's public key, and mysql2 fetches that only
 * if allowed to. On loopback nobody can swap the key. Later logins, by anyone, are served from MySQL's cache.
 */
export function connect(url: string): Promise<mysql.Connection> {
  const allowPublicKeyRetrieval = [LOOPBACK, 'localhost'].includes(new URL(url).hostname);
  return mysql.createConnection({ uri: url, allowPublicKeyRetrieval });
}

/** Resolves if the server accepts this URL's credentials. */
export async function ping(url: string): Promise<void> {
  await (await connect(url)).end();
}

/** Starts MySQL or MariaDB from its executable, on a copy of an empty data folder. */
export async function startMysqld(program: Program, flags: Flags) {
  const version = await run(program.path, ['--no-defaults', '--version'], { env: program.env });
  const flavor: Flavor = /mariadb/i.test(version) ? 'mariadb' : 'mysql';
  const mysqld = { ...program, flavor, basedir: dirname(dirname(await realpath(program.path))) };
  const extra = flagsFor(flags, flavor);

  // Initialising takes from seconds to a minute, and copying its result a moment.
  const fixed = extra.filter((flag) => FIXED_AT_INITIALISATION.test(flag));
  const key = createHash('sha256')
    .update([version, ...fixed].join())
    .digest('hex');
  const template = await cachedFolder(`${flavor}-data-${key.slice(0, 12)}`, (to) => makeTemplate(mysqld, fixed, to));
  const password = await readFile(join(template, 'password'), 'utf8');

  const folder = await temporaryFolder(flavor);
  await cp(join(template, 'data'), join(folder.path, 'data'), { recursive: true });
  const service = await serve(mysqld, folder, extra, password);
  return { ...service, flavor, url: rootUrl(service.port, password) };
}

type Folder = Awaited<ReturnType<typeof temporaryFolder>>;

const commonFlags = (mysqld: Mysqld, folder: Folder) => [
  '--no-defaults',
  `--basedir=${mysqld.basedir}`,
  `--datadir=${join(folder.path, 'data')}`,
  `--tmpdir=${folder.path}`,
];

async function serve(mysqld: Mysqld, folder: Folder, flags: string[], password: string): Promise<Service> {
  const port = await freePort();
  const args = [
    ...commonFlags(mysqld, folder),
    ...AS_USER,
    `--bind-address=${LOOPBACK}`,
    `--port=${port}`,
    `--socket=${join(folder.path, 'mysqld.sock')}`,
    `--pid-file=${join(folder.path, 'mysqld.pid')}`,
    ...(mysqld.flavor === 'mysql' ? ['--mysqlx=0', '--secure-file-priv=NULL'] : []),
    ...flags,
  ];
  const probe = () => ping(rootUrl(port, password));
  return startLocal({ program: mysqld, args, port, probe, removeData: folder.remove });
}

async function initialise(mysqld: Mysqld, folder: Folder, flags: string[]) {
  const { env } = mysqld;
  if (mysqld.flavor === 'mysql') {
    return run(mysqld.path, [...commonFlags(mysqld, folder), ...flags, ...AS_USER, '--initialize-insecure'], { env });
  }
  // The installer is a shell script that breaks on a space in the checkout's path, so it works through a link.
  const basedir = join(folder.path, 'base');
  await symlink(mysqld.basedir, basedir);
  const options = ['--auth-root-authentication-method=normal', '--skip-test-db', '--force'];
  const args = [...commonFlags({ ...mysqld, basedir }, folder), ...flags, ...options];
  return run(join(basedir, 'bin/mariadb-install-db'), args, { env });
}

async function makeTemplate(mysqld: Mysqld, flags: string[], template: string): Promise<void> {
  // Made in the temporary folder, because Ubuntu's AppArmor profile keeps mysqld out of a checkout.
  const folder = await temporaryFolder(mysqld.flavor);
  await initialise(mysqld, folder, flags);
  const service = await serve(mysqld, folder, [...flags, '--skip-log-bin'], '');
  try {
    // Loopback is open to every user of the machine, so root gets a password.
    const password = newPassword();
    const connection = await connect(rootUrl(service.port, ''));
    const [accounts] = await connection.query<RowDataPacket[]>(
      "SELECT host AS host FROM mysql.user WHERE user = 'root'",
    );
    for (const { host } of accounts) await connection.query("ALTER USER 'root'@? IDENTIFIED BY ?", [host, password]);
    await connection.end();
    await service.stop();

    await writeFile(join(template, 'password'), password);
    await cp(join(folder.path, 'data'), join(template, 'data'), { recursive: true });
    // It holds MySQL's server_uuid, which a replica may not share with its source.
    await rm(join(template, 'data/auto.cnf'), { force: true });
  } finally {
    await service.destroy();
  }
}
