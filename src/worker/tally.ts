import { noOutcomes, TALLIED, type Outcomes } from '../model/counts.ts';
import type { Database } from '../store/database/session.ts';
import { addCounts, noteEndings } from '../store/stats.ts';

/** Figures for operators, gathered here and stored about once a second, so that no outcome waits on a shared row. */
export class Tally {
  #counts = noOutcomes();
  #schedules = new Map<string, 'done' | 'failed'>();

  count(what: keyof Outcomes, schedule: string | null): void {
    this.#counts[what]++;
    if (schedule !== null && (what === 'done' || what === 'failed')) this.#schedules.set(schedule, what);
  }

  async flush(db: Database): Promise<void> {
    const [counts, schedules] = [this.#counts, this.#schedules];
    if (schedules.size === 0 && Object.values(counts).every((count) => count === 0)) return;
    this.#counts = noOutcomes();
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
      for (const what of TALLIED) this.#counts[what] += counts[what];
      throw error;
    } finally {
      for (const name of unwritten) if (!this.#schedules.has(name)) this.#schedules.set(name, schedules.get(name)!);
    }
  }
}
