import type { StandardSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';
import { heldLock } from '../locks/scope.ts';
import { delay } from '../model/duration.ts';
import { manyPayloads } from '../model/enqueue-options.ts';
import { TickrowError } from '../model/errors.ts';
import { instant } from '../model/instant.ts';
import { decodeJson } from '../model/json.ts';
import { orForever } from '../model/keep.ts';
import { exactText } from '../model/name.ts';
import { finalFailure } from '../model/outcome.ts';
import { checkNotificationData } from '../model/payload.ts';
import type { RecordedError } from '../model/recorded-error.ts';
import {
  MOST_CHILDREN,
  type ChildrenOptions,
  type StepKind,
  type StepRecord,
  type StepState,
  type WaitResult,
  type WakeTime,
} from '../model/step.ts';
import { taskOptions, type Task } from '../model/task.ts';
import { aFunction, validate } from '../model/validate.ts';
import { stepError, stepFailure } from './failures.ts';
import { readRetries, StepRunner, type RunnerWiring, type Work } from './step-runner.ts';
import type { Step } from './step-ledger.ts';
import { Workflow, type Interrupt } from './workflow.ts';

/** The name of a step or a notification. */
export const stepName = exactText(255);

const aWork = aFunction<Work>();
const waitOptions = z.strictObject(
  { timeout: orForever(delay), notification: stepName.optional(), schema: taskOptions.schema },
  `expected { timeout }, which may be 'forever'`,
);

/** Checks a call's arguments, and returns what starts its step. `what` names the call, for errors. */
type Prepare = (what: string) => (step: Step) => Promise<void>;
/** Makes the handler's result from the stored value. */
type Decorate = (value: unknown, record: StepRecord) => unknown;

const USAGE: Record<StepKind, string> = {
  step: `job.step('charge', () => …)`,
  transactionStep: `job.transactionStep('book', (trx) => …)`,
  sleep: `job.sleep('grace', '1d'), or with a Date`,
  waitFor: `job.waitFor('paid', { timeout: '3d' }), or with 'forever'`,
  run: `job.run('remind', task, payload)`,
  runMany: `job.runMany('pages', task, payloads)`,
};
const MID_WORKFLOW = 'For writes in the middle of a workflow, use job.transactionStep';

/** Errors of a child's enqueue that a replay would meet again. */
const REFUSED_CHILDREN = ['INVALID_ARGUMENT', 'INVALID_PAYLOAD', 'TOO_LARGE', 'NOT_FOUND', 'CONFLICT'];

export interface StepsWiring extends RunnerWiring {
  interrupt: Interrupt;
  records: StepState[];
  /** The lock that middleware held as the handler began. */
  outerLock: unknown;
}

/** The step methods of `job`, for one run. What they have in common is in `Workflow`. */
export class JobSteps {
  readonly workflow: Workflow;
  readonly #runner: StepRunner;
  /** The errors that every replay would throw again, with their steps. */
  readonly #thrown = new WeakMap<object, string>();

  constructor(private readonly wiring: StepsWiring) {
    this.workflow = new Workflow(wiring.attempt, wiring.store, wiring.interrupt, wiring.records);
    this.#runner = new StepRunner(wiring, this.workflow);
  }

  step(name: string, work: unknown, options: unknown): Promise<unknown> {
    return this.#reach(name, 'step', (what) => {
      const [run, retries] = [validate(aWork, work, what), readRetries(options, what)];
      return (step) => this.#runner.run(step, run, retries);
    });
  }

  transactionStep(name: string, work: unknown, options: unknown): Promise<unknown> {
    return this.#reach(name, 'transactionStep', (what) => {
      const [run, retries] = [validate(aWork, work, what), readRetries(options, what)];
      return (step) => this.#runner.runInTransaction(step, run, retries);
    });
  }

  sleep(name: string, until: unknown): Promise<unknown> {
    return this.#reachWait(name, 'sleep', (what) => {
      const wake =
        until instanceof Date ? { at: validate(instant, until, what) } : { after: validate(delay, until, what) };
      return (step) => this.#startWait(step, {}, wake);
    });
  }

  waitFor(name: string, options: unknown): Promise<unknown> {
    let schema: StandardSchemaV1 | undefined;
    const waited = this.#reachWait(name, 'waitFor', (what) => {
      const { timeout, notification = name, ...rest } = validate(waitOptions, options, what);
      schema = rest.schema;
      return (step) => this.#startWait(step, { notification }, timeout === null ? undefined : { after: timeout });
    });
    return schema ? waited.then((result) => this.#checkData(name, schema!, result as WaitResult)) : waited;
  }

  async #checkData(name: string, schema: StandardSchemaV1, result: WaitResult): Promise<WaitResult> {
    if (result.timedOut) return result;
    const checking = checkNotificationData(schema, name, result.data).catch(
      (error: unknown) => void this.workflow.fail(error),
    );
    return { timedOut: false, data: await this.workflow.read(checking) };
  }

  run(name: string, task: Task | string, payload: unknown, options?: ChildrenOptions): Promise<unknown> {
    return this.#reachWait(name, 'run', () => (step) => this.#startChildren(step, task, [payload], options));
  }

  runMany(name: string, task: Task | string, payloads: unknown, options?: ChildrenOptions): Promise<unknown> {
    const prepare = (what: string) => {
      const list = validate(manyPayloads, payloads, what);
      if (list.length > MOST_CHILDREN) {
        throw stepError('TOO_LARGE', name, 'has over 100,000 children. Give each child a share of the work');
      }
      return (step: Step) => this.#startChildren(step, task, list, options);
    };
    const withJobs = (counts: unknown, record: StepRecord) =>
      Object.defineProperty(counts, 'jobs', { value: () => this.#children(record) });
    return this.#reachWait(name, 'runMany', prepare, withJobs);
  }

  /** A done job's children can be pruned, and after a retry from a later step they would pass for cancelled. */
  async *#children({ name, number, generation, value }: StepRecord) {
    const retriedSince = generation < this.wiring.attempt.job.generation;
    let { cancelled } = JSON.parse(value!) as { cancelled: number };
    for await (const child of this.related(number)) {
      if (retriedSince && child.status === 'cancelled' && --cancelled < 0) {
        await this.#refuse(stepError('NOT_FOUND', name, 'has children that are gone. Retry the job from this step'));
      }
      yield child;
    }
  }

  /** Pages through a step's children, or with 0 the job's dependencies. The job is not suspended during a read. */
  async *related(step: number) {
    const pages = this.workflow.store.related(step)[Symbol.asyncIterator]();
    for (;;) {
      const next = await (this.#enclosed ? pages.next() : this.workflow.read(pages.next()));
      if (next.done) return;
      yield next.value;
    }
  }

  /** The handler threw this. If a replay could only throw it again, the job fails for good. */
  handlerThrew(error: unknown): void {
    const name = this.#thrown.get(error as object);
    if (name !== undefined) return this.wiring.attempt.decide(stepFailure(name, error));
    const { cause, errors } = Object(error) as { cause?: unknown; errors?: unknown };
    const inner: unknown = Array.isArray(errors) ? errors.find((each) => this.#thrown.has(each as object)) : cause;
    if (this.#thrown.has(inner as object)) this.wiring.attempt.decide(finalFailure(error));
  }

  /** The attempt is given up after its timeout, which costs each running step a try. */
  abandon(reason: TickrowError) {
    this.#runner.abandon(reason);
    return this.workflow.abandon();
  }

  #reach(name: string, kind: StepKind, prepare: Prepare, decorate?: Decorate): Promise<unknown> {
    let start;
    try {
      if (typeof name !== 'string') {
        throw new TickrowError('INVALID_ARGUMENT', `job.${kind} takes the step’s name first, as in ${USAGE[kind]}`);
      }
      validate(stepName, name, `job.${kind}: name`);
      const obstacle = this.#obstacleToSteps();
      if (obstacle) throw stepError('CONFLICT', name, obstacle);
      start = withUsage(() => prepare(`job.${kind} ${name}`), kind);
    } catch (error) {
      return this.#refuse(error);
    }
    const result = this.workflow.reach(name, kind, start).then((record) => {
      if (record.status === 'failed') throw this.#errorOf(record);
      try {
        const value = decodeJson(record.value, `value of step ${JSON.stringify(name)}`);
        return decorate ? decorate(value, record) : value;
      } catch (error) {
        return this.workflow.fail(error);
      }
    });
    // The handler may await it later, or never.
    result.catch(() => {});
    return result;
  }

  /** Whether the caller is inside a `withLock` of the handler's own. */
  get #insideLock(): boolean {
    const lock = heldLock();
    return lock !== undefined && lock !== this.wiring.outerLock;
  }

  /** Whether the caller is inside a step, a transaction or a lock, which a promise that never settles would keep open. */
  get #enclosed(): boolean {
    return this.#runner.outerStep !== undefined || this.wiring.attempt.transaction !== undefined || this.#insideLock;
  }

  #obstacleToSteps(): string | undefined {
    const { attempt } = this.wiring;
    if (this.#runner.outerStep !== undefined) {
      return `is inside step ${JSON.stringify(this.#runner.outerStep)}. Call it from the handler itself`;
    }
    if (this.#insideLock) {
      return 'is inside withLock, which would keep the lock while the job waits or retries. Take the lock inside a step';
    }
    if (attempt.committed) return `comes after job.transaction, which has finished the job. ${MID_WORKFLOW}`;
    return attempt.transaction && `is inside job.transaction, which finishes the job. ${MID_WORKFLOW}`;
  }

  /** If `job.transaction` is not allowed now, returns the promise to hand to its caller. */
  refuseTransaction(): Promise<never> | undefined {
    if (this.workflow.suspended) return this.workflow.late();
    const outer = this.#runner.outerStep;
    return outer === undefined
      ? undefined
      : this.#refuse(
          stepError('CONFLICT', outer, `calls job.transaction, which would finish the job. ${MID_WORKFLOW}`),
        );
  }

  /** Fails the job. The call's promise never settles, except inside a step, a transaction or a lock, where it rejects. */
  #refuse(error: unknown): Promise<never> {
    const { attempt } = this.wiring;
    // The job is already done and cannot fail, so its log is the only place to report the refused step.
    if (attempt.committed) attempt.output.log.error((error as Error).message);
    const pending = this.workflow.fail<never>(error);
    if (!this.#enclosed) return pending;
    const rejected = Promise.reject(error as Error);
    rejected.catch(() => {});
    return rejected;
  }

  #reachWait(name: string, kind: StepKind, prepare: Prepare, decorate?: Decorate): Promise<unknown> {
    const prepareWait: Prepare = (what) => {
      if (this.wiring.attempt.handling.task.settings.onCrash === 'fail') {
        const problem = `would suspend the job and start it again, which onCrash: 'fail' forbids`;
        throw stepError('CONFLICT', name, `${problem}. Leave that option out`);
      }
      return prepare(what);
    };
    return this.#reach(name, kind, prepareWait, decorate);
  }

  #errorOf({ name, kind, error }: StepRecord): TickrowError {
    const recorded = JSON.parse(error!) as RecordedError;
    const thrown =
      kind === 'run'
        ? new TickrowError(recorded.code === 'CANCELLED' ? 'CANCELLED' : 'JOB_FAILED', recorded.message)
        : new TickrowError('STEP_FAILED', recorded.message, { cause: recorded });
    this.#thrown.set(thrown, name);
    return Object.assign(thrown, { step: name });
  }

  async #startWait(step: Step, changes: Partial<StepRecord>, wake: WakeTime | undefined): Promise<void> {
    await this.workflow.store.save(this.workflow.write(step, changes, wake));
    this.workflow.await(step);
  }

  async #startChildren(step: Step, task: Task | string, payloads: unknown[], options?: ChildrenOptions): Promise<void> {
    try {
      await this.workflow.store.startChildren(this.workflow.write(step, {}), { task, payloads, options });
      this.workflow.await(step);
    } catch (error) {
      const refused = !(error instanceof TickrowError) || REFUSED_CHILDREN.includes(error.code);
      if (!refused) throw error;
      this.wiring.attempt.decide(stepFailure(step.record.name, error));
      this.workflow.stop(error);
    }
  }
}

/** Adds an example to an error about the arguments, since the most common mistake is to leave out the name. */
function withUsage<T>(check: () => T, kind: StepKind): T {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof TickrowError) || error.code !== 'INVALID_ARGUMENT') throw error;
    throw new TickrowError(error.code, `${error.message}. Call it as ${USAGE[kind]}`);
  }
}
