import { groupBy } from '../runtime/groups.ts';
import type { Context, Signals } from '../store/context.ts';
import { addJobsInside } from '../store/jobs/add-inside.ts';
import { addJobs, isPlain, type Enqueued } from '../store/jobs/add.ts';
import { afterCommit, type HostTransaction } from '../store/jobs/host.ts';
import type { NewJob } from '../store/jobs/insert.ts';
import { Merger } from './merger.ts';

/** Where a producer's checked jobs go. Those of one call are all of one task. */
export interface Destination {
  addOne(job: NewJob): Promise<Enqueued>;
  addAll(jobs: NewJob[], transaction?: HostTransaction): Promise<Enqueued[]>;
}

/** A job with this many others between it and the last of its key will probably find the key free. */
const FAR_APART = 50;

/** Jobs close behind one of the same key start out held, so that no claim has to set them aside one by one. */
function holdFollowers(jobs: NewJob[]): void {
  const lastOfKey = new Map<string, number>();
  jobs.forEach((job, index) => {
    if (job.concurrencyKey === undefined || job.delay || job.runAt !== undefined || !isPlain(job)) return;
    const last = lastOfKey.get(job.concurrencyKey);
    if (last !== undefined && (index - last < FAR_APART || jobs[last]!.held)) job.held = true;
    lastOfKey.set(job.concurrencyKey, index);
  });
}

function announce(signals: Signals, jobs: NewJob[]) {
  let [lane, timed, delayed] = [Infinity, false, false];
  for (const job of jobs) {
    if (job.delay) delayed = true;
    else lane = Math.min(lane, -(job.priority ?? 0));
    timed ||= job.runAt !== undefined;
  }
  if (lane !== Infinity) signals.added(jobs[0]!.task, lane, timed);
  if (timed || delayed) signals.changed();
}

/** Stores jobs by `add`, which commits them, and tells this process's own server. */
export function toTransaction({ signals }: Context, add: (jobs: NewJob[]) => Promise<Enqueued[]>): Destination {
  async function addAll(jobs: NewJob[]) {
    holdFollowers(jobs);
    const results = await add(jobs);
    announce(signals, jobs);
    return results;
  }
  return { addAll, addOne: async (job) => (await addAll([job]))[0]! };
}

/** Stores jobs, and tells this process's own server. */
export function toDatabase({ store, signals }: Context): Destination {
  // Apart, so that a key which an open transaction has locked holds up no plain job.
  const [plain, locking] = [new Merger(addMerged, 2), new Merger(addMerged, 1)];

  async function addMerged(jobs: NewJob[], wait: boolean) {
    const inserted = wait ? undefined : signals.insertAndClaim(jobs);
    if (inserted) return (await inserted).map((id) => ({ id, created: true }));
    const results = await addJobs(store.client, jobs, { wait });
    for (const ofTask of groupBy(jobs, (job) => job.task).values()) announce(signals, ofTask);
    return results;
  }

  return {
    addOne: (job) => (isPlain(job) ? plain : locking).add(job),

    async addAll(jobs, transaction) {
      holdFollowers(jobs);
      const results = await (transaction ? addJobsInside(store, transaction, jobs) : addJobs(store.client, jobs));
      if (transaction) afterCommit(transaction, () => announce(signals, jobs));
      else announce(signals, jobs);
      return results;
    },
  };
}
