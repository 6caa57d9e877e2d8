import { z } from 'zod';
import { changeBatch, type BatchResult, type ChangeOptions, type Verb } from '../../jobs/change.ts';
import { SECOND } from '../../model/duration.ts';
import { TickrowError } from '../../model/errors.ts';
import { jobId } from '../../model/name.ts';
import { FINISHED, STATUSES, UNFINISHED, type JobStatus } from '../../model/status.ts';
import { aFunction, validate } from '../../model/validate.ts';
import { batches } from '../../runtime/batches.ts';
import { matchingJobs, type JobConditions } from '../../store/admin/job-rows.ts';
import { newestFirst } from '../../store/admin/job-walks.ts';
import type { Context } from '../../store/context.ts';
import type { Database, Session } from '../../store/database/session.ts';
import type { Changed } from '../../store/jobs/change.ts';
import type { BulkOptions, BulkResult, ChangeResult, JobChange, RetryOptions } from './api.ts';
import { countDependentsOf, countMatching } from './count.ts';
import { idList, jobSelection, preconditions, retryFrom, type JobSelection, type Preconditions } from './filter.ts';
import { legsOf, search, type Order } from './search.ts';

const BATCH = 500;
const MOST_REFUSALS = 100;

// The order in which jobs pass through the statuses, so that one which moves on during a change is still found.
const LIFECYCLE_ORDER: Order = [['waiting'], ['pending'], ['running'], FINISHED];

interface Action {
  /** The statuses that a filter may name, and those that it takes if it names none. */
  allowed: readonly JobStatus[];
  usual: readonly JobStatus[];
  /** Those of `allowed` in which every job is refused. */
  refused: readonly JobStatus[];
  /** How often a filter is gone through, at most. A pending job can change lanes, and so slip behind the search. */
  passes: number;
  /** The jobs whose change can put a job in the way of the search. They are changed once the search is over. */
  last: JobConditions;
}

const LINKED: JobConditions = { status: [...UNFINISHED, 'failed'], linked: true };

export const ACTIONS: Record<Verb, Action> = {
  retry: {
    allowed: STATUSES,
    usual: ['failed'],
    refused: ['running', 'skipped'],
    passes: 1,
    last: { status: ['waiting'] },
  },
  cancel: { allowed: UNFINISHED, usual: UNFINISHED, refused: [], passes: 3, last: LINKED },
  remove: { allowed: STATUSES, usual: FINISHED, refused: ['running'], passes: 1, last: LINKED },
};

const bulkOnly = {
  onProgress: aFunction<NonNullable<BulkOptions['onProgress']>>().optional(),
  signal: z.instanceof(AbortSignal).optional(),
};

function optionsFor(verb: Verb) {
  const from = verb === 'retry' ? retryFrom : z.undefined('is only for a retry').optional();
  return z.strictObject({ ...preconditions, from });
}

/** Checks a change's filter. `statuses` are those that both it and `ifStatus` allow. */
function readSelection(verb: Verb, jobs: object, ifStatus: ChangeOptions['ifStatus']) {
  const { allowed, usual } = ACTIONS[verb];
  const what = `jobs.${verb}`;
  const { status = ifStatus ?? usual, except, all, ...filter } = validate(jobSelection, jobs, what);
  const other = status.find((one) => !allowed.includes(one));
  if (other) throw new TickrowError('INVALID_ARGUMENT', `${what}: status: cannot ${verb} a job that is ${other}`);
  const statuses = status.filter((one) => ifStatus?.includes(one) ?? true);
  if (statuses.length === 0) {
    throw new TickrowError('INVALID_ARGUMENT', `${what}: ifStatus: no job can have both this and the filter’s status`);
  }
  return { except, statuses, conditions: { ...filter, status, notCancelling: verb === 'cancel' } };
}

/** Counts the jobs that a change would take, and those cancelled in turn. It cannot foresee a retry's conflicts. */
export async function previewChange(
  db: Database,
  verb: Verb,
  jobs: JobSelection,
  options: Preconditions & RetryOptions,
) {
  const { ifStatus, ifUnchangedSince, from } = validate(optionsFor(verb), options, `jobs.${verb}`);
  const { except, statuses, conditions } = readSelection(verb, jobs, ifStatus);
  const refused = from === undefined ? ACTIONS[verb].refused : [...ACTIONS[verb].refused, ...UNFINISHED];
  const status = statuses.filter((one) => !refused.includes(one));
  const taken = {
    ...conditions,
    ...(verb === 'retry' && status.includes('waiting') && { waitingOnlyInBackoff: true }),
    status,
    except,
    hasStep: from,
    unchangedSince: ifUnchangedSince,
  };
  const count = await countMatching(db, taken);
  return { ...count, dependents: verb === 'retry' ? undefined : await countDependentsOf(db, taken) };
}

