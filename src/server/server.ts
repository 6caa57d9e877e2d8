import { createPruner } from '../maintenance/pruner.ts';
import { MINUTE, SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import { createLoop, type Loop } from '../runtime/loop.ts';
import { settlesWithin } from '../runtime/wait.ts';
import { createTicker } from '../schedules/ticker.ts';
import type { Context, LocalHealth, Signals } from '../store/context.ts';
import { HandlerPool } from '../store/handler-pool.ts';
import { endServer, type Profile } from '../store/servers.ts';
import { createTransact } from '../worker/job-transaction.ts';
import { Outbox } from '../worker/outbox.ts';
import { createProber } from '../worker/prober.ts';
import type { Registry } from '../worker/registry.ts';
import { Tally } from '../worker/tally.ts';
import { watch, WATCH_INTERVAL } from '../worker/watcher.ts';
import { Worker } from '../worker/worker.ts';
import { Declarer } from './declarer.ts';
import type { Grace } from './grace.ts';
import { Presence } from './presence.ts';
import { createSurvey, SURVEY_INTERVAL } from './survey.ts';
import { Trouble } from './trouble.ts';
import { createMeter } from './vitals.ts';

/** After the grace: for aborted handlers to reject, and for their outcomes to be stored. */
const AFTER_GRACE = 1.5 * SECOND;
/** For the last writes: a second, or more while the grace lasts. */
const FAREWELL = { least: SECOND, most: 5 * SECOND };

/** A handler that was still running when `stop` resolved. It keeps its claim for as long as it runs. */
export interface Straggler {
  id: string;
  task: string;
}

/** One run of a server, from `start` to `stop`. */
export function createServer(context: Context, registry: Registry, profile: Profile) {
  const { store, log } = context;
  const db = store.engine;
  let state: 'starting' | 'live' | 'stopping' = 'starting';
  const trouble = new Trouble(context);
  const onError = trouble.report;
  const loop = (pass: () => Promise<number>, retryAfter?: number) => createLoop({ pass, onError, retryAfter });
  const tally = new Tally();
  const declarer = new Declarer(context, registry, profile.tags);
  const measure = createMeter();

  const presence: Presence = new Presence({
    store,
    profile,
    declared: () => declarer.declaration(),
    vitals: () => ({ state: state === 'stopping' ? state : 'live', running: worker.running.size, ...measure() }),
    onCutOff() {
      const reason = new TickrowError(
        'CLAIM_LOST',
        'This server cannot heartbeat, so another is about to take the job',
      );
      // A longer timeout holds the reaper off for as long.
      for (const attempt of worker.running)
        if ((attempt.handling.task.settings.timeout ?? 0) <= profile.frozenAfter) attempt.abort(reason);
    },
  });
  const owner = {
    name: profile.name,
    get id() {
      return presence.id!;
    },
  };
  const timeouts = () => [...registry.handlings.values()].map(({ task }) => task.settings.timeout ?? 0);
  const handlerPool = new HandlerPool(store.settings, log, () => Math.max(MINUTE, profile.frozenAfter, ...timeouts()));
  const dropHandlerPool = () => void handlerPool.close().catch(onError);
  store.onFailover.add(dropHandlerPool);
  const mayClaim = () => state === 'live' && presence.fresh;
  const outbox = new Outbox(context, tally);
  const worker: Worker = new Worker({
    ...{ context, owner, outbox, mayClaim, onError, concurrency: profile.concurrency },
    executor: { log, middleware: registry.middleware, transact: createTransact(context, handlerPool, owner) },
  });

  const heartbeat = loop(async () => {
    await presence.beat();
    trouble.heartbeat();
    worker.wake();
    return presence.interval;
  }, presence.interval / 2);
  const watcher = loop(async () => {
    await watch(db, owner, worker.running);
    await tally.flush(db);
    return WATCH_INTERVAL;
  });
  const declare = () => declarer.pass(owner.id, worker.queues);
  const declaring = loop(declare);
  const prober = createProber({ db, worker, onError, onUndeclared: () => (declarer.forget(), declaring.wake(SECOND)) });
  const ticker = createTicker(context, () => declarer.schedules, onError);
  const standbys = () =>
    [...worker.queues.values()].filter(
      ({ handling }) => handling.task.settings.runOn?.failoverAfter !== undefined && !declarer.pinnedHere(handling),
    );
  const survey = createSurvey({ context, presence, tally, standbys });
  const surveying = loop(survey);
  const pruning = loop(createPruner(db), 10 * SECOND);
  const stopAll = (loops: Pick<Loop, 'stop'>[]) => Promise.all(loops.map((each) => each.stop()));

  const signals: Signals = {
    added(task, lane, backdated) {
      worker.queues.get(task)?.added(lane, backdated);
      worker.wake();
    },
    carry: (jobs) => worker.carry(jobs),
    changed: () => void (state === 'live' && prober.wake()),
    cancelled: () => watcher.wake(),
    scheduled: () => void (state === 'live' && ticker.wake()),
  };

  async function start(): Promise<void> {
    let [declareIn, declared] = [0, 0];
    const steps = [
      () => store.ready(),
      () => presence.beat().then(() => heartbeat.wake(presence.interval)),
      async () => {
        declared = registry.handlings.size;
        declareIn = await declare();
      },
      survey,
      prober.pass,
    ];
    for (const step of steps) if (state === 'starting') await step();
    if (state !== 'starting') return;
    state = 'live';
    ticker.wake();
    prober.wake();
    declaring.wake(registry.handlings.size > declared ? 0 : declareIn);
    surveying.wake(SURVEY_INTERVAL);
    watcher.wake(WATCH_INTERVAL);
    pruning.wake(SECOND);
  }

  /** Heartbeats stop last. Whatever the database has not answered in time is left to the reaper. */
  async function leave(drained: boolean, graceLeft: number): Promise<void> {
    worker.close();
    store.onFailover.delete(dropHandlerPool);
    const farewell = async () => {
      await stopAll([watcher, heartbeat]);
      await tally.flush(db);
      if (drained && presence.id !== undefined) await endServer(db, presence.id, declarer.declaration());
    };
    const patience = Math.min(Math.max(graceLeft, FAREWELL.least), FAREWELL.most);
    const left = await settlesWithin(patience, Promise.allSettled([farewell(), handlerPool.close()]));
    presence.close();
    // After stragglers, a server that was started since may be using the same connections.
    if (left && drained) store.renew();
    else store.abortEngine();
  }

  async function stop(grace: Grace, starting?: Promise<unknown>): Promise<Straggler[]> {
    state = 'stopping';
    if (presence.id !== undefined) heartbeat.wake();
    const quiet = Promise.allSettled([
      starting,
      stopAll([ticker, prober, declaring, surveying, pruning]),
      worker.drained(),
    ]);
    let drained = await grace.covers(quiet);
    if (!drained) {
      const reason = new TickrowError('STOPPED', 'The server is stopping');
      for (const attempt of worker.running) attempt.abort(reason);
      drained = await settlesWithin(AFTER_GRACE, quiet);
    }
    const stragglers = [...worker.running].map((attempt) => ({
      id: String(attempt.id),
      task: attempt.handling.task.name,
    }));
    if (stragglers.length === 0) {
      if (!outbox.empty)
        log.warn(
          {},
          'The server stopped with outcomes that the database had not taken, so those jobs count as crashed',
        );
      await leave(drained, grace.left);
    } else {
      log.warn(
        { stragglers: stragglers.slice(0, 20) },
        'Handlers outlasted the grace, and keep their claims while they run',
      );
      void worker.drained().then(() => leave(true, Infinity));
    }
    return stragglers;
  }

  const health = (): LocalHealth => ({
    started: state === 'live',
    heartbeatAge: presence.id === undefined ? null : Math.round(presence.age),
    claiming: mayClaim(),
    serverId: presence.id === undefined ? null : String(presence.id),
    running: worker.running.size,
    concurrency: profile.concurrency,
  });

  return {
    start,
    stop,
    signals,
    health,
    declared: () => void (state === 'live' && declaring.wake()),
  };
}

export type Server = ReturnType<typeof createServer>;
