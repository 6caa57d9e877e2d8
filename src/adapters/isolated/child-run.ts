// One run of the handler, in the child: the `job` that it gets, and the server's requests meanwhile.
import type { StandardSchemaV1 } from '@standard-schema/spec';
import { AsyncLocalStorage } from 'node:async_hooks';
import { inspect } from 'node:util';
import { TickrowError } from '../../model/errors.ts';
import { LOG_LEVELS, type JobLog, type LogLevel } from '../../model/job.ts';
import { encodePayload } from '../../model/json.ts';
import { checkNotificationData } from '../../model/payload.ts';
import { recordError } from '../../model/recorded-error.ts';
import type { ChildrenOptions, StepContext, StepOptions, WaitForOptions, WaitResult } from '../../model/step.ts';
import type { Task } from '../../model/task.ts';
import {
  packError,
  packValue,
  unpackError,
  type Call,
  type FromRun,
  type JobData,
  type PackedError,
  type Result,
  type ToRun,
} from './messages.ts';

export type ModuleHandler = (...args: unknown[]) => unknown;

/** The parts of a call that stay here. */
interface Kept extends Pick<StepOptions, 'retryIf' | 'backoff'> {
  work?: (context: StepContext) => unknown;
  schema?: StandardSchemaV1;
}

interface OpenCall extends Kept {
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

const insideStep = new AsyncLocalStorage<number>();
const isFunction = (value: unknown) => typeof value === 'function';
const never = () => new Promise<never>(() => {});

/** The handler may await it later, or never. */
function handled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

/** Anything may be logged, but only data can be sent. */
function loggable(value: unknown): unknown {
  if (value === undefined) return value;
  try {
    return JSON.parse(
      JSON.stringify(value, (_, inner: unknown) => (inner instanceof Error ? recordError(inner) : inner)),
    );
  } catch {
    return { value: inspect(value) };
  }
}

export class ChildRun {
  readonly #controller = new AbortController();
  readonly #calls = new Map<number, OpenCall>();
  /** The engine knows its own errors by identity, so the server is told which one has come back. */
  readonly #origins = new WeakMap<object, 'abort' | number>();
  #lastNumber = 0;
  #snoozed = false;

  constructor(private readonly send: (message: FromRun) => void) {}

  async start(handler: ModuleHandler, leading: unknown[], data: JobData): Promise<void> {
    const result = await this.#resultOf(() => handler(...leading, this.#createJob(data)));
    this.send({ kind: 'ended', result });
  }

