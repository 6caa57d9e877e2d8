import type { Command } from 'commander';
import type { Scheduler } from '../scheduler.ts';
import { withScheduler } from './open.ts';
import { print } from './output.ts';

type Change = (scheduler: Scheduler, name: string) => Promise<void>;

/** Adds a subcommand that changes one named thing, and has nothing to report but that it is `done`. */
export function addSwitch(parent: Command, verb: string, description: string, done: string, change: Change): void {
  const command = parent.command(`${verb} <name>`).description(description);
  command.action(
    withScheduler(async (scheduler, name: string) => {
      await change(scheduler, name);
      print(command, { name, [done]: true }, () => `${name}: ${done}`);
    }),
  );
}
