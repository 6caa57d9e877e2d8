// `npm run bench`. The report goes to standard output as Markdown, and each single measurement to standard error.
import { resolve } from 'node:path';
import { Argument, InvalidArgumentError, program } from 'commander';
import { createBench, type Options, type Section } from './harness/bench.ts';
import { now } from './harness/clock.ts';
import { describeMachine } from './harness/machine.ts';
import { buildPackage, installPeers } from './harness/prepare.ts';
import { print } from './harness/report.ts';
import { lazyServers } from './harness/servers.ts';
import { admin } from './sections/admin.ts';
import { crash } from './sections/crash.ts';
import { fairness } from './sections/fairness.ts';
import { features } from './sections/features.ts';
import { growth } from './sections/growth.ts';
import { interfaces } from './sections/interfaces.ts';
import { java, JAVA_SYSTEMS } from './sections/java.ts';
import { locks } from './sections/locks.ts';
import { memory } from './sections/memory.ts';
import { network } from './sections/network.ts';
import { peers, SYSTEMS } from './sections/peers.ts';
import { plans } from './sections/plans.ts';
import { processes } from './sections/processes.ts';
import { pruning } from './sections/pruning.ts';
import { schedules } from './sections/schedules.ts';
import { steps } from './sections/steps.ts';

const USUAL: Record<string, Section> = {
  peers,
  steps,
  growth,
  schedules,
  crash,
  processes,
  network,
  features,
  fairness,
  pruning,
  memory,
  locks,
};
/** These run only when named, or with `all`. */
const ON_REQUEST: Record<string, Section> = { java, plans, admin, interfaces };
const SECTIONS = { ...USUAL, ...ON_REQUEST };
const SYSTEM_NAMES = Object.keys({ ...SYSTEMS, ...JAVA_SYSTEMS });

const list = (text: string) => text.split(',').map((name) => name.trim().toLowerCase());

function positive(text: string): number {
  if (!(Number(text) > 0 && Number.isFinite(Number(text)))) throw new InvalidArgumentError('Give a number above 0.');
  return Number(text);
}
const whole = (text: string) => Math.ceil(positive(text));

function checkNames(kind: string, given: string[], known: string[]) {
  const unknown = given.find((name) => !known.includes(name));
  if (unknown !== undefined) program.error(`There is no ${kind} "${unknown}". Choose from ${known.join(', ')}.`);
}

const casesHelp = Object.entries(SECTIONS).map(([name, { cases }]) => `  ${name.padEnd(12)}${cases.join(', ')}`);
program
  .name('npm run bench --')
  .addArgument(
    new Argument('[sections...]', `by default ${Object.keys(USUAL).join(', ')}`).choices([
      ...Object.keys(SECTIONS),
      'all',
    ]),
  )
  .option('-c, --cases <names>', 'only these cases, with commas between', list)
  .option('-s, --systems <names>', 'the systems of the peers and java sections', list, SYSTEM_NAMES)
  .option('-r, --rounds <count>', 'how many measurements each median is taken from', whole, 3)
  .option('--scale <factor>', 'multiplies the sizes of workloads and of the rows beside them', positive, 1)
  .option('--concurrency <slots>', 'Tickrow\'s "best settings"', whole, 4000)
  .option('--profile', 'write CPU profiles to bench/.cache/, and list the hottest functions')
  .option('--database <url>', 'use this running MySQL, in scratch schemas, in place of a private one')
  .option('--package <folder>', 'measure this built checkout, in place of building a copy of this one')
  .addHelpText('after', `\nCases:\n${casesHelp.join('\n')}`)
  .parse();

const options = program.opts<Options & { database?: string; package?: string }>();
const named = program.args.length > 0 ? program.args : Object.keys(USUAL);
const chosen = Object.entries(SECTIONS).filter(([name]) => named.includes(name) || named.includes('all'));
checkNames('system', options.systems, SYSTEM_NAMES);
checkNames(
  'case',
  options.cases ?? [],
  chosen.flatMap(([, section]) => section.cases),
);

installPeers();
process.env.TICKROW_BENCH_PACKAGE = resolve(options.package ?? (await buildPackage()));

await using servers = lazyServers(options.database);
const bench = createBench(options, servers);
for (const [name, section] of chosen.filter(([, { cases }]) => cases.some(bench.wants))) {
  const began = now();
  try {
    await print(`### ${section.title}`, ...(await section.run(bench)));
  } catch (error) {
    bench.failures.push(name);
    console.error(`${name} FAILED:`, error);
  }
  console.error(`== ${name} took ${Math.round((now() - began) / 1000)} s\n`);
}
await print('### Machine and versions', await describeMachine(options, servers.versions));

if (bench.failures.length > 0) {
  await print(`**Failed:** ${bench.failures.join(', ')}.`);
  process.exitCode = 1;
}