/** Yields an empty batch whenever a read finds nothing, so that a long search can be aborted. */
async function* select(db: Session, filter: JobConditions, except: Set<string>, action: Action, result: BulkResult) {
  // Jobs that arrive meanwhile are left alone, or a busy producer would keep it going for ever.
  const [newest] = await newestFirst(db)(undefined, 1);
  const bounded = { ...filter, lastId: newest?.id ?? 0 };
  const last = new Set<string>();
  for (let pass = 1; pass <= action.passes; pass++) {
    const before = result.changed + last.size;
    for await (const { found } of search(db, legsOf(db, bounded, LIFECYCLE_ORDER), bounded, { size: BATCH })) {
      const ids = found.map(({ after }) => String(after.id)).filter((id) => !except.has(id));
      for (const id of (await matchingJobs(db, ids, action.last)).keys()) last.add(id);
      const first = ids.filter((id) => !last.has(id));
      yield* first.length === 0 ? [[]] : batches(first, BATCH);
    }
    // No job slips behind a search by key, and a cancelled successor gives its key back to a job that was not meant.
    if (result.changed + last.size === before || filter.key !== undefined) break;
  }
  // Each is checked again, since an earlier batch may have cancelled it in turn.
  for (const ids of batches([...last], BATCH)) yield [...(await matchingJobs(db, ids, filter)).keys()];
}

function addBatch(result: BulkResult, batch: BatchResult): void {
  result.changed += batch.changed.length;
  result.refused += batch.refused.length;
  result.stopping += batch.stopping;
  result.dependents += batch.dependents;
  for (const { status, ...refusal } of batch.refused) {
    result.left[status] = (result.left[status] ?? 0) + 1;
    if (result.refusals.length < MOST_REFUSALS) result.refusals.push(refusal);
  }
}

export function throwIfRefused({ refused: [refusal] }: Pick<Changed, 'refused'>): void {
  if (refusal) throw new TickrowError(refusal.code, refusal.message);
}

/** `onChange` is called whenever jobs may have changed. */
export function createChange(context: Context, verb: Verb, onChange: () => void): JobChange {
  const action = ACTIONS[verb];
  const what = `jobs.${verb}`;
  const singleOptions = optionsFor(verb);
  const bulkOptions = singleOptions.extend(bulkOnly);
  const apply = (ids: string[], options: ChangeOptions) => changeBatch(context, verb, ids, options).finally(onChange);

  /** A filter's statuses become a precondition, since a job can move on between the search and its row's lock. */
  function plan(jobs: object, ifStatus: ChangeOptions['ifStatus'], result: BulkResult) {
    if (Array.isArray(jobs)) return { ifStatus, idBatches: batches([...new Set(validate(idList, jobs, what))], BATCH) };
    const { except, statuses, conditions } = readSelection(verb, jobs, ifStatus);
    return { ifStatus: statuses, idBatches: select(context.store.client, conditions, new Set(except), action, result) };
  }

  async function changeMany(jobs: object, options: unknown): Promise<BulkResult> {
    const { onProgress, signal, ...expected } = validate(bulkOptions, options, what);
    const result: BulkResult = {
      changed: 0,
      refused: 0,
      stopping: 0,
      dependents: 0,
      left: {},
      refusals: [],
      aborted: false,
    };
    const { ifStatus, idBatches } = plan(jobs, expected.ifStatus, result);
    // A later pass meets the jobs that an earlier one refused.
    const refused = new Set<string>();
    let reportedAt = performance.now();
    for await (const found of idBatches) {
      if (signal?.aborted) return { ...result, aborted: true };
      const ids = found.filter((id) => !refused.has(id));
      if (ids.length > 0) {
        const batch = await apply(ids, { ...expected, ifStatus });
        addBatch(result, batch);
        if (action.passes > 1) for (const { id } of batch.refused) refused.add(id);
      } else if (performance.now() - reportedAt < SECOND) continue;
      await onProgress?.({ changed: result.changed, refused: result.refused });
      reportedAt = performance.now();
    }
    return result;
  }

  async function changeOne(id: unknown, options: unknown): Promise<ChangeResult> {
    const { refused, stopping, dependents } = await apply(
      [validate(jobId, id, what)],
      validate(singleOptions, options, what),
    );
    throwIfRefused({ refused });
    return { stopping: stopping > 0, dependents };
  }

  return ((jobs: unknown, options: unknown = {}) =>
    typeof jobs === 'object' && jobs !== null ? changeMany(jobs, options) : changeOne(jobs, options)) as JobChange;
}
