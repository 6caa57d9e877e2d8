import { AsyncLocalStorage } from 'node:async_hooks';
import type { Knex } from 'knex';
import { z } from 'zod';
import type { Attempt } from '../engine/attempt.ts';
import { through } from '../engine/middleware.ts';
import { backoff, DEFAULT_BACKOFF, retryDelay } from '../model/backoff.ts';
import { TickrowError } from '../model/errors.ts';
import type { StepMiddleware } from '../model/job.ts';
import { encodeResult } from '../model/json.ts';
import { recordError } from '../model/recorded-error.ts';
import type { StepRecord, StepTry } from '../model/step.ts';
import { taskOptions } from '../model/task.ts';
import { aFunction, validate } from '../model/validate.ts';
import type { Logger } from '../runtime/logger.ts';
import { isFinal } from '../store/handler-pool.ts';
import type { StepStore } from './step-store.ts';
import type { Step } from './step-ledger.ts';
import type { Workflow } from './workflow.ts';

export type Work = (...given: unknown[]) => unknown;

const stepOptions = z.strictObject({
  maxAttempts: taskOptions.maxAttempts,
  backoff: backoff.optional(),
  retryIf: aFunction<(error: unknown) => unknown>().optional(),
});

type Retries = z.output<typeof stepOptions>;

export const readRetries = (options: unknown, what: string): Retries =>
  options === undefined ? {} : validate(stepOptions, options, what);

/** The step whose function is running. It costs a process nothing until that has run a step. */
const insideStep = new AsyncLocalStorage<{ attempt: Attempt; name: string }>();

export interface RunnerWiring {
  attempt: Attempt;
  store: StepStore;
  middleware: readonly StepMiddleware[];
  log: Logger;
}

/** Runs the functions of `job.step` and `job.transactionStep`, one try each, and records how they ended. */
export class StepRunner {
  /** The steps whose functions are running, each with what charges it for a timeout. */
  readonly #running = new Set<(reason: TickrowError) => void>();

  constructor(
    private readonly wiring: RunnerWiring,
    private readonly workflow: Workflow,
  ) {}

  /** The name of the step whose function the caller is part of. */
  get outerStep(): string | undefined {
    const outer = insideStep.getStore();
    return outer?.attempt === this.wiring.attempt ? outer.name : undefined;
  }

