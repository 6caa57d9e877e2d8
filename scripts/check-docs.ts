// Type-checks every `ts` sample of the manual as a module of its own, and follows every link within the repository.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { glob } from 'tinyglobby';
import manifest from '../package.json' with { type: 'json' };

const FOLDER = '.cache/samples';
const FENCED = /^```(\w*)\n([^]*?)^```$/gm;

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

async function writeSamples(): Promise<void> {
  await rm(FOLDER, { recursive: true, force: true });
  await mkdir(FOLDER, { recursive: true });
  for (const [file, text] of pages) {
    for (const { 1: language, 2: code, index } of text.matchAll(FENCED)) {
      const line = text.slice(0, index).split('\n').length;
      // Blank lines ahead of it, so that an error's line number is the page's.
      if (language === 'ts')
        await writeFile(`${FOLDER}/${file.replaceAll('/', '-')}-${line}.mts`, `${'\n'.repeat(line)}${code}`);
    }
  }
  const entries = Object.entries(manifest.exports).flatMap(([path, target]) =>
    typeof target === 'string'
      ? []
      : [[join(manifest.name, path), [resolve(target.default.replace('dist/', '').replace(/js$/, 'ts'))]]],
  );
  const compilerOptions = {
    rootDir: resolve(),
    declaration: false,
    types: ['node', 'mocha'],
    paths: Object.fromEntries(entries),
  };
  const config = { extends: resolve('tsconfig.json'), compilerOptions, include: ['*.mts', resolve('src/**/*.d.ts')] };
  await writeFile(`${FOLDER}/tsconfig.json`, JSON.stringify(config));
}

const broken = [...pages].flatMap(([file, text]) =>
  brokenLinks(file, text).map((target) => `${file}: broken link to ${target}`),
);
for (const line of broken) console.error(line);
await writeSamples();
const { status } = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', FOLDER], { stdio: 'inherit' });
process.exitCode = status === 0 && broken.length === 0 ? 0 : 1;
