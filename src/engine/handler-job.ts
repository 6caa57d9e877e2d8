import { heldLock } from '../locks/scope.ts';
import type { Duration } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Job } from '../model/job.ts';
import { tryJson } from '../model/json.ts';
import { finalFailure } from '../model/outcome.ts';
import { snoozeOutcome, type SnoozeOptions } from '../model/snooze.ts';
import type { ChildrenOptions, StepState } from '../model/step.ts';
import { JobSteps } from '../workflows/job-steps.ts';
import type { Interrupt } from '../workflows/workflow.ts';
import type { Attempt } from './attempt.ts';
import type { Executor } from './execute.ts';
import { runTransaction } from './job-transaction.ts';

/** What the handler is given. Its functions are getters, so that they can be destructured. */
export class HandlerJob implements Job {
  readonly id: string;
  readonly task: string;
  readonly attempt: number;
  readonly period: Date | null;
  readonly schedule: string | null;
  readonly #of: Attempt;
  readonly #payload: unknown;
  readonly #executor: Executor;
  readonly #records?: StepState[];
  #interrupt?: Interrupt;
  #outerLock: unknown;
  #meta?: Job['meta'];

  constructor(attempt: Attempt, payload: unknown, executor: Executor, records?: StepState[]) {
    const { job, handling } = attempt;
    this.id = String(job.id);
    this.task = handling.task.name;
    this.attempt = job.attempt;
    // A cron handler is promised a period, even for a job that was enqueued by hand.
    this.period = job.period ?? (handling.schedule ? new Date() : null);
    this.schedule = job.schedule;
    this.#of = attempt;
    this.#payload = payload;
    this.#executor = executor;
    this.#records = records;
  }

  /** Calls the handler. The promise settles as the handler's does, once its steps are stored, unless they end the run first. */
  static call(job: HandlerJob): Promise<unknown> {
    const attempt = job.#of;
    job.#outerLock = heldLock();
    return new Promise((resolve, reject) => {
      job.#interrupt = { resolve, reject };
      const threw = (error: unknown) => {
        // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- a handler may throw anything
        const fail = () => reject(error);
        if (!attempt.steps) return fail();
        attempt.steps.handlerThrew(error);
        attempt.steps.workflow.handlerEnded(fail);
      };
      const returned = (value: unknown) =>
        attempt.steps ? attempt.steps.workflow.handlerEnded(() => resolve(value)) : resolve(value);
      try {
        Promise.resolve(attempt.handling.handler(job.#payload, job)).then(returned, threw);
      } catch (error) {
        threw(error);
      }
    });
  }

  /** For a handler in another process, whose turn takes a round trip. A job that is not the engine's needs none. */
  static pace(job: Job, turn: () => Promise<void>): void {
    if (#of in job) job.#of.turn = turn;
  }

  get #steps(): JobSteps {
    const attempt = this.#of;
    if (attempt.steps) return attempt.steps;
    if (!this.#interrupt || attempt.state.is === 'ended') {
      throw new TickrowError(
        'CONFLICT',
        'Steps can be used only while the handler is running: call them from it, and await them',
      );
    }
    return (attempt.steps = new JobSteps({
      attempt,
      store: this.#executor.openSteps(attempt),
      interrupt: this.#interrupt,
      records: this.#records ?? [],
      middleware: this.#executor.stepMiddleware,
      log: this.#executor.log,
      outerLock: this.#outerLock,
    }));
  }

  get step() {
    return ((name, work, options) => this.#steps.step(name, work, options)) as Job['step'];
  }

  get transactionStep() {
    return ((name, work, options) => this.#steps.transactionStep(name, work, options)) as Job['transactionStep'];
  }

  get sleep() {
    return ((name, until) => this.#steps.sleep(name, until)) as Job['sleep'];
  }

  get waitFor() {
    return ((name, options) => this.#steps.waitFor(name, options)) as Job['waitFor'];
  }

  get run() {
    return ((name, task, payload, options) => this.#steps.run(name, task, payload, options)) as Job['run'];
  }

  get runMany() {
    return ((name, task, payloads, options) =>
      this.#steps.runMany(name, task, payloads, options as ChildrenOptions)) as Job['runMany'];
  }

  get dependencies() {
    return (() => this.#steps.related(0)) as Job['dependencies'];
  }

  // Getters, so that a hook which logs the job does not log these.
  get payload() {
    return this.#payload;
  }

  get meta() {
    return (this.#meta ??= { ...tryJson<object>(this.#of.job.meta) });
  }

  get signal() {
    return this.#of.signal;
  }

  get ended() {
    return this.#of.ended;
  }

  get log() {
    return this.#of.output.log;
  }

  get progress() {
    return this.#of.output.progress;
  }

  get transaction(): Job['transaction'] {
    return (work, options?: unknown) => runTransaction(this.#of, this.#executor.transact, work, options);
  }

  get snooze() {
    return (when: Duration | Date, options?: SnoozeOptions): never => {
      this.#of.decide(snoozeOutcome(when, options));
      throw new TickrowError('STOPPED', 'job.snooze ends the handler by throwing');
    };
  }

  get snoozed() {
    return this.#of.outcome?.kind === 'snooze';
  }

  get fail() {
    return (reason: string | Error): never => {
      const value =
        reason && typeof reason === 'object'
          ? reason
          : new TickrowError('JOB_FAILED', String(reason ?? 'job.fail was called'));
      this.#of.decide(finalFailure(value));
      throw value;
    };
  }
}
