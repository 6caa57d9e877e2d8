import type { ScheduleDefinition } from '../model/schedule.ts';
import type { Context } from '../store/context.ts';
import { compareIds, type RowId } from '../store/database/ids.ts';
import { lockOrCreate, readDigests } from '../store/schedules/rows.ts';
import { liveDeclarations } from '../store/servers.ts';
import { announceFirings } from './fire.ts';
import { redefine } from './redefine.ts';

type Declarers = Awaited<ReturnType<typeof liveDeclarations>>;

/** In a rolling deploy the stored definition stands while any live server declares it. Then the newest server's does. */
function mayReplace(name: string, stored: string | undefined, serverId: RowId, live: Declarers): boolean {
  return !live.some(({ id, declared }) =>
    declared.schedules.some(
      ([other, digest]) => other === name && (digest === stored || (stored && compareIds(id, serverId) > 0)),
    ),
  );
}

/** Stores the schedules in this server's code. Gives false if some are not its own version yet, to be tried again. */
export async function declareSchedules(
  context: Context,
  serverId: RowId,
  definitions: ScheduleDefinition[],
): Promise<boolean> {
  if (definitions.length === 0) return true;
  const db = context.store.engine;
  const [rows, live] = await db.transaction((tx) =>
    Promise.all([
      readDigests(
        tx,
        definitions.map(({ name }) => name),
      ),
      liveDeclarations(tx),
    ]),
  );
  const stored = new Map(rows.map((row) => [row.name, row]));
  let settled = true;

  for (const definition of definitions) {
    const { name, digest } = definition;
    const seen = stored.get(name);
    if (seen?.digest === digest && seen.source === 'code') continue;
    const stands = (current: string | undefined, servers: Declarers) =>
      current !== digest && !mayReplace(name, current, serverId, servers);
    const firings = stands(seen?.digest, live)
      ? undefined
      : await db.transaction(async (tx) => {
          const [row, servers] = await Promise.all([lockOrCreate(tx, name), liveDeclarations(tx)]);
          return stands(row.digest, servers) ? undefined : redefine(tx, row, definition, 'code');
        });
    if (firings) announceFirings(context, firings);
    else settled = false;
  }
  context.signals.scheduled();
  return settled;
}
