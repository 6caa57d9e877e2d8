import { hostname } from 'node:os';
import { createAdmin, type Admin } from './admin/admin.ts';
import { toDatabase, toTransaction } from './jobs/destination.ts';
import { EnqueueHooks } from './jobs/enqueue-hooks.ts';
import { createProducer, type Producer } from './jobs/enqueue.ts';
import type { Locks } from './locks/locks.ts';
import { schedulerLocks } from './locks/scheduler-locks.ts';
import { TickrowError } from './model/errors.ts';
import { refuseOptions, validate } from './model/validate.ts';
import { systemClock, type Clock } from './runtime/clock.ts';
import { Events, type EventName, type Listener } from './runtime/events.ts';
import { createLog, createLogger, type Logger } from './runtime/logger.ts';
import { createSchedulesWrite, type SchedulesWriteApi } from './schedules/api.ts';
import { Lifecycle, type StopOptions, type Stopped } from './server/lifecycle.ts';
import { schedulerOptions, type SchedulerOptions } from './server/options.ts';
import type { RanUntilIdle, UntilIdleOptions } from './server/until-idle.ts';
import type { Context } from './store/context.ts';
import { openStore } from './store/store.ts';
import { createNotifier, type Notifier } from './workflows/notify.ts';
import { createDeclarations, type Declarations } from './engine/declarations.ts';
import { Registry } from './engine/registry.ts';

/** What `createScheduler` returns. It declares, enqueues and administers work, and runs it once started. */
export interface Scheduler extends Declarations, Producer, Notifier, Omit<Admin, 'schedules'>, Locks {
  schedules: Admin['schedules'] & SchedulesWriteApi;
  /** Makes this process a server. One that only enqueues, locks or administers never calls this. */
  start(): Promise<void>;
  /** Stops claiming, waits for handlers, then aborts them. It also closes what a never-started scheduler opened. */
  stop(options?: StopOptions): Promise<Stopped>;
  /** Starts a server, fires due periods, runs what is due, and stops. For Lambda, a Kubernetes Job or a platform's cron. */
  runUntilIdle(options?: UntilIdleOptions): Promise<RanUntilIdle>;
  /** Makes or upgrades the tables, and names the migrations that it applied. */
  migrate(): Promise<string[]>;
  /** Listens to what happens in this process, and returns a function that stops it. A listener that throws harms nothing. */
  on<Name extends EventName>(event: Name, listener: Listener<Name>): () => void;
  off<Name extends EventName>(event: Name, listener: Listener<Name>): void;
  /** The logger that it was given, or its own. */
  readonly logger: Logger;
}

/** What the command and the other entry points need beyond the public interface. */
export const internalsOf = new WeakMap<Scheduler, { context: Context; registry: Registry; lifecycle: Lifecycle }>();

/** Checks the options, and connects to nothing until it is used. */
export const createScheduler = (options: SchedulerOptions): Scheduler => createSchedulerOn(systemClock, options);

export function createSchedulerOn(clock: Clock, options: SchedulerOptions): Scheduler {
  const { database, tablePrefix, migrate, concurrency, server, ...rest } = validate(
    schedulerOptions,
    options,
    'createScheduler',
  );
  const store = openStore({ database, tablePrefix, migrate, concurrency });
  const logger = createLogger(rest.logger);
  const log = createLog(logger);
  const events = new Events(log);
  const idle = {
    started: false,
    ready: false,
    faults: [],
    heartbeatAge: null,
    claiming: false,
    serverId: null,
    running: 0,
    concurrency,
  };
  const context: Context = {
    store,
    log,
    events,
    clock,
    pickup: rest.pickup,
    signals: {
      added: (task, lane, backdated) => lifecycle.server?.signals.added(task, lane, backdated),
      insertAndClaim: (jobs) => lifecycle.server?.signals.insertAndClaim(jobs),
      notifyAndClaim: (notification) => lifecycle.server?.signals.notifyAndClaim(notification),
      changed: () => lifecycle.server?.signals.changed(),
      cancelled: () => lifecycle.server?.signals.cancelled(),
      scheduled: () => lifecycle.server?.signals.scheduled(),
    },
    health: () => lifecycle.server?.health() ?? idle,
    enqueueThrough: (add, ...call) => createProducer(toTransaction(context, add), known, hooks).enqueueMany(...call),
  };
  const hooks = new EnqueueHooks();
  const registry = new Registry();
  const lifecycle: Lifecycle = new Lifecycle(context, registry, {
    ...server,
    concurrency,
    host: hostname(),
    onProblem: rest.onProblem,
  });
  const known = (name: string) => registry.handlings.get(name)?.task;
  const { endWaits, ...admin } = createAdmin(context, known);

  const scheduler: Scheduler = {
    ...createDeclarations(registry, rest, () => lifecycle.server?.declared()),
    ...createProducer(toDatabase(context), known, hooks),
    ...createNotifier(context),
    ...schedulerLocks({ store, option: rest.locks, log, serverName: server.name }),
    ...admin,
    schedules: { ...admin.schedules, ...createSchedulesWrite(context, known) },
    async start(startOptions?: unknown) {
      refuseOptions(startOptions, 'start', 'Pass them to createScheduler');
      return lifecycle.start();
    },
    async stop(stopOptions) {
      const stopped = await lifecycle.stop(stopOptions);
      endWaits(new TickrowError('STOPPED', 'The scheduler has stopped'));
      return stopped;
    },
    runUntilIdle: (runOptions) => lifecycle.runUntilIdle(runOptions),
    migrate: () => store.migrate(),
    on: (event, listener) => events.on(event, listener),
    off: (event, listener) => events.off(event, listener),
    logger,
  };
  internalsOf.set(scheduler, { context, registry, lifecycle });
  return scheduler;
}
