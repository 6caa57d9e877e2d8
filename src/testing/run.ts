import type { Knex } from 'knex';
import { z } from 'zod';
import { TickrowError } from '../model/errors.ts';
import { instant, type Instant } from '../model/instant.ts';
import type { Handler } from '../model/job.ts';
import { encodePayload } from '../model/json.ts';
import { jobId } from '../model/name.ts';
import { CANCELLED, finalFailure, type Outcome } from '../model/outcome.ts';
import type { RelatedJob } from '../model/step.ts';
import { resolveTask, type Task } from '../model/task.ts';
import { aFunction, validate } from '../model/validate.ts';
import { createLogger } from '../runtime/logger.ts';
import { keepingAlive } from '../runtime/wait.ts';
import type { Scheduler } from '../scheduler.ts';
import { Attempt } from '../engine/attempt.ts';
import { execute } from '../engine/execute.ts';
import { checkMayCommit, success, type Transact } from '../engine/job-transaction.ts';
import type { Handling, Registry } from '../engine/registry.ts';
import { systemClock } from '../runtime/clock.ts';
import { usualJob } from '../store/queue/claimed-job.ts';
import { insideOf } from './internals.ts';
import { MemoryStepStore } from './memory-steps.ts';
import { reportOf, type Run } from './run-report.ts';

export interface RunOptions {
  /** `job.id`. The default is `'1'`. */
  id?: string | number;
  /** `job.attempt`, as if all earlier ones had failed. The default is 1. */
  attempt?: number;
  /** `job.period`. For a task of `scheduler.cron` the default is now. */
  period?: Instant;
  /** `job.meta`. */
  meta?: Record<string, unknown>;
  /** Aborting it cancels the job. */
  signal?: AbortSignal;
  /** What `job.transaction` hands to its function: a stub, or a transaction that the test ends itself. */
  transaction?: unknown;
  /** The data of each notification that has come, by its name. A `job.waitFor` for any other times out. */
  notifications?: Record<string, unknown>;
  /** For each `job.run` and `job.runMany`, by the step's name: a function that returns a child's result, or throws. */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any
  children?: Record<string, (payload: any) => unknown>;
  /** What `job.dependencies()` pages through. Each is `done` unless it says otherwise. */
  dependencies?: readonly Partial<RelatedJob>[];
}

const runOptions = z.strictObject({
  id: jobId.default('1'),
  attempt: z.int().min(1).default(1),
  period: instant.optional(),
  meta: z.record(z.string(), z.unknown()).optional(),
  signal: z.instanceof(AbortSignal).optional(),
  transaction: z.unknown().optional(),
  notifications: z.record(z.string(), z.unknown()).default({}),
  children: z.record(z.string(), aFunction<(payload: never) => unknown>()).default({}),
  dependencies: z.array(z.custom<Partial<RelatedJob>>()).default([]),
});

type Hooks = Pick<Registry, 'middleware' | 'stepMiddleware'>;

const log = createLogger(false);

const noTransaction = (method: string) =>
  new TickrowError('INVALID_ARGUMENT', `job.${method} has no database here: pass the transaction option`);

/** Without one the job fails. The error would otherwise pass for an outage of the database, and go unreported. */
function transactionForStep(attempt: Attempt, given: unknown): Knex.Transaction {
  if (given !== undefined) return given as Knex.Transaction;
  const error = noTransaction('transactionStep');
  attempt.decide(finalFailure(error));
  throw error;
}

const transactWith =
  (trx: unknown): Transact =>
  async (attempt, work) => {
    if (trx === undefined) throw noTransaction('transaction');
    const value = await work(trx as Knex.Transaction);
    checkMayCommit(attempt);
    if (attempt.abortReason?.code === 'CANCELLED') throw attempt.abortReason;
    attempt.commit(success(attempt, value, log));
    return value;
  };

/** More runs than a job can have steps and tries, unless it loops. */
const MOST_RUNS = 50_000;

/** Whether the job would run again by itself, for the sake of its steps. */
const runsAgain = ({ kind, delay }: Outcome) =>
  kind === 'replay' || kind === 'retryStep' || (kind === 'suspend' && delay !== undefined);

async function run(
  handling: Handling,
  hooks: Hooks,
  payload: unknown,
  options: RunOptions,
  what: string,
): Promise<Run> {
  const { id, attempt: number, period, meta, signal, transaction, ...stubs } = validate(runOptions, options, what);
  const job = {
    ...usualJob({ id, at: '', claimedAt: '', deferrable: 0, payload: encodePayload(payload) }),
    meta: encodePayload(meta, 'meta'),
    attempt: number,
    failures: number - 1,
    schedule: handling.schedule?.name ?? null,
    period: period === undefined ? null : new Date(period),
  };
  let attempt: Attempt;
  const store = new MemoryStepStore({
    ...stubs,
    jobId: id,
    transaction: () => transactionForStep(attempt, transaction),
  });
  const { middleware, stepMiddleware } = hooks;
  const executor = { log, middleware, stepMiddleware, transact: transactWith(transaction), openSteps: () => store };
  const logs: Run['logs'] = [];

  for (let runs = 1; ; runs++) {
    attempt = new Attempt(handling, { ...job, hasSteps: store.steps.size }, systemClock);
    const cancel = () => attempt.abort(new TickrowError('CANCELLED', 'The job was cancelled'));
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    await keepingAlive(execute(attempt, executor));
    signal?.removeEventListener('abort', cancel);

    const outcome = signal?.aborted && !attempt.committed ? CANCELLED : attempt.outcome!;
    const report = reportOf(attempt, outcome, attempt.takeOutput(), [...store.steps.values()]);
    logs.push(...report.logs);
    if (!runsAgain(outcome) || runs === MOST_RUNS) return { ...report, logs };
    store.skip(outcome.delay ?? 0);
    if (outcome.kind === 'retryStep') job.attempt++;
  }
}

/**
 * Runs one attempt of a handler as a server would, with no database. What the handler throws is in the report. A workflow
 * is replayed to its end, skipping its sleeps, timeouts and the backoffs of its steps.
 */
export async function runHandler<Input, Output>(
  task: Task<Input, Output> | string,
  handler: Handler<Output>,
  payload?: NoInfer<Input>,
  options: RunOptions = {},
): Promise<Run> {
  const handling = { task: resolveTask(task), handler: validate(aFunction<Handler>(), handler, 'runHandler: handler') };
  return run(handling, { middleware: [], stepMiddleware: [] }, payload, options, 'runHandler');
}

/** As `runHandler`, for what the scheduler was given by `handle` or `cron`, inside its middleware. It never connects. */
export async function runTask<Input>(
  scheduler: Scheduler,
  task: Task<Input, unknown> | string,
  payload?: NoInfer<Input>,
  options: RunOptions = {},
): Promise<Run> {
  const { registry, handlingOf } = insideOf(scheduler, 'runTask');
  return run(handlingOf(task), registry, payload, options, 'runTask');
}