  async run(step: Step, work: Work, retries: Retries): Promise<void> {
    const ended = await this.#try(step, retries, async (context) => ({
      value: await this.#call(context, () => work(context)),
    }));
    const json = ended && this.#encode(step, ended.value);
    if (json !== undefined) await this.workflow.settle(step, { value: json, error: null }, step.record.tries + 1);
  }

  async runInTransaction(step: Step, work: Work, retries: Retries): Promise<void> {
    const failure = await this.#try(step, retries, (context, abandoned) =>
      this.#commitStep(step, context, work, abandoned),
    );
    if (failure) throw failure.error;
  }

  /** Charges each running step a try. */
  abandon(reason: TickrowError): void {
    for (const charge of this.#running) charge(reason);
  }

  /** Rejects with the step's own error. A failure to store its record is returned instead. */
  async #commitStep(step: Step, context: StepTry, run: Work, abandoned: Promise<never>) {
    let settlement: ReturnType<Workflow['prepareSettlement']> | undefined;
    let running = false;
    const work = async (trx: Knex.Transaction) => {
      running = true;
      const value = await this.#call(context, () => run(trx, context));
      running = false;
      const json = this.#encode(step, value);
      if (json === undefined) throw new TickrowError('CONFLICT', 'The job has failed');
      return (settlement = this.workflow.prepareSettlement(step, { value: json, error: null }, context.attempt)).write;
    };
    try {
      await this.workflow.store.transact(work, abandoned);
      return settlement!.stored();
    } catch (error) {
      const endedByStep = error instanceof TickrowError && error.code === 'CONFLICT';
      // Otherwise the commit may have happened, and only a replay can tell.
      if (!running && !endedByStep) return { error };
      settlement?.withdraw();
      throw error;
    }
  }

  #call(context: StepTry, work: () => unknown): unknown {
    const { attempt, middleware } = this.wiring;
    const call = middleware.length ? () => through(middleware, context, work) : work;
    return insideStep.run({ attempt, name: context.name }, call);
  }

  /** Makes one try of a step, and records it if it fails. Resolves to undefined then. */
  async #try<T>(step: Step, retries: Retries, work: (context: StepTry, abandoned: Promise<never>) => Promise<T>) {
    const { attempt, store } = this.wiring;
    let abandon: ((reason: TickrowError) => void) | undefined;
    const abandoned = step.record.kind === 'step' ? undefined : new Promise<never>((_, reject) => (abandon = reject));
    const charge = (reason: TickrowError) => {
      abandon?.(reason);
      this.#failed(step, retries, reason).catch(() => {});
    };
    this.#running.add(charge);
    try {
      return await work(new Try(attempt, store, step.record), abandoned!);
    } catch (error) {
      this.#running.delete(charge);
      await this.#failed(step, retries, error);
      return undefined;
    } finally {
      this.#running.delete(charge);
    }
  }

  async #failed(step: Step, retries: Retries, thrown: unknown): Promise<void> {
    const { attempt, log } = this.wiring;
    const { settings } = attempt.handling.task;
    const reason = attempt.abortReason;
    // Stopping, cancellation, a lost claim, job.snooze and job.fail are never a step's error.
    if (attempt.outcome || (reason && reason.code !== 'TIMEOUT')) return this.workflow.stop(reason ?? thrown);

    const error = reason ?? thrown;
    const tries = step.record.tries + 1;
    const maxAttempts = settings.onCrash === 'fail' ? 1 : (retries.maxAttempts ?? settings.maxAttempts);
    const report = (err: unknown) =>
      log.error({ ...attempt.describe(), step: step.record.name, err }, 'A step’s retryIf or backoff threw');
    if (tries < maxAttempts && !isFinal(thrown) && wantsRetry(retries, error, report)) {
      const wait = retryDelay(retries.backoff ?? settings.backoff ?? DEFAULT_BACKOFF, tries, error, report);
      if (reason) this.workflow.stop(reason);
      return this.workflow.backOff(step, error, tries, wait);
    }
    // The handler gets the error in a new run, whose signal has not been aborted.
    if (reason && settings.onCrash === 'retry') this.workflow.stop(reason, { kind: 'replay' });
    return this.workflow.settle(step, { value: null, error: JSON.stringify(recordError(error)) }, tries);
  }

  /** Fails the job, and returns undefined, if the value cannot be stored. */
  #encode(step: Step, value: unknown): string | null | undefined {
    try {
      const json = encodeResult(value, `The value of step ${JSON.stringify(step.record.name)}`);
      this.workflow.ledger.reserve(step, json);
      return json;
    } catch (error) {
      void this.workflow.fail(error);
      return undefined;
    }
  }
}

function wantsRetry({ retryIf }: Retries, error: unknown, report: (error: unknown) => void): boolean {
  try {
    return retryIf ? Boolean(retryIf(error)) : true;
  } catch (thrown) {
    report(thrown);
    return true;
  }
}

/** Most steps use neither their key nor the signal, so those are made on demand. */
class Try implements StepTry {
  readonly name: string;
  readonly attempt: number;
  readonly #of: Attempt;
  readonly #store: StepStore;
  readonly #generation: number;

  constructor(attempt: Attempt, store: StepStore, { name, tries, generation }: StepRecord) {
    this.name = name;
    this.attempt = tries + 1;
    this.#of = attempt;
    this.#store = store;
    this.#generation = generation;
  }

  get key() {
    return this.#store.keyOf(this.name, this.#generation);
  }

  get signal() {
    return this.#of.signal;
  }

  get jobId() {
    return String(this.#of.job.id);
  }

  get task() {
    return this.#of.handling.task.name;
  }
}
