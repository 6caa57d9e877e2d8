// Compiles src/dashboard into a module of strings. Files on disk would not survive the bundling of a host's app.
import { readFile, rename, writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { build } from 'esbuild';

const TARGET = 'src/http/dashboard.generated.ts';

const { outputFiles } = await build({
  entryPoints: [
    { in: 'src/dashboard/main.tsx', out: 'app' },
    { in: 'src/dashboard/styles/index.css', out: 'app' },
    'src/dashboard/index.html',
    'src/dashboard/icon.svg',
  ],
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: 'assets',
  bundle: true,
  minify: true,
  target: ['chrome123', 'firefox124', 'safari17.5'],
  write: false,
});

const assets = Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text]));
const source = `// Written by scripts/build-dashboard.ts.
export const ASSETS: Record<string, string> = ${JSON.stringify(assets, null, 2)};
`;

// By a rename, because another process may be importing it.
if (source !== (await readFile(TARGET, 'utf8').catch(() => ''))) {
  const draft = TARGET.replace('.generated', `.${process.pid}.generated`);
  await writeFile(draft, source);
  await rename(draft, TARGET);
}
