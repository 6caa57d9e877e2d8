// Type-checks every `ts` sample of the manual, and follows every link within the repository.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { glob } from 'tinyglobby';
import { entryPoints } from './entry-points.ts';
import { FENCED, samplesOf } from './samples.ts';

// Below the checkout, so that its packages resolve. The process id keeps two runs apart.
const FOLDER = `.cache/samples-${process.pid}`;

/** A sample with no name is a module of its own. Named ones are compiled as frameworks compile an app. */
const PROJECTS = {
  modules: {},
  apps: { module: 'preserve', moduleResolution: 'bundler', experimentalDecorators: true },
};

/** In scope in every sample. */
const GLOBALS = `declare const scheduler: import('tickrow').Scheduler;
declare const db: import('knex').Knex;`;

const files = await glob(['*.md', 'docs/*.md', 'examples/*/*.md']);
const pages = new Map(await Promise.all(files.map(async (file) => [file, await readFile(file, 'utf8')] as const)));

function anchorsOf(text: string): string[] {
  const headings = text.replace(FENCED, '').match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

function brokenLinks(file: string, text: string): string[] {
  const targets = text.replace(FENCED, '').match(/(?<=\]\()(?!https?:)[^)\s]+(?=\))/g) ?? [];
  return targets.filter((target) => {
    const [path, anchor] = target.split('#');
    const linked = path ? join(dirname(file), path) : file;
    return !existsSync(linked) || (anchor !== undefined && !anchorsOf(pages.get(linked) ?? '').includes(anchor));
  });
}

const visibleDeclarations = (file: string, text: string) =>
  samplesOf(text)
    .filter(({ code }) => /^declare /m.test(code))
    .map(({ line }) => `${file}:${line}: move the declare lines into an HTML comment above the sample`);

async function writeSamples(): Promise<void> {
  for (const [file, text] of pages) {
    const page = file.replaceAll('/', '-');
    for (const { code, line, path, hidden } of samplesOf(text)) {
      const target = path ? `${FOLDER}/apps/${page}/${path}` : `${FOLDER}/modules/${page}-${line}.mts`;
      await mkdir(dirname(target), { recursive: true });
      // Blank lines ahead of it, so that an error's line number is the page's.
      await writeFile(target, `${'\n'.repeat(line)}${code}\n${hidden}`);
    }
  }
}

async function typeCheck(project: string, options: object): Promise<boolean> {
  const compilerOptions = {
    rootDir: resolve(),
    declaration: false,
    types: ['node', 'mocha'],
    paths: Object.fromEntries(entryPoints.map(({ name, source }) => [name, [resolve(source)]])),
    ...options,
  };
  const config = { extends: resolve('tsconfig.json'), compilerOptions, include: ['.'] };
  await writeFile(`${FOLDER}/${project}/tsconfig.json`, JSON.stringify(config));
  await writeFile(`${FOLDER}/${project}/globals.d.ts`, GLOBALS);
  const args = ['node_modules/@typescript/native/bin/tsc', '-p', `${FOLDER}/${project}`];
  return spawnSync(process.execPath, args, { stdio: 'inherit' }).status === 0;
}

const faults = [...pages].flatMap(([file, text]) => [
  ...brokenLinks(file, text).map((target) => `${file}: broken link to ${target}`),
  ...visibleDeclarations(file, text),
]);
for (const line of faults) console.error(line);
await writeSamples();
const passed = [faults.length === 0];
for (const [project, options] of Object.entries(PROJECTS)) passed.push(await typeCheck(project, options));
await rm(FOLDER, { recursive: true });
process.exitCode = passed.every(Boolean) ? 0 : 1;
