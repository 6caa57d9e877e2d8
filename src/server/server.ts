import { createPruner } from '../maintenance/pruner.ts';
import { MINUTE, SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import { createLoop, type Loop } from '../runtime/loop.ts';
import { createTicker } from '../schedules/ticker.ts';
import type { Context, LocalHealth, Signals } from '../store/context.ts';
import { HandlerPool } from '../store/handler-pool.ts';
import type { Profile } from '../store/servers/own.ts';
import { endServer } from '../store/servers/roster.ts';
import type { Attempt } from '../worker/attempt.ts';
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
import { shutDown, type Straggler } from './shutdown.ts';
import { createSurvey, SURVEY_INTERVAL } from './survey.ts';
import { Trouble } from './trouble.ts';
import { createMeter } from './vitals.ts';

/** For a server that others are about to take for frozen. A longer timeout holds the reaper off for as long. */
function abortUnprotected(running: Iterable<Attempt>, frozenAfter: number): void {
  const reason = new TickrowError('CLAIM_LOST', 'This server cannot heartbeat, so another is about to take the job');
  for (const attempt of running) {
    if ((attempt.handling.task.settings.timeout ?? 0) <= frozenAfter) attempt.abort(reason);
  }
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
    onCutOff: () => abortUnprotected(worker.running, profile.frozenAfter),
  });
  const owner = {
    name: profile.name,
    get id() {
      return presence.id!;
    },
  };
  const timeouts = () => [...registry.handlings.values()].map(({ task }) => task.settings.timeout ?? 0);
  const handlerPool = new HandlerPool(store.settings, log, () => Math.max(MINUTE, profile.frozenAfter, ...timeouts()));
  const renewHandlerPool = () => handlerPool.renew();
  store.onFailover.add(renewHandlerPool);
  const mayClaim = () => state === 'live' && presence.fresh;
  const outbox = new Outbox(context, tally);
  const worker: Worker = new Worker({
    context,
    owner,
    outbox,
    mayClaim,
    onError,
    concurrency: profile.concurrency,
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
  function onUndeclared() {
    declarer.forget();
    declaring.wake(SECOND);
  }
  const prober = createProber({ db, worker, onError, onUndeclared });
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

  function stop(grace: Grace, starting?: Promise<unknown>): Promise<Straggler[]> {
    state = 'stopping';
    if (presence.id !== undefined) heartbeat.wake();
    const stopping = [starting, stopAll([ticker, prober, declaring, surveying, pruning])];
    return shutDown({ context, worker, presence, handlerPool, farewell }, grace, stopping);
  }

  /** Heartbeats stop last. */
  async function farewell(drained: boolean): Promise<void> {
    store.onFailover.delete(renewHandlerPool);
    await stopAll([watcher, heartbeat]);
    await tally.flush(db);
    if (drained && presence.id !== undefined) await endServer(db, presence.id, declarer.declaration());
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
