import { InvalidArgumentError, type Command } from 'commander';
import type { GroupSummary } from '../admin/index.ts';
import { TickrowError } from '../model/errors.ts';
import type { GroupOverride } from '../model/group.ts';
import { integer, withUnit } from './arguments.ts';
import { withScheduler } from './open.ts';
import { print } from './output.ts';
import { addPageOptions, printPage } from './pages.ts';
import { seconds, table, textOf } from './table.ts';

const NO_GROUP = '(no group)';

const groupTable = (groups: GroupSummary[]) =>
  table(groups, {
    GROUP: ({ name }) => name ?? NO_GROUP,
    STATE: ({ paused, heldUntil }) => (paused ? 'paused' : heldUntil ? `held until ${textOf(heldUntil)}` : 'active'),
    BACKLOG: ({ backlog }) => backlog,
    LAG: ({ lag }) => lag !== null && seconds(lag),
    RUNNING: ({ running }) => running,
    WEIGHT: ({ weight }) => weight,
    CONCURRENCY: ({ concurrency }) => concurrency,
    'RATE LIMIT': ({ rateLimit }) => rateLimit && `${textOf(rateLimit.max)} per ${seconds(rateLimit.per)}`,
  });

function rate(text: string): GroupOverride['rateLimit'] {
  const [, max, per] = /^\s*(\d+)\s*\/\s*(\S.*)$/.exec(text) ?? [];
  if (!per) throw new InvalidArgumentError('Expected starts per duration, as in 100/1s.');
  return { max: Number(max), per: /^[a-z]/i.test(per) ? `1${per}` : withUnit(per) };
}

const CHANGES = {
  set: ['give a group its own limits or weight', 'changed'],
  reset: ['drop a group’s own limits and weight', 'reset'],
  pause: ['start none of a group’s jobs', 'paused'],
  resume: ['end a group’s pause, and any hold on it', 'resumed'],
} as const;

function addChange(parent: Command, verb: keyof typeof CHANGES): Command {
  const [description, done] = CHANGES[verb];
  const command = parent
    .command(`${verb} <task> [group]`)
    .description(description)
    .option('--ungrouped', 'the jobs that have no group, in place of a name');
  type Flags = GroupOverride & { ungrouped?: true };
  return command.action(
    withScheduler(async ({ groups }, task: string, name: string | undefined, { ungrouped, ...override }: Flags) => {
      if ((name === undefined) !== Boolean(ungrouped)) {
        throw new TickrowError('INVALID_ARGUMENT', 'Give either a group’s name, or --ungrouped');
      }
      const group = name ?? null;
      await (verb === 'set' ? groups.set(task, group, override) : groups[verb](task, group));
      print(command, { task, group, [done]: true }, () => `${task} ${group ?? NO_GROUP}: ${done}`);
    }),
  );
}

export function defineGroups(parent: Command): void {
  const list = addPageOptions(parent.command('list <task>', { isDefault: true }).description('list a task’s groups'))
    .option('--search <text>', 'whose name contains this text')
    .option('--sort <order>', 'backlog or lag (default: backlog)');
  list.action(
    withScheduler(({ groups }, task: string) =>
      printPage(list, (query) => groups.list(task, query), groupTable, 'No groups'),
    ),
  );
  addChange(parent, 'set')
    .option('--concurrency <count>', 'how many of its jobs may run at once', integer)
    .option('--rate-limit <starts/duration>', 'such as 100/1s', rate)
    .option('--weight <number>', 'its share of the turns, from 1 to 1000', integer);
  for (const verb of ['reset', 'pause', 'resume'] as const) addChange(parent, verb);
}
