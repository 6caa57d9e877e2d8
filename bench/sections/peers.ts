import type { Bench, Section } from '../harness/bench.ts';
import { drain, openQueue } from '../harness/drain.ts';
import { latencyBetween, latencyWithin } from '../harness/latency.ts';
import { figure, table, verdict } from '../harness/report.ts';
import type { StoreKind } from '../harness/servers.ts';
import type { Mode } from '../systems/queue.ts';

/** `drain` sizes keep each system busy for a second or two. A mode that is missing is one that the system lacks. */
export const SYSTEMS = {
  tickrow: { title: 'Tickrow', store: 'mysql', drain: { delete: 100_000, keep: 100_000, default: 30_000 } },
  graphile: { title: 'Graphile Worker', store: 'postgres', drain: { delete: 100_000, default: 4000 } },
  'pg-boss': { title: 'pg-boss', store: 'postgres', drain: { delete: 100_000, keep: 80_000, default: 12_000 } },
  bullmq: { title: 'BullMQ', store: 'redis', drain: { delete: 20_000, keep: 20_000, default: 15_000 } },
  sidequest: { title: 'Sidequest', store: 'mysql', drain: { keep: 800, default: 600 } },
  oxen: { title: 'oxen-queue', store: 'mysql', drain: { keep: 1000, default: 1000 } },
} satisfies Record<string, { title: string; store: StoreKind; drain: Partial<Record<Mode, number>> }>;

type System = keyof typeof SYSTEMS;
type Figures = { rate?: number; latency?: number; idleStatements?: number };

interface Target {
  factor: number;
  /** The best peer, unless one is named. */
  over?: System;
}

/** One line of the report. */
interface Line {
  title: string;
  figure: keyof Figures;
  must: Target;
  goal?: Target;
}

interface Case {
  lines: Line[];
  applies?(system: System): boolean;
  measure(bench: Bench, system: System, url: string): Promise<Figures>;
}

const rateLine = (title: string, must: number, goal: number): Line[] => [
  { title: `${title}, jobs/s`, figure: 'rate', must: { factor: must }, goal: { factor: goal } },
];

function drainCase(mode: Mode, lines: Line[]): Case {
  const sizeFor = (system: System) => (SYSTEMS[system].drain as Partial<Record<Mode, number>>)[mode];
  return {
    lines,
    applies: (system) => sizeFor(system) !== undefined,
    async measure(bench, system, url) {
      const count = bench.size(sizeFor(system)!);
      const concurrency = mode === 'default' ? 25 : bench.options.concurrency;
      await using queue = await openQueue({ url, mode, concurrency }, system);
      await queue.call.load(count);
      return await drain(bench, [queue], count, url);
    },
  };
}

function enqueueCase(callers: number, batch: number | undefined, lines: Line[]): Case {
  return {
    lines,
    applies: (system) => !batch || system !== 'sidequest',
    async measure(bench, system, url) {
      await using queue = await openQueue({ url, mode: 'produce' }, system);
      const rate = await bench.profiled(queue, 'enqueue', () => queue.call.enqueueFor(bench.size(750), callers, batch));
      await queue.call.checkAllWaiting();
      return { rate };
    },
  };
}

const HALF_OF_SIDEQUEST: Target = { factor: 2, over: 'sidequest' };
const CASES: Record<string, Case> = {
  delete: drainCase('delete', rateLine('drain at best settings, finished jobs deleted', 1.25, 2)),
  keep: drainCase('keep', rateLine('drain at best settings, history kept', 1.5, 2)),
  default: drainCase('default', rateLine('drain at concurrency 25', 2, 3)),
  enqueue: enqueueCase(100, undefined, rateLine('`enqueue`, 100 callers at once', 2, 3)),
  many: enqueueCase(2, 1000, rateLine('`enqueueMany`, 1,000 a call', 1.5, 2)),
  local: {
    lines: [
      {
        title: 'enqueue to start, same process, ms',
        figure: 'latency',
        must: { factor: 2, over: 'graphile' },
        goal: { factor: 1, over: 'bullmq' },
      },
    ],
    measure: (bench, system, url) => latencyWithin(bench, url, system),
  },
  remote: {
    lines: [
      { title: 'enqueue to start, another process, idle, ms', figure: 'latency', must: HALF_OF_SIDEQUEST },
      { title: 'MySQL statements/s while idle', figure: 'idleStatements', must: HALF_OF_SIDEQUEST },
    ],
    measure: (bench, system, url) => latencyBetween(bench, url, system),
  },
};

/** How many times better Tickrow is than the target's peer, and whether that is enough. */
function judge(line: Line, target: Target | undefined, results: Map<System, Figures>): string[] {
  if (!target) return ['', ''];
  const merit = (system: System) => (results.get(system)?.[line.figure] ?? NaN) ** (line.figure === 'rate' ? 1 : -1);
  const peers = [...results.keys()].filter((system) => system !== 'tickrow');
  const peer = target.over ?? peers.sort((a, b) => merit(b) - merit(a))[0];
  const ratio = peer && merit('tickrow') / merit(peer);
  return [
    peer && ratio ? `${figure(ratio, '×')} ${SYSTEMS[peer].title}` : '–',
    `${target.factor}×: ${verdict(ratio, (value) => value >= target.factor)}`,
  ];
}

export const peers: Section = {
  title: 'Beside its peers',
  cases: Object.keys(CASES),
  async run(bench) {
    const systems = bench.options.systems as System[];
    const figures: string[][] = [];
    const ratios: string[][] = [];
    for (const [name, { lines, applies = () => true, measure }] of Object.entries(CASES)) {
      if (!bench.wants(name)) continue;
      const results = await bench.rounds(name, systems.filter(applies), async (system) => {
        await using store = await bench.store(SYSTEMS[system].store);
        return await measure(bench, system, store.url);
      });
      for (const line of lines) {
        const cell = (system: System) =>
          applies(system) && !results.has(system) ? '**failed**' : figure(results.get(system)?.[line.figure]);
        const [ratio, must] = judge(line, line.must, results);
        const [goalRatio, goal] = judge(line, line.goal, results);
        figures.push([line.title, ...systems.map(cell)]);
        ratios.push([line.title, [...new Set([ratio, goalRatio])].filter(Boolean).join(', '), must!, goal!]);
      }
    }
    return [
      table(['work', ...systems.map((system) => SYSTEMS[system].title)], figures),
      systems.length > 1 ? table(['work', 'Tickrow is better by', 'must reach', 'goal'], ratios) : '',
    ];
  },
};
