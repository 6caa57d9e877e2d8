import type { CrashRecord } from '../../model/crashes.ts';
import { HOUR } from '../../model/duration.ts';
import { NO_GROUP } from '../../model/group.ts';
import { HIGHEST_PRIORITY, PERIOD_LANE } from '../../model/lane.ts';
import type { StepState } from '../../model/step.ts';
import type { Transaction } from '../database/session.ts';
import { EMPTY, fromNow, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { MERGE_SCAN } from '../jobs/locking-scan.ts';
import type { ClaimRequest } from './claim.ts';
import type { Claim } from './complete.ts';
import type { Position } from './position.ts';

/** A payload of up to this many bytes is never counted against a server's memory. */
export const SMALL_PAYLOAD = 16 * 1024;

/** How long a validated payload that does not fit a server's schema is put down to a deploy. */
const VERSION_SKEW = HOUR;

export interface ClaimedJob extends Claim, Position, CrashRecord {
  payload: string | null;
  /** The length of the payload, or 0 if that is small. */
  bytes: number;
  meta: string | null;
  priority: number;
  createdAt: string;
  generation: number;
  failures: number;
  schedule: string | null;
  period: Date | null;
  /** Its concurrencyKey, unless that was known to be free. */
  key: string | null;
  /** NO_GROUP if it has none. */
  group: string;
  /** If its payload does not fit this server's schema, it may still fit another's. */
  deferrable: number;
  /** Its steps, if the claim has read them. */
  steps?: StepState[];
}

/** Plain SQL can store a key with trailing spaces. The database ignores them when it compares, so all else must. */
export const UNPADDED_KEY = raw('RTRIM(concurrency_key)');
export const KEY = sql`IF(unopposed, NULL, ${UNPADDED_KEY})`;

/** What only some jobs have. These travel as one JSON array, which is NULL for a job that has the usual values. */
const DETAILS = Object.entries({
  attempt: 'attempt + 1',
  key: KEY.text,
  priority: 'priority',
  bytes: 'LENGTH(payload)',
  meta: 'meta',
  group: '`group`',
  failures: 'failures',
  crashes: 'crashes',
  crashedAfter: 'crashed_after_ms',
  schedule: 'schedule',
  period: 'CONCAT(period)',
  createdAt: 'CONCAT(created_at)',
  children: 'children',
  hasRecords: 'has_records',
  historyRows: 'history_rows',
  hasSteps: 'has_steps',
  hasWaits: 'has_waits',
  generation: 'generation',
  deferrable: `IF(deferred_at < ${fromNow(-VERSION_SKEW).text}, 0, NULL)`,
});
const UNUSUAL = sql`attempt OR priority OR children OR has_records OR failures OR crashes OR run_at <> created_at
  OR LENGTH(payload) > ${SMALL_PAYLOAD}`;
const DETAILS_JSON = raw(`CONCAT(JSON_ARRAY(${DETAILS.map(([, value]) => value).join()}))`);

type Row = Pick<ClaimedJob, 'id' | 'at' | 'payload' | 'claimedAt' | 'deferrable'> &
  Partial<Record<'key' | 'group', string | null>> & { details: string | null };

/** Where a task's jobs have keys or groups, those get columns of their own, and make no job unusual. */
function columnsFor({ inlineBytes, limits }: ClaimRequest): Sql {
  const [key, keyIsUnusual] = limits?.keys ? [sql`${KEY} AS \`key\`,`, EMPTY] : [EMPTY, raw('concurrency_key,')];
  const [group, groupIsUnusual] = limits?.groups ? [raw('`group`,'), EMPTY] : [EMPTY, raw('`group`,')];
  const unusual = sql`${UNUSUAL} OR COALESCE(schedule, ${keyIsUnusual} ${groupIsUnusual} meta, deferred_at) IS NOT NULL`;
  return sql`id, CAST(lane_at AS CHAR) AS at, validated AS deferrable, ${key} ${group}
    IF(${unusual}, ${DETAILS_JSON}, NULL) AS details, IF(LENGTH(payload) > ${inlineBytes}, NULL, payload) AS payload`;
}

/** A job in its first attempt, with nothing unusual about it. */
export function usualJob({ id, at, payload, claimedAt, deferrable, key, group }: Omit<Row, 'details'>): ClaimedJob {
  // prettier-ignore
  return {
    id, at, payload, claimedAt, deferrable, createdAt: at, claim: 0, attempt: 1, lane: 0, priority: 0, bytes: 0, meta: null,
    key: key ?? null, group: group ?? NO_GROUP, schedule: null, period: null, failures: 0, crashes: 0, crashedAfter: 0, children: 0, hasRecords: 0,
    historyRows: 0, hasSteps: 0, hasWaits: 0, generation: 0,
  };
}

function jobOf(row: Row): ClaimedJob {
  const job = usualJob(row);
  if (row.details === null) return job;
  const details = JSON.parse(row.details) as unknown[];
  DETAILS.forEach(([name], index) => details[index] === null || Reflect.set(job, name, details[index]));
  job.period &&= new Date(`${String(job.period).replace(' ', 'T')}Z`);
  job.lane =
    job.schedule === null ? 0 - Math.min(Math.max(job.priority, -HIGHEST_PRIORITY), HIGHEST_PRIORITY) : PERIOD_LANE;
  return job;
}

/** What a claim in one round trip adds to its select. */
interface Gathering {
  /** Text. */
  claimedAt: Sql;
  /** It is run once for each row, and is 0 for one that is not claimed. */
  gather: Sql;
}

const selectRows = (tx: Transaction, request: ClaimRequest, from: Sql, more: Sql) =>
  tx.rows<Row & { gathered?: number }>(
    sql`SELECT ${MERGE_SCAN} /* tickrow:select */ ${columnsFor(request)}, ${more} ${from}`,
  );

/** Reads the pending jobs that `from` locks, as they will be once they are claimed. */
export const selectPending = async (tx: Transaction, request: ClaimRequest, from: Sql): Promise<ClaimedJob[]> =>
  (await selectRows(tx, request, from, sql`CAST(${NOW} AS CHAR) AS claimedAt`)).map(jobOf);

/** As `selectPending`. It returns the jobs that were gathered, and how many were selected. */
export async function gatherPending(
  tx: Transaction,
  request: ClaimRequest,
  from: Sql,
  { claimedAt, gather }: Gathering,
) {
  const rows = await selectRows(tx, request, from, sql`${claimedAt} AS claimedAt, ${gather} AS gathered`);
  return { jobs: rows.filter((row) => row.gathered).map(jobOf), selected: rows.length };
}
