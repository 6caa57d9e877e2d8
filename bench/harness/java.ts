import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cachedFolder } from '../../scripts/services/cache.ts';
import { findInstalled, run } from '../../scripts/services/program.ts';

const SOURCES = fileURLToPath(new URL('../systems/java', import.meta.url));
const COPY_DEPENDENCIES = 'org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies';

/** Fetches the Java peers and compiles their drivers, unless the cache has them. */
export async function buildJava() {
  if (!((await findInstalled('javac')) && (await findInstalled('mvn')))) {
    throw new Error('The Java peers need JDK 25 and Maven 3.10, or later');
  }
  const pom = join(SOURCES, 'pom.xml');
  const sources = readdirSync(SOURCES).flatMap((name) => (name.endsWith('.java') ? [join(SOURCES, name)] : []));
  const digestOf = (files: string[]) =>
    createHash('sha256')
      .update(files.map((file) => readFileSync(file, 'utf8')).join())
      .digest('hex')
      .slice(0, 12);

  const jars = await cachedFolder(`bench-jars-${digestOf([pom])}`, async (folder) => {
    const output = [`-DoutputDirectory=${folder}`, `-DmarkersDirectory=${folder}`];
    await run('mvn', ['--batch-mode', '--quiet', '--file', pom, ...output, COPY_DEPENDENCIES]);
  });
  const libraries = join(jars, '*');
  const classes = await cachedFolder(`bench-classes-${digestOf([pom, ...sources])}`, async (folder) => {
    await run('javac', ['--release', '25', '-proc:none', '-classpath', libraries, '-d', folder, ...sources]);
  });

  const declared = readFileSync(pom, 'utf8').matchAll(/<dependency>.*?<artifactId>(.+?)<.*?<version>(.+?)</gs);
  const [runtime] = (await run('java', ['--version'])).split('\n');
  return {
    classpath: [classes, libraries].join(delimiter),
    versions: [runtime, ...Array.from(declared, ([, name, version]) => `${name} ${version}`)],
  };
}
