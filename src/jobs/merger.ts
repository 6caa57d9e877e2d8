import { wasRefused } from '../store/database/failure.ts';
import type { Database } from '../store/database/session.ts';
import { addJobs, type Enqueued } from '../store/jobs/add.ts';
import { insertBatches, type NewJob } from '../store/jobs/insert.ts';

const WRITES_AT_ONCE = 2;

interface Call {
  job: NewJob;
  resolve: (enqueued: Enqueued) => void;
  reject: (error: unknown) => void;
}

/** Merges `enqueue` calls that are waiting at the same time into one insert. No call waits for others to come. */
export class Merger {
  #waiting: Call[] = [];
  #batches: Call[][] = [];
  #writes = 0;
  #booked = false;

  constructor(private readonly db: Database) {}

  add(job: NewJob): Promise<Enqueued> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ job, resolve, reject });
      this.#book();
    });
  }

  // The next tick comes after every caller that the last insert woke has had its turn.
  #book(): void {
    if (this.#booked) return;
    this.#booked = true;
    process.nextTick(() => {
      this.#booked = false;
      this.#flush();
    });
  }

  #flush(): void {
    while (this.#writes < WRITES_AT_ONCE) {
      if (this.#batches.length === 0) this.#batches = insertBatches(this.#waiting.splice(0), (call) => call.job);
      const calls = this.#batches.shift();
      if (!calls) return;
      void this.#write(calls);
    }
  }

  async #write(calls: Call[]): Promise<void> {
    this.#writes++;
    try {
      const results = await addJobs(
        this.db,
        calls.map((call) => call.job),
        { wait: false },
      );
      calls.forEach((call, index) => call.resolve(results[index]!));
    } catch (error) {
      // One call's missing parent or locked key is no reason for the others to fail or to wait.
      const alone = wasRefused(error) || (error as { code?: string }).code === 'NOT_FOUND';
      for (const call of calls) {
        if (alone) addJobs(this.db, [call.job]).then(([result]) => call.resolve(result!), call.reject);
        else call.reject(error);
      }
    } finally {
      this.#writes--;
      this.#book();
    }
  }
}
