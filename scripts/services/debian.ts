import { glob } from 'tinyglobby';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { cachedFolder } from './cache.ts';
import { findInstalled, run, type Program } from './program.ts';

/**
 * A program from Debian's or Ubuntu's packages, unpacked into `.cache/<name>` with whichever libraries the machine
 * lacks. It needs no root and changes nothing outside that folder. Undefined on a system without apt.
 */
export async function unpackProgram(name: string, packages: string[], file: string): Promise<Program | undefined> {
  if (!(await findInstalled('apt-get')) || !(await findInstalled('dpkg-deb'))) return undefined;
  const root = await cachedFolder(name, async (folder) => {
    console.error(`Unpacking a private copy of ${name} into .cache/${name} (first run only)`);
    const apt = join(folder, 'apt');
    for (const archive of await download(packages, apt)) await run('dpkg-deb', ['--extract', archive, folder]);
    await rm(apt, { recursive: true });
  });
  const libraries = await glob('{usr/,}lib/*-linux-*', { cwd: root, onlyDirectories: true, absolute: true });
  const LD_LIBRARY_PATH = [...libraries, process.env.LD_LIBRARY_PATH].filter(Boolean).join(delimiter);
  return { path: join(root, file), env: { ...process.env, LD_LIBRARY_PATH } };
}

async function download(packages: string[], folder: string): Promise<string[]> {
  await mkdir(join(folder, 'lists/partial'), { recursive: true });
  await mkdir(join(folder, 'archives/partial'), { recursive: true });
  const config = join(folder, 'apt.conf');
  const settings = [
    `Dir::State::lists "${folder}/lists";`,
    `Dir::Cache "${folder}";`,
    'Debug::NoLocking "true";',
    'Acquire::Retries "3";',
    // The system's hooks tend the system's caches.
    ...['Pre-Invoke', 'Post-Invoke', 'Post-Invoke-Success'].map((hook) => `#clear APT::Update::${hook};`),
  ];
  await writeFile(config, settings.join('\n') + '\n');
  const aptGet = (...args: string[]) => run('apt-get', ['--config-file', config, '-qq', ...args]);

  // One broken third-party source fails the update, though the packages may well be had from the others.
  await aptGet('update').catch((error: Error) => console.error(error.message));
  await aptGet('install', '--download-only', '--reinstall', '--no-install-recommends', ...packages);
  return glob('archives/*.deb', { cwd: folder, absolute: true });
}
