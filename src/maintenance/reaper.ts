import type { DeclaredTask } from '../model/declaration.ts';
import { CANCELLED, isSuspect, type Outcome } from '../model/outcome.ts';
import { batches } from '../runtime/batches.ts';
import { lockStale, runningOn, writeCrashes, type Stale } from '../store/claims/reap.ts';
import type { Context } from '../store/context.ts';
import { idsOf, type RowId } from '../store/database/ids.ts';
import type { Transaction } from '../store/database/session.ts';
import { declarationsOf, endServer, readServers, type ServerRow } from '../store/servers/roster.ts';
import { readTaskSettings } from '../store/tasks.ts';
import type { Tally } from '../worker/tally.ts';

export type Judge = (server: ServerRow, all: ServerRow[]) => 'alive' | 'dead' | 'frozen';

function crashOutcome(job: Stale, once: boolean, what: string): Outcome {
  if (job.cancelRequested) return CANCELLED;
  const final = once
    ? `, and onCrash is 'fail'`
    : isSuspect(job)
      ? `, for the third time and with no other job running there`
      : '';
  const error = { name: 'ServerCrash', code: 'CLAIM_LOST', message: `Its server ${what} while it ran${final}` };
  return { kind: 'crashed', status: final ? 'failed' : 'pending', error };
}

/** The options that the server itself had. If its row is gone, those of whoever declared the task last. */
async function readTasks(tx: Transaction, serverId: RowId, names: string[]): Promise<Map<string, DeclaredTask>> {
  const [[own], stored] = await Promise.all([
    declarationsOf(tx, [serverId]),
    readTaskSettings(tx, [...new Set(names)]),
  ]);
  const latest = [...stored].map(([name, { onCrash }]): [string, DeclaredTask] => [
    name,
    onCrash === 'fail' ? { once: true } : {},
  ]);
  return new Map([...latest, ...(own?.declared.tasks ?? [])]);
}

async function reapBatch(tx: Transaction, serverId: RowId, batch: { id: RowId; task: string }[], judge: Judge) {
  const names = batch.map((job) => job.task);
  // The verdict comes after the locks, so that it cannot be older than the claims that it ends.
  const [jobs, servers, tasks] = await Promise.all([
    lockStale(tx, serverId, idsOf(batch)),
    readServers(tx, serverId),
    readTasks(tx, serverId, names),
  ]);
  const server = servers.find((row) => row.id === serverId);
  const verdict = server && !server.ended ? judge(server, servers) : 'dead';
  if (verdict === 'alive') return [];
  const what = verdict === 'dead' ? 'died' : 'froze or was cut off';
  const crashed = jobs
    .filter((job) => verdict === 'dead' || server!.silentFor >= (tasks.get(job.task)?.timeout ?? 0))
    .map((job) => ({ ...job, outcome: crashOutcome(job, tasks.get(job.task)?.once === true, what) }));
  writeCrashes(tx, server?.name ?? null, crashed);
  return crashed;
}

/** Frees the running jobs of a server that seems to be gone, and marks it as lost once none is left. */
export async function reap(context: Context, tally: Tally, serverId: RowId, judge: Judge): Promise<void> {
  const db = context.store.engine;
  const [running, servers, [own]] = await db.transaction((tx) =>
    Promise.all([runningOn(tx, serverId), readServers(tx, serverId), declarationsOf(tx, [serverId])]),
  );
  const server = servers.find((row) => row.id === serverId);
  if (server && !server.ended && judge(server, servers) === 'alive') return;

  let left = running.length;
  for (const batch of batches(running, 1000)) {
    const reaped = await db.transaction((tx) => reapBatch(tx, serverId, batch, judge));
    left -= reaped.length;
    announce(context, tally, server?.name ?? null, reaped);
  }
  if (server && left === 0 && (await endServer(db, serverId, own?.declared, server.heartbeatAt))) {
    context.log.warn({ server: server.name, jobs: running.length }, 'A server died or froze, and its jobs were freed');
  }
}

function announce(
  { events, signals, log }: Context,
  tally: Tally,
  server: string | null,
  jobs: (Stale & { outcome: Outcome })[],
) {
  for (const { id, task, attempt, schedule, period, outcome } of jobs) {
    const event = { id: String(id), task, attempt, schedule, period, server, status: outcome.status as 'pending' };
    tally.count('reaped', null);
    if (outcome.status === 'failed') {
      tally.count('failed', schedule);
      log.error({ ...event, err: outcome.error }, 'A job failed');
    }
    events.emit('reaped', event);
  }
  if (jobs.length) signals.changed();
}
