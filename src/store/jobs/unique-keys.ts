import { isFinished } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { groupBy } from '../../runtime/groups.ts';
import { idOf, type RowId } from '../database/ids.ts';
import { encodedBytes, raw, sql } from '../database/sql.ts';
import { byRow, ROWS_PER_CASE } from '../database/statements.ts';
import { lockById } from './lock.ts';
import type { Writer } from './writer.ts';

// Lock order: a key, then its job. Whoever holds a job's row leaves its key alone, unless it has locked that already.

export interface Keyed {
  task: string;
  uniqueKey: string;
}

/** A locked row of the keys table. */
export interface KeyRow extends Keyed {
  /** The last job to have it, or '0'. */
  jobId: string;
  /** Whether that job is unfinished. */
  taken: boolean;
  /** Whether any server has ever claimed that job. */
  claimed: boolean;
}

/** Names hold no control characters. */
export const keyOf = ({ task, uniqueKey }: Keyed) => `${task}\n${uniqueKey}`;

/** A statement names a key up to three times. */
const bytesOf = (key: Keyed) => encodedBytes(key.task) + 3 * encodedBytes(key.uniqueKey);

const inStatements = <Key extends Keyed>(keys: Iterable<Key>, count: number) =>
  [...groupBy(keys, (key) => key.task).values()].flatMap((ofTask) => batches(ofTask, count, bytesOf));

const matching = (keys: Keyed[]) =>
  sql`kind = 'unique' AND scope = ${keys[0]!.task} AND name IN (${keys.map((key) => key.uniqueKey)})`;

/** The job that each key names now, by a locking read, which sees past the transaction's snapshot. */
export async function readKeys(writer: Writer, keys: Iterable<Keyed>): Promise<Map<string, string>> {
  const ids = new Map<string, string>();
  for (const batch of inStatements(keys, 1000)) {
    const rows = await writer.rows<{ hex: unknown; job: unknown }>(sql`
      SELECT HEX(name) AS hex, CAST(job_id AS CHAR) AS job FROM ${writer.tables.keys} FORCE INDEX (PRIMARY)
      WHERE ${matching(batch)} LIMIT ${batch.length} FOR UPDATE`);
    const { task } = batch[0]!;
    for (const { hex, job } of rows) {
      ids.set(keyOf({ task, uniqueKey: Buffer.from(String(hex), 'hex').toString() }), String(job));
    }
  }
  return ids;
}

/**
 * Locks these keys, in one order for everyone. Nothing frees a key when its job ends: it is judged here.
 * With `toWrite`, their jobs are locked for an update.
 */
export async function lockKeys(writer: Writer, wanted: Keyed[], toWrite = false): Promise<Map<string, KeyRow>> {
  const keys = [...new Map(wanted.map((key) => [keyOf(key), key]))]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, key]) => key);
  // An INSERT cannot be told not to wait, and a locking read can.
  if (writer.nowait) await readKeys(writer, keys);
  for (const batch of batches(keys, 1000, bytesOf)) {
    await writer.write(sql`
      INSERT INTO ${writer.tables.keys} (kind, scope, name, job_id)
      VALUES ${batch.map((key) => sql`('unique', ${key.task}, ${key.uniqueKey}, 0)`)}
      ON DUPLICATE KEY UPDATE job_id = job_id`);
  }
  const ids = await readKeys(writer, keys);
  const holders = [...ids.values()].filter((id) => id !== '0');
  const jobs = await lockById(writer, holders, raw(toWrite || writer.nowait ? 'FOR UPDATE' : 'LOCK IN SHARE MODE'));
  return new Map(
    keys.map(({ task, uniqueKey }) => {
      const jobId = ids.get(keyOf({ task, uniqueKey })) ?? '0';
      const taken = !isFinished(jobs.get(jobId)?.status ?? 'done');
      return [
        keyOf({ task, uniqueKey }),
        { task, uniqueKey, jobId, taken, claimed: jobs.get(jobId)?.claimed ?? false },
      ];
    }),
  );
}

type Reassignment = Keyed & Record<'jobId' | 'newId', string>;

/** Assigns each key to `newId`, unless it has changed hands since it was read. */
export async function assignKeys(writer: Writer, keys: Reassignment[]): Promise<void> {
  for (const batch of inStatements(keys, ROWS_PER_CASE)) {
    const each = (field: 'jobId' | 'newId') =>
      byRow(
        batch,
        'name',
        (key) => key.uniqueKey,
        (key) => idOf(key[field]),
      );
    await writer.write(sql`
      UPDATE ${writer.tables.keys} FORCE INDEX (PRIMARY) SET job_id = IF(job_id = ${each('jobId')}, ${each('newId')}, job_id)
      WHERE ${matching(batch)}`);
  }
}

/**
 * For successors that will never run: gives each one's locked key back to the unfinished job that it waited for, so
 * that the next job with that key waits too. Returns the ids of those jobs.
 */
export async function returnKeys(writer: Writer, successors: RowId[]): Promise<string[]> {
  if (successors.length === 0) return [];
  const { jobs, dependencies } = writer.tables;
  const keys = await writer.rows<Reassignment>(sql`
    SELECT earlier.task, earlier.unique_key AS uniqueKey, CAST(child_id AS CHAR) AS jobId, CAST(parent_id AS CHAR) AS newId
    FROM ${dependencies} FORCE INDEX (child) STRAIGHT_JOIN ${jobs} AS earlier ON earlier.id = parent_id
      STRAIGHT_JOIN ${jobs} AS later ON later.id = child_id
    WHERE state = 'waiting' AND child_id IN (${successors.map(idOf)}) AND later.task = earlier.task AND later.unique_key = earlier.unique_key`);
  await assignKeys(writer, keys);
  return keys.map(({ newId }) => newId);
}
