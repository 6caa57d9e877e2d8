import type { TickrowError } from '../model/errors.ts';
import { MOST_STEP_BYTES, MOST_STEPS, type StepKind, type StepRecord, type StepState } from '../model/step.ts';
import { encodedBytes } from '../store/database/sql.ts';
import { stepError } from './failures.ts';
import type { StepStore } from './step-store.ts';

/** A step that the handler has reached in this run. */
export interface Step {
  record: StepState;
  reachedAt: number;
  /** By the attempt's clock: when its wait or backoff ends. */
  dueAt: number;
  start(step: Step): Promise<void>;
  deliver(record: StepRecord): void;
}

/** A settled step that the handler has yet to get. One that is not `stored` holds up the later ones. */
interface Delivery {
  step: Step;
  settled: number;
  stored: boolean;
}

/**
 * A job's steps, as one run knows them. It numbers them as they are reached and as they settle, enforces their limits, and
 * hands out their results in the order that is on record, so that a replay takes the same branches.
 */
export class StepLedger {
  readonly #records = new Map<string, StepState>();
  readonly #reached = new Set<string>();
  /** The earliest last. */
  #deliveries: Delivery[] = [];
  #unsorted = false;
  #lastNumber = 0;
  #lastSettled = 0;
  #lastDelivered = 0;
  #bytes = 0;
  #open = 0;

  constructor(
    records: StepState[],
    private readonly generation: number,
    private readonly store: Pick<StepStore, 'maxValueBytes'>,
  ) {
    for (const record of records) {
      this.#records.set(record.name, record);
      this.#lastNumber = Math.max(this.#lastNumber, record.number);
      this.#lastSettled = Math.max(this.#lastSettled, record.settled ?? 0);
      this.#bytes += Buffer.byteLength(record.value ?? '');
      if (record.settled === null) this.#open++;
    }
  }

  /** How many steps have yet to settle, reached or not. */
  get open(): number {
    return this.#open;
  }

  /** How many of the steps that were reached have a result that the handler has yet to get. */
  get undelivered(): number {
    return this.#deliveries.length;
  }

  /** Whether the handler has had every result that is on record. */
  get caughtUp(): boolean {
    return this.#deliveries.length === 0 && this.#lastDelivered === this.#lastSettled;
  }

  /** Why the handler may not reach this step, if it may not. */
  misuseOf(name: string, kind: StepKind): TickrowError | undefined {
    if (this.#reached.has(name)) {
      return stepError(
        'CONFLICT',
        name,
        'was used twice in one run. Give each step its own name, such as with an index',
      );
    }
    const known = this.#records.get(name);
    if (known && known.kind !== kind) {
      return stepError('CONFLICT', name, `is on record as a ${known.kind}, and is now a ${kind}. Give it a new name`);
    }
    if (known || this.#records.size < MOST_STEPS) return undefined;
    return stepError('TOO_LARGE', name, 'is over the limit of 10,000 steps a job. Split the work with job.runMany');
  }

  /** Returns the step's record, and whether an earlier run stored it. */
  reach(name: string, kind: StepKind): { record: StepState; known: boolean } {
    this.#reached.add(name);
    const known = this.#records.get(name);
    if (known) return { record: known, known: true };
    const record: StepState = {
      name,
      kind,
      status: 'waiting',
      number: ++this.#lastNumber,
      settled: null,
      beganAfter: this.#lastDelivered,
      followed: 0,
      generation: this.generation,
      tries: 0,
      value: null,
      error: null,
      notification: null,
    };
    this.#records.set(name, record);
    this.#open++;
    return { record, known: false };
  }

  /** Throws if the job has no room for this value. */
  reserve({ record }: Step, value: string | null): void {
    if (value === null) return;
    const advice = 'Store the data elsewhere, and return its id';
    if (encodedBytes(value) > this.store.maxValueBytes) {
      throw stepError(
        'TOO_LARGE',
        record.name,
        `has a value that is over the database’s max_allowed_packet. ${advice}`,
      );
    }
    if ((this.#bytes += Buffer.byteLength(value)) > MOST_STEP_BYTES) {
      throw stepError('TOO_LARGE', record.name, `takes the job over its 16 MiB of step values. ${advice}`);
    }
  }

  /** Queues the result of a step that settled in an earlier run. */
  replay(step: Step, settled: number): void {
    this.#queue({ step, settled, stored: true });
  }

  /** Gives a step the next place in the order. Call `stored` once its record has committed, or `withdraw` if it has not. */
  settle(step: Step) {
    const delivery = { step, settled: ++this.#lastSettled, stored: false };
    this.#queue(delivery);
    return {
      settled: delivery.settled,
      stored: (record: StepState) => {
        step.record = record;
        delivery.stored = true;
        this.#open--;
      },
      withdraw: () => void (this.#deliveries = this.#deliveries.filter((other) => other !== delivery)),
    };
  }

  /** The step whose result the handler is to get next, once that is stored. */
  takeNext(): Step | undefined {
    if (this.#unsorted) this.#deliveries.sort((a, b) => b.settled - a.settled);
    this.#unsorted = false;
    if (!this.#deliveries.at(-1)?.stored) return undefined;
    const { step, settled } = this.#deliveries.pop()!;
    this.#lastDelivered = Math.max(this.#lastDelivered, settled);
    return step;
  }

  #queue(delivery: Delivery): void {
    if (this.#deliveries.push(delivery) > 1) this.#unsorted = true;
  }
}
