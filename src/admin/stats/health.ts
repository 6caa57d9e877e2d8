import { SECOND } from '../../model/duration.ts';
import { TickrowError } from '../../model/errors.ts';
import { ping } from '../../store/admin/servers.ts';
import type { Context } from '../../store/context.ts';
import { SILENT_AFTER } from '../cluster/servers.ts';
import { reuse } from '../reuse.ts';
import type { Health } from './api.ts';

const PATIENCE = 1.5 * SECOND;

type DatabaseHealth = Health['database'];

export function createHealth(context: Context): () => Promise<Health> {
  // Shared while it is under way, so that checks do not pile up behind a stalled connection.
  const probe = reuse(
    async (): Promise<DatabaseHealth> => {
      const began = performance.now();
      try {
        await ping(context.store.client);
        return { ok: true, latency: Math.round((performance.now() - began) * 10) / 10 };
      } catch (error) {
        if (error instanceof TickrowError) return { ok: false, code: error.code, message: error.message };
        // As from the host's own function for the connection's settings. Its text could hold anything.
        return { ok: false, code: 'DATABASE_UNAVAILABLE', message: 'No connection to the database could be made' };
      }
    },
    () => 0,
  );

  return async () => {
    let timer: NodeJS.Timeout | undefined;
    const silence = new Promise<DatabaseHealth>((resolve) => {
      const message = `The database did not answer within ${PATIENCE / SECOND} s`;
      timer = setTimeout(resolve, PATIENCE, { ok: false, code: 'TIMEOUT', message });
    });
    const database = await Promise.race([probe(), silence]);
    clearTimeout(timer);

    const { started, heartbeatAge } = context.health();
    const isSilent = heartbeatAge !== null && heartbeatAge > SILENT_AFTER;
    const silent = isSilent ? `This server’s last heartbeat was ${Math.round(heartbeatAge / SECOND)} s ago` : null;
    const problem = database.ok ? silent : database.message;
    return { ok: problem === null, problem, database, started, heartbeatAge };
  };
}
