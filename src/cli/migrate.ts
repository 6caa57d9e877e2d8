import type { Command } from 'commander';
import { validate } from '../model/validate.ts';
import { tablePrefix } from '../server/options.ts';
import { migrationStatements } from '../store/migrate.ts';
import { open } from './open.ts';
import { print } from './output.ts';

async function printSql(command: Command): Promise<void> {
  const given = command.optsWithGlobals<{ tablePrefix?: string }>().tablePrefix;
  const made = await migrationStatements(validate(tablePrefix, given, '--table-prefix'));
  const statements = made.map(({ text }) => text.trim());
  print(command, { statements }, () => statements.map((statement) => `${statement};`));
}

async function apply(command: Command): Promise<void> {
  const scheduler = open(command);
  const applied = await scheduler.migrate().finally(() => scheduler.stop());
  print(command, { applied }, () => (applied.length ? `Applied ${applied.join(', ')}` : 'The tables are up to date'));
}

export function defineMigrate(command: Command): void {
  command
    .option('--sql', 'print the statements, for someone else to run. It needs no database')
    .action(({ sql }: { sql?: boolean }) => (sql ? printSql(command) : apply(command)));
}
