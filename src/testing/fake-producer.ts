import { createProducer, type Producer } from '../jobs/enqueue.ts';
import type { OnDependencyFailure } from '../model/enqueue-options.ts';
import { decodeJson } from '../model/json.ts';
import { resolveTask, type Task } from '../model/task.ts';
import type { Enqueued } from '../store/jobs/add.ts';
import type { HostTransaction } from '../store/jobs/host.ts';
import type { NewJob } from '../store/jobs/insert.ts';
import { keyOf } from '../store/jobs/unique-keys.ts';
import { readNotification } from '../workflows/notification.ts';
import type { Notifier } from '../workflows/notify.ts';

/** A job as it was enqueued. It has only the options that were given. */
export interface RecordedJob<Payload = unknown> {
  id: string;
  task: string;
  payload: Payload;
  /** In milliseconds. */
  delay?: number;
  runAt?: Date;
  priority?: number;
  uniqueKey?: string;
  onDuplicate?: 'keep' | 'replace';
  /** In milliseconds. */
  maxDelay?: number;
  concurrencyKey?: string;
  group?: string;
  dependsOn?: string[];
  onDependencyFailure?: OnDependencyFailure;
  meta?: Record<string, unknown>;
  transaction?: HostTransaction;
}

/** A notification as it was sent. It has only the options that were given. */
export interface RecordedNotification {
  name: string;
  data: unknown;
  /** In milliseconds, or null for `'forever'`. */
  keep?: number | null;
  transaction?: HostTransaction;
}

export interface FakeProducer extends Producer, Notifier {
  /** What was enqueued, of one task or of all, oldest first. */
  jobs<Input = unknown>(task?: Task<Input, unknown> | string): RecordedJob<Input>[];
  /** What was sent, oldest first. A repeated name is ignored, as by a scheduler. */
  notifications(): RecordedNotification[];
  /** Forgets the jobs and notifications, and frees their keys and names. */
  clear(): void;
}

const withoutUndefined = <Fields extends object>(fields: Fields) =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Fields;

function recordOf(
  id: string,
  { payload, runAt, meta, validated, ...rest }: NewJob,
  transaction?: HostTransaction,
): RecordedJob {
  const options = {
    ...rest,
    meta: decodeJson(meta ?? null) as RecordedJob['meta'],
    runAt: runAt === undefined ? undefined : new Date(runAt),
    transaction,
  };
  return { id, payload: decodeJson(payload), ...withoutUndefined(options) };
}

/** An `enqueue`, `enqueueMany` and `notify` that check their arguments as a scheduler's do, and record them in memory. */
export function createFakeProducer(): FakeProducer {
  const recorded = new Map<string, RecordedJob>();
  const holders = new Map<string, string>();
  const notifications = new Map<string, RecordedNotification>();
  let lastId = 0;

  function add(job: NewJob, transaction?: HostTransaction): Enqueued {
    const key = job.uniqueKey && keyOf({ task: job.task, uniqueKey: job.uniqueKey });
    const holder = key && holders.get(key);
    if (holder && job.onDuplicate === 'replace') {
      const { payload, meta, runAt, delay } = recordOf(holder, job);
      recorded.set(holder, { ...withoutUndefined({ ...recorded.get(holder)!, meta, runAt, delay }), payload });
    }
    if (holder) return { id: holder, created: false };
    const id = String(++lastId);
    recorded.set(id, recordOf(id, job, transaction));
    if (key) holders.set(key, id);
    return { id, created: true };
  }

  return {
    ...createProducer({
      addOne: async (job) => add(job),
      addAll: async (jobs, transaction) => jobs.map((job) => add(job, transaction)),
    }),
    jobs<Input>(task?: Task<Input, unknown> | string) {
      const name = task === undefined ? undefined : resolveTask(task).name;
      return [...recorded.values()].filter((job) => job.task === (name ?? job.task)) as RecordedJob<Input>[];
    },
    async notify(given, value, givenOptions) {
      const { name, data, ...options } = readNotification(given, value, givenOptions);
      const created = !notifications.has(name);
      if (created) notifications.set(name, { name, data: decodeJson(data), ...withoutUndefined(options) });
      return { created };
    },
    notifications: () => [...notifications.values()],
    clear() {
      notifications.clear();
      recorded.clear();
      holders.clear();
    },
  };
}
