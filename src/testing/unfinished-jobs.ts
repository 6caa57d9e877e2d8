import { decodeJson } from '../model/json.ts';
import { resolveTask, type Task } from '../model/task.ts';
import type { Scheduler } from '../scheduler.ts';
import { readUnfinished, type UnfinishedRow } from '../store/jobs/unfinished.ts';
import { insideOf } from './internals.ts';

export interface UnfinishedJob<Payload = unknown> extends Omit<UnfinishedRow, 'id' | 'payload'> {
  id: string;
  payload: Payload;
}

/** The committed jobs that are pending, waiting or running, of one task or of all: oldest first, with their payloads. */
export async function unfinishedJobs<Input = unknown>(
  scheduler: Scheduler,
  task?: Task<Input, unknown> | string,
): Promise<UnfinishedJob<Input>[]> {
  const { store } = insideOf(scheduler, 'unfinishedJobs').context;
  const rows = await readUnfinished(store.client, task === undefined ? undefined : resolveTask(task).name);
  return rows.map((row) => ({ ...row, id: String(row.id), payload: decodeJson(row.payload) as Input }));
}
