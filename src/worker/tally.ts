import type { Database } from '../store/database/session.ts';
import { addCounts, noteEndings, type Counts } from '../store/stats.ts';

const none = (): Counts => ({ done: 0, failed: 0, retried: 0, reaped: 0 });

/** Figures for operators, gathered here and stored about once a second, so that no outcome waits on a shared row. */
export class Tally {
  #counts = none();
  #schedules = new Map<string, 'done' | 'failed'>();

  count(what: keyof Counts, schedule: string | null): void {
    this.#counts[what]++;
    if (schedule !== null && (what === 'done' || what === 'failed')) this.#schedules.set(schedule, what);
  }

  async flush(db: Database): Promise<void> {
    const [counts, schedules] = [this.#counts, this.#schedules];
    if (schedules.size === 0 && Object.values(counts).every((count) => count === 0)) return;
    this.#counts = none();
    this.#schedules = new Map();
    const those = (status: string) => [...schedules].flatMap(([name, ended]) => (ended === status ? name : []));
    let unwritten = [...schedules.keys()];
    try {
      const locked = await db.transaction(async (tx) => {
        const passedOver = await Promise.all([
          noteEndings(tx, 'done', those('done')),
          noteEndings(tx, 'failed', those('failed')),
        ]);
        addCounts(tx, counts);
        return passedOver;
      });
      unwritten = locked.flat();
    } catch (error) {
      for (const what of Object.keys(counts) as (keyof Counts)[]) this.#counts[what] += counts[what];
      throw error;
    } finally {
      for (const name of unwritten) if (!this.#schedules.has(name)) this.#schedules.set(name, schedules.get(name)!);
    }
  }
}
