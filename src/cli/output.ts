import type { Command } from 'commander';
import { inertLines } from './inert.ts';

export const wantsJson = (command: Command) => command.optsWithGlobals<{ json?: boolean }>().json === true;

/** Prints `value` under `--json`, and otherwise what `render` makes of it, with a blank line between its parts. */
export function print<Value>(command: Command, value: Value, render: (value: Value) => string | string[]): void {
  const text = wantsJson(command)
    ? JSON.stringify(value, null, 2)
    : [render(value)].flat().filter(Boolean).join('\n\n');
  process.stdout.write(`${inertLines(text)}\n`);
}
