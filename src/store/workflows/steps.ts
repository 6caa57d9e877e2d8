import { TickrowError } from '../../model/errors.ts';
import { decodeJson } from '../../model/json.ts';
import { isFinished, type JobStatus } from '../../model/status.ts';
import {
  childResult,
  notifiedWith,
  TIMED_OUT,
  type RelatedJob,
  type StepRecord,
  type StepState,
  type StepWrite,
} from '../../model/step.ts';
import { batches } from '../../runtime/batches.ts';
import { groupBy } from '../../runtime/groups.ts';
import { idIn, idOf, type RowId } from '../database/ids.ts';
import type { Database, Session, Transaction } from '../database/session.ts';
import { EMPTY, encodedBytes, fromNow, join, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { byId, deleteBy, ROWS_PER_CASE } from '../database/statements.ts';
import type { Tables } from '../database/tables.ts';
import { EDGE_STATES } from '../jobs/dependencies.ts';

// A job's steps, subscriptions and timer are written only by whoever holds the lock on the job's row.

const ROWS_PER_STATEMENT = 1000;

/** What a locked job's row says about its steps. */
export interface StepFlags {
  id: RowId;
  hasSteps: number;
  hasWaits: number;
  crashes: number;
}

export interface Checkpoint {
  job: StepFlags;
  steps: StepWrite[];
}

const COLUMNS = raw(
  'job_id, name, kind, status, number, settled, began_after, followed, generation, tries, value, error, notification, wake_at, started_at, finished_at',
);

// A settled step's result never changes: its commit may have raced with a timeout. `settled` goes last, as the others read it.
const UNLESS_SETTLED = raw(
  ['status', 'tries', 'value', 'error', 'finished_at', 'settled']
    .map((column) => `${column} = IF(settled IS NULL, VALUES(${column}), ${column})`)
    .join(', '),
);

function rowOf(id: RowId, step: StepWrite): Sql {
  const {
    name,
    kind,
    status,
    number,
    settled,
    beganAfter,
    followed,
    generation,
    tries,
    value,
    error,
    notification,
    wake,
  } = step;
  const wakeAt = wake && ('at' in wake ? new Date(wake.at) : fromNow(wake.after));
  return sql`(${idOf(id)}, ${name}, ${kind}, ${status}, ${number}, ${settled}, ${beganAfter}, ${followed}, ${generation},
    ${tries}, ${value}, ${error}, ${notification}, ${wakeAt}, ${fromNow(-Math.round(step.age))}, ${settled === null ? null : NOW})`;
}

const isUnsettled = (step: StepRecord) => step.settled === null;

/** The statements that store these steps. Each may be run again. A stored step also clears the job's count of crashes. */
export function checkpointStatements(tables: Tables, checkpoints: Checkpoint[]): Sql[] {
  const rows = checkpoints.flatMap(({ job, steps }) => steps.map((step) => rowOf(job.id, step)));
  const statements = batches(rows, ROWS_PER_STATEMENT, encodedBytes).map(
    (batch) => sql`
      INSERT /* tickrow:checkpoint */ INTO ${tables.steps} (${COLUMNS}) VALUES ${batch}
      ON DUPLICATE KEY UPDATE wake_at = COALESCE(VALUES(wake_at), wake_at), followed = followed OR VALUES(followed),
        ${UNLESS_SETTLED}`,
  );

  const waits = checkpoints.flatMap(({ job, steps }) =>
    steps.flatMap((step) => (step.kind === 'waitFor' ? { job, step } : [])),
  );
  for (const batch of batches(waits, ROWS_PER_STATEMENT, ({ step }) => encodedBytes(step.notification))) {
    const begun = batch.flatMap(({ job, step }) =>
      isUnsettled(step) ? sql`(${step.notification}, ${idOf(job.id)}, ${step.number})` : [],
    );
    const ended = batch.flatMap(({ job, step }) =>
      isUnsettled(step) ? [] : sql`job_id = ${idOf(job.id)} AND step = ${step.number}`,
    );
    if (begun.length) {
      statements.push(sql`INSERT IGNORE INTO ${tables.subscriptions} (notification, job_id, step) VALUES ${begun}`);
    }
    if (ended.length) statements.push(deleteBy(tables.subscriptions, 'PRIMARY', join(ended, ' OR ')));
  }

  const changed = checkpoints.flatMap(({ job, steps }) => {
    const flags = flagsAfter(job, steps);
    return flags.hasSteps > job.hasSteps || flags.hasWaits > job.hasWaits || job.crashes
      ? { id: job.id, ...flags }
      : [];
  });
  for (const jobs of batches(changed, ROWS_PER_CASE)) {
    statements.push(sql`
      UPDATE ${tables.jobs} FORCE INDEX (PRIMARY)
      SET has_steps = GREATEST(has_steps, ${byId(jobs, (job) => job.hasSteps)}), has_records = 1, crashes = 0,
        has_waits = has_waits OR ${byId(jobs, (job) => job.hasWaits)}
      WHERE ${idIn(jobs.map((job) => job.id))}`);
  }
  return statements;
}

/** What a job's row says once these steps are stored. */
export function flagsAfter({ hasSteps, hasWaits }: StepFlags, steps: StepRecord[]) {
  for (const step of steps) {
    hasSteps = Math.max(hasSteps, Math.ceil(step.number / 100));
    if (isUnsettled(step)) hasWaits = 1;
  }
  return { hasSteps, hasWaits, hasRecords: 1, crashes: 0 };
}

interface Row extends StepRecord {
  dueIn: number | null;
  wakeAt: Date | null;
  data: string | null;
  notifiedAt: Date | null;
  childrenOpen?: number | null;
}

const childrenOf = (tables: Tables, id: Sql, step: number | Sql, states: readonly string[] = EDGE_STATES) =>
  sql`${tables.dependencies} AS edge FORCE INDEX (child) WHERE state IN (${states}) AND child_id = ${id} AND edge.step = ${step}`;

const STATE = sql`step.name, kind, step.status, number, settled, began_after AS beganAfter, followed, step.generation, tries,
  notification, wake_at AS wakeAt, CEIL(TIMESTAMPDIFF(MICROSECOND, ${NOW}, wake_at) / 1000) + 0e0 AS dueIn, notice.created_at AS notifiedAt`;
const WAITS_FOR_CHILDREN = sql`step.status = 'waiting' AND kind IN ('run', 'runMany')`;

const withNotices = ({ steps, notifications }: Tables, on = EMPTY) =>
  sql`${steps} AS step FORCE INDEX (PRIMARY) ${on} LEFT JOIN ${notifications} AS notice ON step.status = 'waiting' AND notice.name = notification`;

/** A step with more text than this leaves its job to `readSteps`. */
const INLINE_STEP = 2048;

/**
 * Reads the steps of the jobs that `tx` has just claimed, which saves each a round trip. `ids` is a JSON array. It leaves
 * out a job that has over a hundred steps, a large value, or children to wait for.
 */
export async function readStepsOfClaimed(tx: Transaction, ids: Sql): Promise<Map<RowId, StepState[]>> {
  const large = sql`LENGTH(value) > ${INLINE_STEP} OR LENGTH(step.error) > ${INLINE_STEP} OR LENGTH(data) > ${INLINE_STEP}`;
  const rows = await tx.rows<Row & { id: RowId; apart: number | null }>(sql`
    SELECT /* tickrow:replays */ job_id AS id, ${STATE}, (${large} OR ${WAITS_FOR_CHILDREN}) AS apart,
      LEFT(value, ${INLINE_STEP}) AS value, LEFT(step.error, ${INLINE_STEP}) AS error, LEFT(data, ${INLINE_STEP}) AS data
    FROM JSON_TABLE(${ids}, '$[*]' COLUMNS (claimed BIGINT UNSIGNED PATH '$')) AS ids
      STRAIGHT_JOIN ${tx.tables.jobs} AS job FORCE INDEX (PRIMARY) ON job.id = claimed AND has_steps = 1
      STRAIGHT_JOIN ${withNotices(tx.tables, raw('ON job_id = claimed'))}`);
  const whole = [...groupBy(rows, ({ id }) => id)].filter(([, steps]) => !steps.some(({ apart }) => apart));
  return new Map(whole.map(([job, steps]) => [job, steps.map(({ id, apart, ...row }) => stateOf(row))]));
}

/** A job's steps by one query, and by one more for each whose children have all ended. It takes no lock. */
export function readSteps(db: Database, id: RowId, which: 'all' | 'waiting'): Promise<StepState[]> {
  // In a transaction, which no proxy sends to a replica.
  const read = <T>(work: (tx: Transaction) => Promise<T>) =>
    db.transaction(async (tx) => (await Promise.all([work(tx), tx.commit()]))[0]);
  const { tables } = db;
  const open = sql`(SELECT 1 FROM ${childrenOf(tables, idOf(id), raw('step.number'), ['waiting'])} LIMIT 1) IS NOT NULL`;
  const rows = read((tx) =>
    tx.rows<Row>(sql`
      SELECT /* tickrow:replay */ ${STATE}, value, error, data, IF(${WAITS_FOR_CHILDREN}, ${open}, NULL) AS childrenOpen
      FROM ${withNotices(tables)} WHERE job_id = ${idOf(id)} ${which === 'waiting' ? sql`AND status = 'waiting'` : EMPTY}`),
  );
  return rows.then(async (found) => {
    const states = found.map(stateOf);
    const ended = states.filter((_, index) => found[index]!.childrenOpen === 0);
    if (ended.length === 0) return states;
    const results = await read((tx) =>
      Promise.all(ended.map((step) => (step.kind === 'run' ? readChild : countChildren)(tx, id, step))),
    );
    ended.forEach((step, index) => (step.ready = results[index]));
    return states;
  });
}

function stateOf({ dueIn, wakeAt, data, notifiedAt, childrenOpen, ...record }: Row): StepState {
  const state: StepState = { ...record, dueIn: dueIn ?? undefined };
  if (record.status !== 'waiting') return state;
  if (notifiedAt && (!wakeAt || notifiedAt <= wakeAt)) {
    state.ready = { at: +notifiedAt, value: notifiedWith(data), error: null };
  } else if (dueIn !== null && dueIn <= 0) {
    state.ready = { at: +wakeAt!, value: record.kind === 'waitFor' ? TIMED_OUT : null, error: null };
  }
  return state;
}

/** Joins edges to their parents. One that is gone counts as cancelled. */
const withJobs = (tables: Tables, edges: Sql) =>
  sql`(SELECT parent_id FROM ${edges}) AS edges LEFT JOIN ${tables.jobs} AS job FORCE INDEX (PRIMARY) ON job.id = parent_id`;
const STATUS = raw(`COALESCE(CAST(job.status AS CHAR), 'cancelled')`);

interface RelatedRow {
  id: RowId;
  status: JobStatus;
  result: string | null;
  error: string | null;
  changedAt: Date | null;
}

const RELATED = sql`parent_id AS id, ${STATUS} AS status, job.result, job.error, job.changed_at AS changedAt`;

async function readChild(tx: Transaction, id: RowId, step: StepRecord): Promise<StepState['ready']> {
  const [child] = await tx.rows<RelatedRow>(
    sql`SELECT ${RELATED} FROM ${withJobs(tx.tables, childrenOf(tx.tables, idOf(id), step.number))}`,
  );
  // An operator may have retried it meanwhile.
  if (!child || !isFinished(child.status)) return undefined;
  return { at: child.changedAt?.getTime() ?? 0, ...childResult({ ...child, id: String(child.id) }) };
}

async function countChildren(tx: Transaction, id: RowId, step: StepRecord): Promise<StepState['ready']> {
  const rows = await tx.rows<{ state: JobStatus; count: number; at: Date | null }>(sql`
    SELECT ${STATUS} AS state, COUNT(*) AS count, MAX(job.changed_at) AS at
    FROM ${withJobs(tx.tables, childrenOf(tx.tables, idOf(id), step.number))} GROUP BY 1`);
  const counts = { done: 0, failed: 0, cancelled: 0 };
  if (rows.some(({ state }) => !(state in counts))) return undefined;
  const value = JSON.stringify({ ...counts, ...Object.fromEntries(rows.map(({ state, count }) => [state, count])) });
  return { at: Math.max(0, ...rows.map(({ at }) => at?.getTime() ?? 0)), value, error: null };
}

const PAGE = 500;
/** A page with larger results than this reads them one by one. */
const INLINE_RESULT = 16 * 1024;

/** Pages by id through the children of a job's step, or with 0 through its dependencies. */
export async function* readRelated(db: Database, id: RowId, step: number): AsyncGenerator<RelatedJob> {
  const { tables } = db;
  for (let last: RowId = 0; ;) {
    // The index is ordered by id within each state.
    const pages = EDGE_STATES.map(
      (state) =>
        sql`(SELECT parent_id FROM ${childrenOf(tables, idOf(id), step, [state])} AND parent_id > ${idOf(last)} ORDER BY parent_id LIMIT ${PAGE})`,
    );
    const edges = sql`(${join(pages, ' UNION ALL ')}) AS pages ORDER BY parent_id LIMIT ${PAGE}`;
    const rows: (RelatedRow & { large: number })[] = await db.transaction((tx) =>
      tx.rows(sql`
        SELECT parent_id AS id, ${STATUS} AS status, job.error, LENGTH(job.result) > ${INLINE_RESULT} AS large,
          IF(LENGTH(job.result) > ${INLINE_RESULT}, NULL, job.result) AS result
        FROM ${withJobs(tables, edges)} ORDER BY parent_id`),
    );
    for (const row of rows) {
      const result = row.large ? await db.transaction((tx) => readResult(tx, row.id)) : row.result;
      yield { id: String(row.id), status: row.status, result: decodeJson(result, 'result'), error: row.error };
    }
    if (rows.length < PAGE) return;
    last = rows.at(-1)!.id;
  }
}

async function readResult(session: Session, id: RowId): Promise<string | null> {
  const [row] = await session.rows<{ result: string | null }>(
    sql`SELECT result FROM ${session.tables.jobs} WHERE id = ${idOf(id)}`,
  );
  return row?.result ?? null;
}

/** What makes this installation's idempotency keys its own. */
export async function readSalt(session: Session): Promise<string> {
  const [row] = await session.rows<{ salt: string }>(sql`SELECT salt FROM ${session.tables.installation} WHERE id = 1`);
  if (!row) {
    throw new TickrowError('SCHEMA_MISSING', 'Tickrow’s installation table is empty: restore its row from a backup');
  }
  return row.salt;
}