  receive(message: Exclude<ToRun, { kind: 'start' | 'forget' }>): void {
    if (message.kind === 'abort') return this.#controller.abort(this.#adopt(message.reason, 'abort'));
    if ('request' in message) {
      return void this.#serve(message).then((result) => this.send({ kind: 'reply', request: message.request, result }));
    }
    const call = this.#calls.get(message.call)!;
    this.#calls.delete(message.call);
    if (message.kind === 'resolve') call.resolve(message.value);
    else call.reject(this.#adopt(message.error, message.call));
  }

  async #serve(message: Extract<ToRun, { request: number }>): Promise<Result> {
    // By then the handler has had its turn with whatever came before.
    if (message.kind === 'ping') return new Promise((resolve) => setImmediate(resolve, { is: 'json', json: null }));
    const call = this.#calls.get(message.call)!;
    if (message.kind === 'work') return this.#work(call, message);
    return this.#resultOf(async () => {
      const { issues, ...checked } = await call.schema!['~standard'].validate(message.value);
      const keysOf = ({ path }: StandardSchemaV1.Issue) =>
        path?.map((key) => (typeof key === 'object' ? key.key : key));
      return issues ? { issues: issues.map((issue) => ({ message: issue.message, path: keysOf(issue) })) } : checked;
    });
  }

  async #work(
    { work, retryIf, backoff }: Kept,
    { call, key, attempt }: Extract<ToRun, { kind: 'work' }>,
  ): Promise<Result> {
    try {
      return packValue(await insideStep.run(call, work!, { key, attempt, signal: this.#controller.signal }));
    } catch (error) {
      const failure = { is: 'error', error: this.#pack(error) } as const;
      try {
        const retry = !isFunction(retryIf) || Boolean(retryIf(error));
        return { ...failure, retry, delay: retry && isFunction(backoff) ? backoff(attempt, error) : undefined };
      } catch (thrown) {
        this.send({ kind: 'log', level: 'error', args: ['A step’s retryIf or backoff threw', loggable(thrown)] });
        return failure;
      }
    }
  }

  async #resultOf(work: () => unknown): Promise<Result> {
    try {
      return packValue(await work());
    } catch (error) {
      return { is: 'error', error: this.#pack(error) };
    }
  }

  #adopt(packed: PackedError, origin: 'abort' | number): Error {
    const error = unpackError(packed);
    this.#origins.set(error, origin);
    return error;
  }

  #pack(thrown: unknown): PackedError {
    const { cause, errors } = Object(thrown) as { cause?: unknown; errors?: unknown };
    const candidates = [thrown, cause, ...(Array.isArray(errors) ? (errors as unknown[]) : [])] as object[];
    const known = candidates.find((candidate) => this.#origins.has(candidate));
    return { ...packError(thrown), origin: known && { of: this.#origins.get(known)!, isWrapped: known !== thrown } };
  }

  #call(details: Call, kept: Kept = {}, call = ++this.#lastNumber): Promise<unknown> {
    return handled(
      new Promise((resolve, reject) => {
        this.#calls.set(call, { ...kept, resolve, reject });
        try {
          this.send({ kind: 'call', call, inside: insideStep.getStore(), details });
        } catch {
          // The error would quote the value.
          this.#refuse(`job.${details.method}: an argument holds a function, or something else that is not data`);
        }
      }),
    );
  }

  #fail(reason: unknown): void {
    this.send({ kind: 'fail', reason: typeof reason === 'string' ? reason : packError(reason) });
  }

  /** As in the server, the job fails for good and the handler never sees the error. */
  #failUnseen(error: unknown): Promise<never> {
    this.#fail(error);
    this.send({ kind: 'ended', result: { is: 'error', error: packError(error) } });
    return never();
  }

  #refuse(message: string): never {
    const error = new TickrowError('INVALID_ARGUMENT', message);
    this.#fail(error);
    throw error;
  }

  async #step(name: string, work: Kept['work'], given?: StepOptions) {
    if (!isFunction(work)) this.#refuse(`job.step ${name}: expected a function`);
    const { retryIf, backoff } = given ?? {};
    const [hasRetryIf, hasBackoff] = [isFunction(retryIf), isFunction(backoff)];
    const options = { ...given, ...(hasRetryIf && { retryIf: undefined }), ...(hasBackoff && { backoff: undefined }) };
    return this.#call({ method: 'step', name, options, hasRetryIf, hasBackoff }, { work, retryIf, backoff });
  }

  async #waitFor(name: string, options?: WaitForOptions<unknown>) {
    const { schema, ...argument } = options ?? {};
    const result = (await this.#call({ method: 'waitFor', name, argument })) as WaitResult;
    if (!schema || result.timedOut) return result;
    try {
      return { timedOut: false, data: await checkNotificationData(schema, name, result.data) };
    } catch (error) {
      return this.#failUnseen(error);
    }
  }

  async #run(method: 'run' | 'runMany', name: string, given: Task | string, payload: unknown, all?: ChildrenOptions) {
    const { each: optionsOf, ...options } = all ?? {};
    const payloads = Array.isArray(payload) && method === 'runMany' ? (payload as unknown[]) : [payload];
    const each = optionsOf && payloads.map(optionsOf);
    try {
      // The server would get an instance of a class as a plain object, without its private fields, and accept it.
      payloads.forEach((one, index) => encodePayload(one, `job.${method} ${name}: payloads[${index}]`));
      for (const own of [options, ...(each ?? [])]) encodePayload(own?.meta, `job.${method} ${name}: meta`);
    } catch (error) {
      // Inside a step the server refuses the call in any case, and rejects it so that the step can end.
      if (insideStep.getStore() === undefined) return this.#failUnseen(error);
    }
    const { schema, backoff, ...settings } =
      (given as Partial<Task> | undefined)?.settings ?? ({} as Partial<Task['settings']>);
    const task = typeof given === 'object' ? { name: given.name, settings } : given;
    const call = ++this.#lastNumber;
    const result = await this.#call(
      { method, name, task, hasSchema: !!schema, payload, options, each },
      { schema },
      call,
    );
    return method === 'run' ? result : Object.defineProperty(result, 'jobs', { value: () => this.#related(call) });
  }

  async *#related(source?: number) {
    const iterator = ++this.#lastNumber;
    for (;;) {
      const next = (await this.#call({ method: 'next', iterator, source })) as IteratorResult<unknown>;
      if (next.done) return;
      yield next.value;
    }
  }

  #createJob(data: JobData) {
    const logAt =
      (level: LogLevel) =>
      (...args: unknown[]) =>
        this.send({ kind: 'log', level, args: args.map(loggable) });
    const refusing = (method: string) => async () =>
      this.#refuse(`job.${method} does not work in an isolated handler. Return the data, and write it in the server`);
    const hasSnoozed = () => this.#snoozed;
    return {
      ...data,
      signal: this.#controller.signal,
      log: Object.assign(
        logAt('info'),
        Object.fromEntries(LOG_LEVELS.map((level) => [level, logAt(level)])),
      ) as unknown as JobLog,
      progress: (...args: unknown[]) => this.send({ kind: 'progress', args }),
      get snoozed() {
        return hasSnoozed();
      },
      snooze: (...args: unknown[]) => {
        this.#snoozed = true;
        this.send({ kind: 'snooze', args });
        throw new TickrowError('STOPPED', 'job.snooze ends the handler by throwing');
      },
      fail: (reason: unknown = 'job.fail was called') => {
        this.#fail(reason);
        throw reason instanceof Error ? reason : new TickrowError('JOB_FAILED', String(reason));
      },
      transaction: refusing('transaction'),
      transactionStep: refusing('transactionStep'),
      step: (name: string, work: Kept['work'], options?: StepOptions) => handled(this.#step(name, work, options)),
      sleep: (name: string, argument: unknown) => this.#call({ method: 'sleep', name, argument }),
      waitFor: (name: string, options?: WaitForOptions<unknown>) => handled(this.#waitFor(name, options)),
      run: (name: string, task: Task | string, payload?: unknown, options?: ChildrenOptions) =>
        handled(this.#run('run', name, task, payload, options)),
      runMany: (name: string, task: Task | string, payloads: unknown, options?: ChildrenOptions) =>
        handled(this.#run('runMany', name, task, payloads, options)),
      dependencies: () => this.#related(),
    };
  }
}
