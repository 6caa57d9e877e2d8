import { z } from 'zod';
import { jobOptions, type JobOptions } from '../model/enqueue-options.ts';
import { TickrowError } from '../model/errors.ts';
import { encodePayload } from '../model/json.ts';
import { checkPayload, resolveTask, type Task } from '../model/task.ts';
import { aFunction, validate } from '../model/validate.ts';
import type { Context } from '../store/context.ts';
import { addJobs, addJobsWith, isPlain, type Enqueued } from '../store/jobs/add.ts';
import { checkHostTransaction, hostWriter, type HostTransaction } from '../store/jobs/host.ts';
import type { NewJob } from '../store/jobs/insert.ts';
import { Merger } from './merger.ts';

const MOST_JOBS = 1_000_000;
const MOST_EDGES = 1_000_000;

export interface EnqueueOptions extends JobOptions {
  /** Adds the job inside this open transaction, so that it exists only if that commits. Never a pool. */
  transaction?: HostTransaction;
}

export interface EnqueueManyOptions<Payload = unknown> extends EnqueueOptions {
  /** Gives one job options of its own, over those for all. */
  each?: (payload: Payload, index: number) => JobOptions | undefined;
}

/** A task whose payload may be `undefined` can be enqueued without one. */
type Arguments<Input> = undefined extends Input
  ? [payload?: NoInfer<Input>, options?: EnqueueOptions]
  : [payload: NoInfer<Input>, options?: EnqueueOptions];

export interface Producer {
  /** Adds a job, and resolves once it is committed. */
  enqueue<Input = unknown>(task: Task<Input, unknown> | string, ...rest: Arguments<Input>): Promise<Enqueued>;
  /** Adds all of the jobs or none, and gives their ids in order. */
  enqueueMany<Input = unknown>(
    task: Task<Input, unknown> | string,
    payloads: readonly NoInfer<Input>[],
    options?: EnqueueManyOptions<NoInfer<Input>>,
  ): Promise<Enqueued[]>;
}

const manyPayloads = z.custom<unknown[]>(Array.isArray, 'expected an array of payloads');
const eachOption = aFunction<NonNullable<EnqueueManyOptions['each']>>().optional();

function readOptions(options: EnqueueOptions | undefined, what: string) {
  if (options === undefined) return {};
  if (typeof options !== 'object' || options === null)
    throw new TickrowError('INVALID_ARGUMENT', `${what}: expected an object of options`);
  const { transaction, ...rest } = options;
  if (transaction !== undefined) checkHostTransaction(transaction);
  return { transaction, given: rest, settings: validate(jobOptions, rest, what) };
}

/** Jobs behind an earlier one of the same key start out held, so that no claim has to set them aside one by one. */
function holdFollowers(jobs: NewJob[]): void {
  const keys = new Set<string>();
  for (const job of jobs) {
    if (job.concurrencyKey === undefined || job.delay || job.runAt !== undefined || !isPlain(job)) continue;
    if (keys.has(job.concurrencyKey)) job.held = true;
    else keys.add(job.concurrencyKey);
  }
}

export function createProducer({ store, signals }: Context, known: (name: string) => Task | undefined): Producer {
  // Apart, so that a key which an open transaction has locked holds up no plain job.
  const [plain, locking] = [new Merger(store.client), new Merger(store.client)];

  function announce(jobs: NewJob[]) {
    let lane = Infinity;
    for (const job of jobs) if (!job.delay) lane = Math.min(lane, -(job.priority ?? 0));
    if (lane !== Infinity)
      signals.added(
        jobs[0]!.task,
        lane,
        jobs.some((job) => job.runAt !== undefined),
      );
    if (jobs.some((job) => job.delay || job.runAt !== undefined)) signals.changed();
  }

  async function addInside(transaction: HostTransaction, jobs: NewJob[]) {
    const results = await addJobsWith(hostWriter(transaction, await store.ready()), jobs);
    // Only knex tells when it has committed. The probe finds the others.
    if ('executionPromise' in transaction)
      transaction.executionPromise.then(
        () => announce(jobs),
        () => {},
      );
    return results;
  }

  return {
    async enqueue(named: Task | string, payload?: unknown, options?: EnqueueOptions) {
      const task = resolveTask(named, known);
      const { transaction, settings } = readOptions(options, 'enqueue');
      const job = { task: task.name, payload: encodePayload(payload), ...settings };
      const checked = checkPayload(task, payload);
      if (checked instanceof Promise) await checked;
      if (transaction) return (await addInside(transaction, [job]))[0]!;
      const result = await (isPlain(job) ? plain : locking).add(job);
      announce([job]);
      return result;
    },

    async enqueueMany(named: Task | string, payloads: unknown, options?: EnqueueManyOptions<never>) {
      const task = resolveTask(named, known);
      const list = validate(manyPayloads, payloads, 'enqueueMany');
      if (list.length > MOST_JOBS)
        throw new TickrowError('TOO_LARGE', 'enqueueMany takes at most 1,000,000 jobs a call');
      const { each, ...forAll } = options ?? {};
      const optionsOf = validate(eachOption, each, 'enqueueMany: each');
      const { transaction, given, settings } = readOptions(forAll, 'enqueueMany');

      const jobs: NewJob[] = [];
      let edges = 0;
      for (let index = 0; index < list.length; index++) {
        const payload = list[index];
        const what = `payloads[${index}]`;
        const own = optionsOf
          ? validate(jobOptions, { ...given, ...optionsOf(payload, index) }, `enqueueMany: options of ${what}`)
          : settings;
        jobs.push({ task: task.name, payload: encodePayload(payload, what), ...own });
        edges += own?.dependsOn?.length ?? 0;
        if (edges > MOST_EDGES)
          throw new TickrowError('TOO_LARGE', 'enqueueMany takes at most 1,000,000 dependencies a call');
        const checked = checkPayload(task, payload, what);
        if (checked instanceof Promise) await checked;
      }
      if (jobs.length === 0) return [];
      holdFollowers(jobs);
      if (transaction) return addInside(transaction, jobs);
      const results = await addJobs(store.client, jobs);
      announce(jobs);
      return results;
    },
  };
}
