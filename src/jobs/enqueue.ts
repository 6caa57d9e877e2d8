import {
  conflictIn,
  encodeMeta,
  jobOptions,
  manyPayloads,
  type JobOptions,
  type JobSettings,
  type Meta,
} from '../model/enqueue-options.ts';
import { TickrowError } from '../model/errors.ts';
import { payloadToStore } from '../model/payload.ts';
import type { Json } from '../model/step.ts';
import { resolveTask, type Task } from '../model/task.ts';
import { aFunction, validate } from '../model/validate.ts';
import type { Enqueued } from '../store/jobs/add.ts';
import { driverOf, type HostTransaction } from '../store/jobs/host.ts';
import type { NewJob } from '../store/jobs/insert.ts';
import type { Destination } from './destination.ts';
import { EnqueueHooks, type BeforeEnqueue } from './enqueue-hooks.ts';

const MOST_JOBS = 1_000_000;
const MOST_EDGES = 1_000_000;

export interface EnqueueOptions extends JobOptions {
  /** Adds the job inside this open transaction, so that it exists only if that commits. Never a pool. */
  transaction?: HostTransaction;
}

export interface EnqueueManyOptions<Payload = unknown> extends EnqueueOptions {
  /** Returns one job's own options, which override those for all. Its `meta` is added to theirs. */
  each?: (payload: Payload, index: number) => JobOptions | undefined;
}

/** A task whose payload may be `undefined` can be enqueued without one. */
type Arguments<Input> = undefined extends Input
  ? [payload?: NoInfer<Input>, options?: EnqueueOptions]
  : [payload: NoInfer<Input>, options?: EnqueueOptions];

export interface Producer {
  /** Adds a job, and resolves once it is committed. */
  enqueue<Input = unknown, Result = unknown>(
    task: Task<Input, unknown, Result> | string,
    ...rest: Arguments<Input>
  ): Promise<Enqueued<Json<Result>>>;
  /** Adds all of the jobs or none, and returns their ids in order. */
  enqueueMany<Input = unknown, Result = unknown>(
    task: Task<Input, unknown, Result> | string,
    payloads: readonly NoInfer<Input>[],
    options?: EnqueueManyOptions<NoInfer<Input>>,
  ): Promise<Enqueued<Json<Result>>[]>;
  /** Runs `hook` for each such call, in the caller's async context, to add to `meta`. Returns a function that removes it. */
  beforeEnqueue(hook: BeforeEnqueue): () => void;
}

const eachOption = aFunction<NonNullable<EnqueueManyOptions['each']>>().optional();

/** A Date or a promise has no keys, and would pass for no options at all. */
function asOptions<Options extends object>(options: Options | undefined, what: string): Partial<Options> {
  if (options === undefined) return {};
  if ('query' in Object(options) || 'isTransaction' in Object(options)) {
    throw new TickrowError('INVALID_ARGUMENT', `${what}: pass a transaction as an option: { transaction }`);
  }
  if (Object.prototype.toString.call(options) === '[object Object]') return options;
  throw new TickrowError('INVALID_ARGUMENT', `${what}: expected an object of options`);
}

function readOptions(options: EnqueueOptions | undefined, what: string) {
  if (options === undefined) return {};
  const { transaction, ...rest } = asOptions(options, what);
  if (transaction !== undefined) driverOf(transaction); // Refuses a pool before any work is done.
  const { meta, ...settings } = validate(jobOptions, rest, what);
  return { transaction, meta, settings };
}

function override(forAll: JobSettings | undefined, own: JobSettings): JobSettings {
  const { delay, runAt } = (own.delay ?? own.runAt) === undefined ? (forAll ?? own) : own;
  const given = Object.entries(own).filter(([, value]) => value !== undefined);
  return { ...forAll, ...Object.fromEntries(given), delay, runAt };
}

function newJob(task: Task, payload: string | null, settings?: JobSettings): NewJob {
  const conflict = conflictIn(settings, task.settings.ordered !== undefined);
  if (conflict) throw new TickrowError('INVALID_ARGUMENT', `task ${task.name}: ${conflict}`);
  return { task: task.name, payload, validated: task.settings.schema && true, ...settings };
}

/** The checked jobs of one call. */
interface Call {
  jobs: NewJob[];
  payloads: readonly unknown[];
  meta?: Meta;
  /** By index, for the jobs that have some of their own. */
  ownMeta?: Map<number, Meta>;
}

function attachMeta({ jobs, ownMeta }: Call, meta: Meta): void {
  const forAll = encodeMeta(meta);
  jobs.forEach((job, index) => {
    const own = ownMeta?.get(index);
    job.meta = own ? encodeMeta({ ...meta, ...own }) : forAll;
  });
}

type Known = (name: string) => Task | undefined;

/** Checks each call, and passes its jobs on. `known` finds the definition that this process has for a name. */
export function createProducer(destination: Destination, known?: Known, hooks = new EnqueueHooks()): Producer {
  function withMeta(call: Call, store: () => Promise<Enqueued[]>): Promise<Enqueued[]> {
    const meta = { ...call.meta };
    return hooks.around({ task: call.jobs[0]!.task, payloads: call.payloads, meta }, () => {
      attachMeta(call, meta);
      return store();
    });
  }

  return {
    beforeEnqueue: (hook) => hooks.add(hook),

    async enqueue(named: Task | string, payload?: unknown, options?: EnqueueOptions) {
      const task = resolveTask(named, known);
      const { transaction, meta, settings } = readOptions(options, 'enqueue');
      const json = payloadToStore(task, payload);
      const job = newJob(task, json instanceof Promise ? await json : json, settings);
      if (!transaction && !meta && hooks.isEmpty) return destination.addOne(job);
      const store = async () =>
        transaction ? destination.addAll([job], transaction) : [await destination.addOne(job)];
      return (await withMeta({ jobs: [job], payloads: [payload], meta }, store))[0]!;
    },

    async enqueueMany(named: Task | string, payloads: unknown, options?: EnqueueManyOptions<never>) {
      const task = resolveTask(named, known);
      const list = validate(manyPayloads, payloads, 'enqueueMany');
      if (list.length > MOST_JOBS) {
        throw new TickrowError(
          'TOO_LARGE',
          'enqueueMany takes at most 1,000,000 jobs a call. Split them over several calls',
        );
      }
      const { each, ...forAll } = asOptions(options, 'enqueueMany');
      const optionsOf = validate(eachOption, each, 'enqueueMany: each');
      const { transaction, meta, settings } = readOptions(forAll, 'enqueueMany');

      const jobs: NewJob[] = [];
      const ownMeta = new Map<number, Meta>();
      let edges = 0;
      for (let index = 0; index < list.length; index++) {
        const payload = list[index];
        const what = `payloads[${index}]`;
        let own = settings;
        if (optionsOf) {
          const where = `enqueueMany: options of ${what}`;
          const { meta, ...given } = validate(jobOptions, asOptions(optionsOf(payload, index), where), where);
          own = override(settings, given);
          if (meta) ownMeta.set(index, meta);
        }
        edges += own?.dependsOn?.length ?? 0;
        if (edges > MOST_EDGES) {
          throw new TickrowError(
            'TOO_LARGE',
            'enqueueMany takes at most 1,000,000 dependencies a call. Split the jobs over several calls',
          );
        }
        const json = payloadToStore(task, payload, what);
        jobs.push(newJob(task, json instanceof Promise ? await json : json, own));
      }
      if (jobs.length === 0) return [];
      return withMeta({ jobs, payloads: list, meta, ownMeta }, () => destination.addAll(jobs, transaction));
    },
  };
}
