import { figure, table } from './report.ts';

/** One line of a comparison. More is better for the figure `rate`, and less for any other. */
export interface Line {
  title: string;
  figure: string;
}

type Results = Map<string, Partial<Record<string, number>>>;

/** The heading of a comparison's last column. */
export const ADVANTAGE = 'ratio to best peer';

/** A table with a column for each system, and a last one that compares Tickrow with the best of the others. */
export function comparison(systems: string[], titles: Record<string, { title: string }>) {
  function advantage(line: Line, results: Results): string {
    const merit = (system: string) => (results.get(system)?.[line.figure] ?? NaN) ** (line.figure === 'rate' ? 1 : -1);
    const peers = [...results.keys()].filter((system) => system !== 'tickrow' && merit(system) > 0);
    const [best] = peers.sort((a, b) => merit(b) - merit(a));
    return best && merit('tickrow') ? `${figure(merit('tickrow') / merit(best), '×')} ${titles[best]!.title}` : '–';
  }

  return {
    /** A system of `measured` that has no result has failed. */
    row(line: Line, results: Results, measured = systems) {
      const cell = (system: string) =>
        measured.includes(system) && !results.has(system) ? '**failed**' : figure(results.get(system)?.[line.figure]);
      return [line.title, ...systems.map(cell), advantage(line, results)];
    },
    table: (rows: string[][]) => table(['work', ...systems.map((system) => titles[system]!.title), ADVANTAGE], rows),
  };
}
