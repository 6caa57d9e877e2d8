import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { glob } from 'tinyglobby';
import { CACHE, cachedFolder } from './cache.ts';
import { findInstalled, run, type Program } from './program.ts';

const SOURCES = fileURLToPath(new URL('java', import.meta.url));
const LIBRARIES = join(CACHE, 'java');
const QUICK_START = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-Xmx512m'];

/** The JVM, if there is one and scripts/install-lock-servers has fetched the libraries. */
export const findJava = async () => (existsSync(LIBRARIES) ? findInstalled('java') : undefined);

/** The command that runs a class of the folder `java`, which is compiled on first use. */
export async function javaCommand(mainClass: string): Promise<{ program: Program; args: string[] }> {
  const program = await findJava();
  if (!program) throw new Error('Java or its libraries are missing: run scripts/install-lock-servers');
  const files = (await glob('*.java', { cwd: SOURCES, absolute: true })).sort();
  const digest = createHash('sha256');
  for (const file of files) digest.update(await readFile(file));
  const jars = join(LIBRARIES, '*');
  const classes = await cachedFolder(`java-classes-${digest.digest('hex').slice(0, 12)}`, async (folder) => {
    await run('javac', ['--release', '25', '-proc:none', '-classpath', jars, '-d', folder, ...files]);
  });
  return { program, args: [...QUICK_START, '-classpath', [classes, jars].join(delimiter), mainClass] };
}
