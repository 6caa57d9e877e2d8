import type { Knex } from 'knex';
import { createProducer } from '../jobs/enqueue.ts';
import { TickrowError } from '../model/errors.ts';
import { decodeJson, encodePayload, encodeResult } from '../model/json.ts';
import { errorText, recordError } from '../model/recorded-error.ts';
import {
  childResult,
  notifiedWith,
  TIMED_OUT,
  type RelatedJob,
  type StepState,
  type StepWrite,
} from '../model/step.ts';
import { systemClock } from '../runtime/clock.ts';
import { checkChildren, type NewChildren, type StepStore } from '../workflows/step-store.ts';

/** What a test supplies in place of the database and other jobs. */
export interface Stubs {
  jobId: string;
  notifications: Record<string, unknown>;
  children: Record<string, (payload: never) => unknown>;
  dependencies: readonly Partial<RelatedJob>[];
  /** Returns what a transaction's function is given. */
  transaction(): Knex.Transaction;
}

/** Returns the JSON that a server would store for each child, or throws if it would refuse them. */
async function encodeAsServer({ task, payloads, options }: NewChildren): Promise<(string | null)[]> {
  checkChildren(options);
  let encoded: (string | null)[] = [];
  const producer = createProducer({
    addOne: async () => ({ id: '0', created: true }),
    async addAll(jobs) {
      checkChildren(options, jobs);
      encoded = jobs.map(({ payload }) => payload);
      return [];
    },
  });
  await producer.enqueueMany(task, payloads, options);
  return encoded;
}

/** Keeps steps in memory, on a clock that runs as usual, and skips to the next wake-up whenever nothing else can happen. */
export class MemoryStepStore implements StepStore {
  readonly maxValueBytes = Infinity;
  readonly linger = 0;
  readonly steps = new Map<string, StepWrite & { wakeAt?: number }>();
  readonly #children = new Map<number, RelatedJob[]>();
  #clockOffset = Date.now() - systemClock.now();
  #childCount = 0;

  constructor(private readonly stubs: Stubs) {}

  get #now(): number {
    return systemClock.now() + this.#clockOffset;
  }

  /** Puts the clock forward, as a suspension of that length would. */
  skip(ms: number): void {
    this.#clockOffset += ms;
  }

  keyOf(name: string): string {
    return `job-${this.stubs.jobId}-${name}`;
  }

  async read(which: 'all' | 'waiting'): Promise<StepState[]> {
    const now = this.#now;
    const steps = [...this.steps.values()].filter(({ status }) => which === 'all' || status === 'waiting');
    return steps.map(({ wake, age, wakeAt, ...step }) => ({
      ...step,
      dueIn: wakeAt === undefined ? undefined : wakeAt - now,
      ready: step.status === 'waiting' ? this.#ending(step, now, wakeAt) : undefined,
    }));
  }

  #ending({ kind, number, notification }: StepState, now: number, wakeAt = Infinity): StepState['ready'] {
    const children = this.#children.get(number) ?? [];
    if (kind === 'run') {
      return { at: 0, ...childResult({ ...children[0]!, result: encodeResult(children[0]!.result) }) };
    }
    if (kind === 'runMany') {
      const done = children.filter(({ status }) => status === 'done').length;
      return { at: 0, value: JSON.stringify({ done, failed: children.length - done, cancelled: 0 }), error: null };
    }
    if (notification !== null && Object.hasOwn(this.stubs.notifications, notification)) {
      return { at: 0, value: notifiedWith(encodePayload(this.stubs.notifications[notification], 'data')), error: null };
    }
    return wakeAt <= now ? { at: wakeAt, value: kind === 'waitFor' ? TIMED_OUT : null, error: null } : undefined;
  }

  async save(write: StepWrite): Promise<void> {
    const { wake } = write;
    this.steps.set(write.name, { ...write, wakeAt: wake && ('at' in wake ? wake.at : this.#now + wake.after) });
  }

  async transact(work: (trx: Knex.Transaction) => Promise<StepWrite>): Promise<void> {
    await this.save(await work(this.stubs.transaction()));
  }

  async startChildren(write: StepWrite, request: NewChildren): Promise<void> {
    const payloads = await encodeAsServer(request);
    const run = Object.hasOwn(this.stubs.children, write.name) ? this.stubs.children[write.name] : undefined;
    if (!run) {
      throw new TickrowError('INVALID_ARGUMENT', 'No child runs here: give its result under the children option');
    }
    const children: RelatedJob[] = [];
    for (const payload of payloads) {
      const id = String(BigInt(this.stubs.jobId) + BigInt(++this.#childCount));
      try {
        const result = decodeJson(encodeResult(await run(decodeJson(payload) as never)));
        children.push({ id, status: 'done', result, error: null });
      } catch (error) {
        children.push({ id, status: 'failed', result: undefined, error: errorText(recordError(error)) });
      }
    }
    this.#children.set(write.number, children);
    await this.save(write);
  }

  async *related(step: number): AsyncIterable<RelatedJob> {
    const usual = { status: 'done', result: undefined, error: null } as const;
    yield* (
      this.#children.get(step) ??
      this.stubs.dependencies.map((job, index) => ({ id: String(index + 1), ...usual, ...job }))
    );
  }

  /** The test continues from the suspension by skipping to the next wake-up. */
  suspendedTooSoon(): void {}
}
