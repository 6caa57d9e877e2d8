import type { ErrorCode } from '../model/errors.ts';
import type { ChildrenOptions } from '../model/step.ts';
import type { Task } from '../model/task.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Events } from '../runtime/events.ts';
import type { Logger } from '../runtime/logger.ts';
import type { Enqueued } from './jobs/add.ts';
import type { NewJob } from './jobs/insert.ts';
import type { Store } from './store.ts';
import type { NewNotification, Notified } from './workflows/notifications.ts';

/** Tells this process's own server, if it has started, of a change. Other servers find it by looking. */
export interface Signals {
  /** Jobs that can start now were added to this lane of a task. `backdated` ones may be ahead of older jobs. */
  added(task: string, lane: number, backdated?: boolean): void;
  /** If this server is idle and would claim these jobs at once, it inserts them in the claim's own transaction. */
  insertAndClaim(jobs: NewJob[]): Promise<string[]> | undefined;
  /** The same for a notification, and a job that it may resume. */
  notifyAndClaim(notification: NewNotification): Promise<Notified> | undefined;
  /** Jobs or tasks changed in some other way. */
  changed(): void;
  /** A running job was asked to stop. */
  cancelled(): void;
  /** A schedule was stored or changed. */
  scheduled(): void;
}

export type FaultKind = 'claim' | 'complete' | 'prune' | 'reap' | 'tick' | 'poll' | 'declare' | 'report';

/** Background work that keeps failing. */
export interface Fault {
  kind: FaultKind;
  message: string;
  code: ErrorCode;
  /** ISO 8601. */
  since: string;
}

/** How this process's own server is doing. */
export interface LocalHealth {
  started: boolean;
  /** True from the end of `start` until `stop` is called. */
  ready: boolean;
  faults: Fault[];
  /** Milliseconds since its last heartbeat got through, or null unless it has started. */
  heartbeatAge: number | null;
  /** False while it cannot heartbeat, or is stopping. */
  claiming: boolean;
  serverId: string | null;
  running: number;
  concurrency: number;
}

/** What every feature of one scheduler shares. */
export interface Context {
  store: Store;
  log: Logger;
  events: Events;
  clock: Clock;
  /** The scheduler's option: `'instant'`, or the milliseconds between polls. */
  pickup: 'instant' | number | undefined;
  signals: Signals;
  health(): LocalHealth;
  /** As `enqueueMany`, with its checks and hooks, but the jobs are stored by `add`. */
  enqueueThrough(
    add: (jobs: NewJob[]) => Promise<Enqueued[]>,
    task: Task | string,
    payloads: readonly unknown[],
    options?: ChildrenOptions,
  ): Promise<unknown>;
}
