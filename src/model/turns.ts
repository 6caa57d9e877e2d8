/** A due job that may have to wait for its key. `at` and `id` give its age, and `lane` its priority. */
export interface Contender {
  id: number | string;
  key: string | null;
  /** How many with its key may run at once. */
  limit: number;
  lane: number;
  at: string;
}

const olderFirst = (a: Contender, b: Contender) => (a.at === b.at ? Number(a.id) - Number(b.id) : a.at < b.at ? -1 : 1);

/** Splits jobs into those whose turn it is, in the order to start them, and those that wait. A key goes oldest first. */
export function takeTurns<Job extends Contender>(jobs: Job[], running: ReadonlyMap<string | null, number>) {
  const used = new Map(running);
  const next: Job[] = [];
  const waiting: Job[] = [];
  for (const job of jobs.toSorted(olderFirst)) {
    const count = used.get(job.key) ?? 0;
    (job.key === null || count < job.limit ? next : waiting).push(job);
    used.set(job.key, count + 1);
  }
  return { next: next.sort((a, b) => a.lane - b.lane), waiting };
}
