import { arch, availableParallelism, cpus, release, totalmem, type } from 'node:os';
import { run } from '../../scripts/services/program.ts';
import manifest from '../../package.json' with { type: 'json' };
import type { Options } from './bench.ts';
import { versionOf } from './prepare.ts';
import { table } from './report.ts';

const PACKAGES: Record<string, string> = { graphile: 'graphile-worker', oxen: 'oxen-queue' };

/** What the figures were measured on, and with which options. */
export async function describeMachine(options: Options, servers: Set<string>): Promise<string> {
  // Node does not know the names of Arm processors.
  const listing = await run('lscpu', []).catch(() => '');
  const processor = /^Model name:\s*(.+)/m.exec(listing)?.[1] ?? cpus()[0]?.model;
  const memory = Math.round(totalmem() / 2 ** 30);
  const peers = options.systems.map((name) => PACKAGES[name] ?? name).filter(versionOf);
  peers.push('@dbos-inc/dbos-sdk', 'openworkflow');
  return table(
    ['what', 'which'],
    [
      ['machine', `${availableParallelism()} × ${processor} (${arch()}), ${memory} GiB, ${type()} ${release()}`],
      ['servers', [...servers].join(', ')],
      ['Node', process.versions.node],
      ['libraries', [`tickrow ${manifest.version}`, ...peers.map((name) => `${name} ${versionOf(name)}`)].join(', ')],
      ['command', `\`${['npm run bench', ...process.argv.slice(2)].join(' ').replace(/bench (?=\S)/, 'bench -- ')}\``],
    ].map(([what, which]) => [what!, which!.replace(/mysql:\/\/[^\s`]+/, 'URL')]),
  );
}
