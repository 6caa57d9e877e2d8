import type { ScheduleDefinition } from '../model/schedule.ts';
import { batches } from '../runtime/batches.ts';
import { groupBy } from '../runtime/groups.ts';
import type { Context } from '../store/context.ts';
import { compareIds, type RowId } from '../store/database/ids.ts';
import type { Transaction } from '../store/database/session.ts';
import { lockIfFree, lockOrCreate, readDigests } from '../store/schedules/rows.ts';
import { liveDeclarations } from '../store/servers/roster.ts';
import { announceFirings } from './fire.ts';
import { redefine } from './redefine.ts';

const SCHEDULES_PER_TRANSACTION = 100;

/**
 * Returns a test of whether this server may store its definition. In a rolling deploy the stored one stands while any
 * live server declares it. Then the newest server's does.
 */
async function readRights(tx: Transaction, serverId: RowId) {
  const declared = (await liveDeclarations(tx)).flatMap(({ id, declared }) =>
    declared.schedules.map(([name, digest]) => ({ id, name, digest })),
  );
  const byName = groupBy(declared, ({ name }) => name);
  return ({ name, digest }: ScheduleDefinition, stored: string | undefined) =>
    !stored ||
    stored === digest ||
    !byName.get(name)?.some((other) => other.digest === stored || compareIds(other.id, serverId) > 0);
}

/** Locks in the order of the definitions. Returns what each one that was stored has fired. */
async function store(tx: Transaction, serverId: RowId, definitions: ScheduleDefinition[]) {
  const [rows, mayStore] = await Promise.all([
    Promise.all(definitions.map(({ name }) => lockOrCreate(tx, name))),
    readRights(tx, serverId),
  ]);
  return Promise.all(
    definitions.flatMap((definition, index) =>
      mayStore(definition, rows[index]!.digest) ? redefine(tx, rows[index]!, definition, 'code') : [],
    ),
  );
}

/**
 * Stores the schedules in this server's code. Returns false if some may not be its own version yet, to be tried again.
 *
 * Whoever changes a schedule locks it and then looks at what live servers declare, so a change that looked before this
 * server had declared it can still commit. `confirmed` gathers the names that this server has locked since.
 */
export async function declareSchedules(
  context: Context,
  serverId: RowId,
  definitions: ScheduleDefinition[],
  confirmed: Set<string>,
): Promise<boolean> {
  if (definitions.length === 0) return true;
  const db = context.store.engine;
  const names = definitions.map(({ name }) => name);
  const unconfirmed = names.filter((name) => !confirmed.has(name));
  const [free, rows, mayStore] = await db.transaction((tx) =>
    Promise.all([lockIfFree(tx, unconfirmed), readDigests(tx, names), readRights(tx, serverId), tx.commit()]),
  );
  for (const name of free) confirmed.add(name);
  const stored = new Map(rows.map((row) => [row.name, row]));
  const different = definitions
    .filter(({ name, digest }) => stored.get(name)?.digest !== digest || stored.get(name)?.source !== 'code')
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const allowed = different.filter((definition) => mayStore(definition, stored.get(definition.name)?.digest));

  let left = different.length;
  for (const batch of batches(allowed, SCHEDULES_PER_TRANSACTION)) {
    const firings = await db.transaction((tx) => store(tx, serverId, batch));
    for (const { name } of batch) confirmed.add(name);
    announceFirings(context, firings.flat());
    left -= firings.length;
  }
  context.signals.scheduled();
  return left === 0 && names.every((name) => confirmed.has(name));
}
