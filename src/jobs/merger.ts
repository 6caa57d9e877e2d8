import { TickrowError } from '../model/errors.ts';
import { groupBy } from '../runtime/groups.ts';
import { isLockWait, wasRefused } from '../store/database/failure.ts';
import { setImmediate } from '../store/database/real-time.ts';
import { isPlain, type Enqueued } from '../store/jobs/add.ts';
import { insertBatches, type NewJob } from '../store/jobs/insert.ts';

interface Call {
  job: NewJob;
  resolve: (enqueued: Enqueued) => void;
  reject: (error: unknown) => void;
}

/** Calls that need the same locks are blocked alike. */
const locksOf = ({ job }: Call) =>
  isPlain(job) ? '' : `${job.task}\n${job.uniqueKey ?? ''}\n${job.dependsOn?.join() ?? ''}`;

const mayBeOneCallsFault = (error: unknown) =>
  error instanceof TickrowError &&
  (error.code === 'NOT_FOUND' || error.code === 'TOO_LARGE' || (error.code === 'DATABASE_ERROR' && wasRefused(error)));

const halves = <Item>(items: Item[]) => [items.slice(0, items.length >> 1), items.slice(items.length >> 1)];

const inBatches = (calls: Call[]) => insertBatches(calls.splice(0), (call) => call.job);

/** Merges `enqueue` calls that are waiting at the same time into one insert. No call waits for others to come. */
export class Merger {
  readonly #waiting: Call[] = [];
  #batches: Call[][] = [];
  /** For each set of locks that an open transaction holds, the calls that have yet to be written. */
  readonly #blocked = new Map<string, Call[]>();
  #writes = 0;
  #booked = false;

  /** Unless it is told to `wait`, `store` fails on a locked row. */
  constructor(
    private readonly store: (jobs: NewJob[], wait: boolean) => Promise<Enqueued[]>,
    private readonly writesAtOnce: number,
  ) {}

  add(job: NewJob): Promise<Enqueued> {
    return new Promise((resolve, reject) => {
      const call = { job, resolve, reject };
      const blocked = this.#blocked.size ? this.#blocked.get(locksOf(call)) : undefined;
      (blocked ?? this.#waiting).push(call);
      this.#book();
    });
  }

  // An immediate comes after every caller that the last insert woke has had its turn.
  #book(): void {
    if (this.#booked) return;
    this.#booked = true;
    setImmediate(() => {
      this.#booked = false;
      this.#flush();
    });
  }

  #flush(): void {
    while (this.#writes < this.writesAtOnce) {
      if (this.#batches.length === 0) this.#batches = inBatches(this.#waiting);
      const calls = this.#batches.shift();
      if (!calls) return;
      void this.#writeMerged(calls);
    }
  }

  async #write(calls: Call[], wait: boolean): Promise<void> {
    const results = await this.store(
      calls.map((call) => call.job),
      wait,
    );
    calls.forEach((call, index) => call.resolve(results[index]!));
  }

  async #writeMerged(calls: Call[]): Promise<void> {
    this.#writes++;
    try {
      await this.#write(calls, false);
    } catch (error) {
      void this.#split(calls, error, false);
    } finally {
      this.#writes--;
      this.#book();
    }
  }

  /** Halves a refused batch until the calls at fault stand alone, so that the others neither fail nor wait. */
  async #split(calls: Call[], error: unknown, waited: boolean): Promise<void> {
    const groups = [...groupBy(calls, locksOf).values()];
    const locked = isLockWait(error);
    if (locked && !waited && groups.length === 1) return void this.#writeBlocked(calls);
    if (calls.length === 1 || (locked && waited) || !mayBeOneCallsFault(error)) {
      for (const call of calls) call.reject(error);
      return;
    }
    for (const half of groups.length > 1 ? halves(groups).map((some) => some.flat()) : halves(calls)) {
      await this.#write(half, waited).catch((next: unknown) => this.#split(half, next, waited));
    }
  }

  async #writeBlocked(calls: Call[]): Promise<void> {
    const locks = locksOf(calls[0]!);
    const earlier = this.#blocked.get(locks);
    if (earlier) return void earlier.push(...calls);
    this.#blocked.set(locks, calls);
    while (calls.length) {
      for (const batch of inBatches(calls)) {
        await this.#write(batch, true).catch((error: unknown) => this.#split(batch, error, true));
      }
    }
    this.#blocked.delete(locks);
  }
}
