import { z } from 'zod';
import { cancelJobs, removeJobs, retryJobs } from '../../jobs/change.ts';
import { TickrowError } from '../../model/errors.ts';
import { jobId } from '../../model/name.ts';
import { FINISHED, STATUSES, UNFINISHED, type JobStatus } from '../../model/status.ts';
import { aFunction, validate } from '../../model/validate.ts';
import { batches } from '../../runtime/batches.ts';
import type { JobConditions } from '../../store/admin/job-rows.ts';
import { newestFirst } from '../../store/admin/job-walks.ts';
import type { Context } from '../../store/context.ts';
import type { Session } from '../../store/database/session.ts';
import type { BulkOptions, BulkResult, JobChange } from './api.ts';
import { jobSelection } from './filter.ts';
import { legsOf, search, type Order } from './search.ts';

const BATCH = 500;
const MOST_REFUSALS = 100;

// The way that jobs move, so that one which moves on during a change is met again further down.
const DOWNSTREAM: Order = [['waiting'], ['pending'], ['running'], FINISHED];

interface Action {
  apply: typeof retryJobs;
  /** The statuses that a filter may name, and those that it takes if it names none. */
  allowed: readonly JobStatus[];
  usual: readonly JobStatus[];
  /** How often a filter is gone through, at most. A pending job can change lanes, and so slip behind the search. */
  passes: number;
}

const ACTIONS = {
  retry: { apply: retryJobs, allowed: STATUSES, usual: ['failed'], passes: 1 },
  cancel: { apply: cancelJobs, allowed: UNFINISHED, usual: UNFINISHED, passes: 3 },
  remove: { apply: removeJobs, allowed: STATUSES, usual: FINISHED, passes: 1 },
} satisfies Record<string, Action>;

const jobIds = z.array(jobId).max(1_000_000);
const bulkOptions = z.strictObject({
  onProgress: aFunction<NonNullable<BulkOptions['onProgress']>>().optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

/** Gives an empty batch for a step that found nothing, so that a long search can be aborted. */
async function* select(db: Session, filter: JobConditions, passes: number, result: BulkResult) {
  // Jobs that arrive meanwhile are left alone, or a busy producer would keep it going for ever.
  const [newest] = await newestFirst(db)(undefined, 1);
  const bounded = { ...filter, lastId: newest?.id ?? 0 };
  for (let pass = 1; pass <= passes; pass++) {
    const before = result.changed;
    for await (const { found } of search(db, legsOf(db, bounded, DOWNSTREAM), bounded, { size: BATCH })) {
      const ids = found.map(({ after }) => String(after.id));
      yield* ids.length === 0 ? [[]] : batches(ids, BATCH);
    }
    if (result.changed === before) return;
  }
}

/** `changed` is called whenever jobs have changed. */
export function createChange(context: Context, verb: keyof typeof ACTIONS, changed: () => void): JobChange {
  const { apply, allowed, usual, passes }: Action = ACTIONS[verb];
  const what = `jobs.${verb}`;

  function batchesFor(jobs: object, result: BulkResult) {
    if (Array.isArray(jobs)) return batches([...new Set(validate(jobIds, jobs, what))], BATCH);
    const { status = usual, ...filter } = validate(jobSelection, jobs, what);
    const other = status.find((one) => !allowed.includes(one));
    if (other) throw new TickrowError('INVALID_ARGUMENT', `${what}: status: cannot ${verb} a job that is ${other}`);
    return select(context.store.client, { ...filter, status, notCancelling: verb === 'cancel' }, passes, result);
  }

  async function changeMany(jobs: object, options: BulkOptions = {}): Promise<BulkResult> {
    const { onProgress, signal } = validate(bulkOptions, options, what);
    const result: BulkResult = { changed: 0, refused: 0, refusals: [], aborted: false };
    for await (const ids of batchesFor(jobs, result)) {
      if (signal?.aborted) return { ...result, aborted: true };
      if (ids.length === 0) continue;
      const outcome = await apply(context, ids).finally(changed);
      result.changed += outcome.changed.length;
      result.refused += outcome.refused.length;
      result.refusals.push(...outcome.refused.slice(0, MOST_REFUSALS - result.refusals.length));
      await onProgress?.({ changed: result.changed, refused: result.refused });
    }
    return result;
  }

  async function changeOne(id: unknown): Promise<void> {
    const [refusal] = (await apply(context, [validate(jobId, id, what)]).finally(changed)).refused;
    if (refusal) throw new TickrowError(refusal.code, refusal.message);
  }

  return ((jobs: unknown, options?: BulkOptions) =>
    typeof jobs === 'object' && jobs !== null ? changeMany(jobs, options) : changeOne(jobs)) as JobChange;
}
