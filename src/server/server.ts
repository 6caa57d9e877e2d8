import { createAlerts } from '../admin/stats/alerts.ts';
import type { Attempt } from '../engine/attempt.ts';
import { createEngine } from '../engine/engine.ts';
import { monitor, MONITOR_INTERVAL } from '../engine/monitor.ts';
import { createPoller } from '../engine/poller.ts';
import type { Registry } from '../engine/registry.ts';
import { createWatcher } from '../engine/watcher.ts';
import { createPruner } from '../maintenance/pruner.ts';
import { reapOrphans } from '../maintenance/reaper.ts';
import { MINUTE, SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import { createLoop, type Loop } from '../runtime/loop.ts';
import { createTicker } from '../schedules/ticker.ts';
import type { Context, FaultKind, LocalHealth, Signals } from '../store/context.ts';
import type { Profile } from '../store/servers/own.ts';
import { handBackRunning } from '../store/servers/hand-back.ts';
import { endServer } from '../store/servers/roster.ts';
import { Declarer } from './declarer.ts';
import { watchForDuplicates } from './duplicates.ts';
import type { Grace } from './grace.ts';
import { createPeerWatch, PEERS_INTERVAL } from './peers.ts';
import { Presence } from './presence.ts';
import { shutDown, stragglersOf, type Straggler } from './shutdown.ts';
import { waitUntilIdle } from './until-idle.ts';
import { createMeter } from './vitals.ts';

/** How often a server compares its rows with what it runs. It is soonest after a claim that may yet commit. */
const ORPHAN_INTERVAL = { least: 100, most: 15 * SECOND };

/** For a server that others are about to take for frozen. A longer timeout holds the reaper off for as long. */
function abortUnprotected(running: Iterable<Attempt>, frozenAfter: number): void {
  const reason = new TickrowError('CLAIM_LOST', 'This server cannot heartbeat, so another is about to take the job');
  for (const attempt of running) {
    if ((attempt.handling.task.settings.timeout ?? 0) <= frozenAfter) attempt.abort(reason);
  }
}

export interface ServerSettings extends Profile {
  /** The name of a task. */
  onProblem?: string;
  /** It is run by `runUntilIdle`, so no server may be live for a while after it. */
  intermittent?: boolean;
}

/** One run of a server, from `start` to `stop`. */
export function createServer(context: Context, registry: Registry, settings: ServerSettings) {
  const { onProblem, intermittent = false, ...profile } = settings;
  const { store, clock } = context;
  const db = store.engine;
  let state: 'starting' | 'live' | 'stopping' = 'starting';
  const declarer = new Declarer(context, registry, profile.tags, intermittent);
  const measure = createMeter();

  const presence: Presence = new Presence({
    store,
    clock,
    profile,
    declared: () => declarer.declaration(),
    vitals: () => ({
      state: state === 'stopping' ? state : 'live',
      running: dispatcher.running.size,
      faults: faults.list(),
      ...measure(),
    }),
    onCutOff: () => abortUnprotected(dispatcher.running, profile.frozenAfter),
  });
  const server = {
    name: profile.name,
    get id() {
      return presence.id!;
    },
  };
  const mayClaim = () => state === 'live' && presence.fresh;
  const timeouts = () => [...registry.handlings.values()].map(({ task }) => task.settings.timeout ?? 0);
  let uncertainAt = -Infinity;
  const engine = createEngine(context, {
    server,
    mayClaim,
    concurrency: profile.concurrency,
    registry,
    transactionTimeout: () => Math.max(MINUTE, profile.frozenAfter, ...timeouts()),
    onUncertainClaim() {
      uncertainAt = clock.now();
      orphans.wake();
    },
  });
  const { dispatcher, completer, counters, faults, handlerPool } = engine;
  const renewHandlerPool = () => handlerPool.renew();
  store.onFailover.add(renewHandlerPool);

  /** A pass that keeps failing is listed as a fault of this `kind`. */
  const loop = (kind: FaultKind | undefined, pass: () => Promise<number>, retryAfter?: number): Loop =>
    createLoop({
      clock,
      retryAfter,
      onError: (error) => faults.report(kind, error),
      async pass() {
        const wait = await pass();
        if (kind) faults.clear(kind);
        return wait;
      },
    });

  async function beat() {
    await presence.beat();
    faults.heartbeat();
    dispatcher.wake();
    return presence.interval;
  }
  const heartbeat = loop(undefined, beat, presence.interval / 2);
  const monitoring = loop('report', async () => {
    await monitor(db, server, dispatcher, completer);
    await counters.flush(db);
    return MONITOR_INTERVAL;
  });
  const orphans = loop(undefined, async () => {
    await reapOrphans(context, counters, server, dispatcher);
    return Math.min(Math.max(clock.now() - uncertainAt, ORPHAN_INTERVAL.least), ORPHAN_INTERVAL.most);
  });
  const declare = () => declarer.pass(server.id, dispatcher.queues);
  const declaring = loop('declare', declare);
  const poller = createPoller(context, dispatcher, () => {
    declarer.forget();
    declaring.wake(SECOND);
  });
  const polling = loop('poll', poller.pass);
  const watching = loop(undefined, createWatcher(context, dispatcher));
  const ticker = createTicker(
    context,
    () => declarer.schedules,
    (error) => faults.report('tick', error),
  );
  const standbys = () =>
    [...dispatcher.queues.values()].filter(
      ({ handling }) => handling.task.settings.runOn?.failoverAfter !== undefined && !declarer.pinnedHere(handling),
    );
  const watchPeers = createPeerWatch({ context, presence, counters, standbys });
  const peers = loop('reap', watchPeers);
  const prune = createPruner(context, faults);
  const alert = onProblem === undefined ? async () => Infinity : createAlerts(context, onProblem);
  const [pruning, alerting] = [loop(undefined, prune), loop(undefined, alert)];
  let unwatch: (() => void) | undefined;
  let onStop: (() => void) | undefined;
  const stopAll = (loops: Pick<Loop, 'stop'>[]) => Promise.all(loops.map((each) => each.stop()));

  const signals: Signals = {
    added(task, lane, backdated) {
      dispatcher.queues.get(task)?.added(lane, backdated);
      dispatcher.wake();
    },
    insertAndClaim: (jobs) => dispatcher.insertAndClaim(jobs),
    notifyAndClaim: (notification) => dispatcher.notifyAndClaim(notification),
    changed: () => void (state === 'live' && polling.wake(poller.changed())),
    cancelled: () => void (presence.id !== undefined && monitoring.wake()),
    scheduled: () => void (state === 'live' && ticker.wake()),
  };

  async function start(): Promise<void> {
    let [declareIn, declared] = [0, 0];
    const steps = [
      () => store.ready(),
      engine.prepare,
      () => presence.beat().then(() => heartbeat.wake(presence.interval)),
      async () => {
        declared = registry.handlings.size;
        declareIn = await declare();
      },
      watchPeers,
      poller.pass,
    ];
    for (const step of steps) if (state === 'starting') await step();
    if (state !== 'starting') return;
    state = 'live';
    ticker.wake();
    dispatcher.wake();
    signals.changed();
    declaring.wake(registry.handlings.size > declared ? 0 : declareIn);
    peers.wake(PEERS_INTERVAL);
    monitoring.wake(MONITOR_INTERVAL);
    orphans.wake(ORPHAN_INTERVAL.most);
    unwatch = watchForDuplicates(context, { ...server, tasks: () => [...registry.handlings.keys()] });
    if (intermittent) return;
    if (context.pickup === 'instant') watching.wake();
    pruning.wake(SECOND);
    alerting.wake(SECOND);
  }

  /** Resolves to false if it is stopped first. `endsAt` is when it will be, by the clock. */
  async function untilIdle(endsAt: number): Promise<boolean> {
    const isLive = () => state === 'live';
    if (!isLive()) return false;
    async function pruneOnce() {
      while (isLive() && (await prune()) === 0);
      pruning.wake(MINUTE);
    }
    async function work() {
      await ticker.idle();
      alerting.wake(await alert());
      return waitUntilIdle({ context, dispatcher, serverId: server.id, isLive, endsAt });
    }
    const stopped = new Promise<[boolean]>((resolve) => (onStop = () => resolve([false])));
    return (await Promise.race([stopped, Promise.all([work(), pruneOnce()])]))[0];
  }

  /** For a process that is about to exit while handlers still run, so that their jobs do not count as crashed. */
  async function handBack(): Promise<void> {
    const mayRepeat = (task: string) => registry.handlings.get(task)?.task.settings.onCrash === 'retry';
    if (await handBackRunning(db, server, mayRepeat)) await endServer(db, server.id, declarer.declaration());
  }

  function stop(grace: Grace, starting?: Promise<unknown>): Promise<Straggler[]> {
    state = 'stopping';
    unwatch?.();
    onStop?.();
    if (presence.id !== undefined) heartbeat.wake();
    const stopping = [starting, stopAll([ticker, polling, watching, declaring, peers, pruning, alerting])];
    store.abortWatches();
    return shutDown({ context, engine, presence, lastWrites }, grace, stopping);
  }

  /** Heartbeats stop last. */
  async function lastWrites(drained: boolean): Promise<void> {
    store.onFailover.delete(renewHandlerPool);
    await stopAll([monitoring, orphans, heartbeat]);
    if (presence.closed) return; // The stop has given up waiting, and a write would open a connection after it.
    if (dispatcher.uncertainClaims.size) await reapOrphans(context, counters, server, dispatcher);
    await counters.flush(db);
    if (drained && presence.id !== undefined) await endServer(db, presence.id, declarer.declaration());
  }

  const health = (): LocalHealth => ({
    started: state === 'live',
    ready: state === 'live',
    faults: faults.list(),
    heartbeatAge: presence.id === undefined ? null : Math.round(presence.age),
    claiming: mayClaim(),
    serverId: presence.id === undefined ? null : String(presence.id),
    running: dispatcher.running.size,
    concurrency: profile.concurrency,
  });

  return {
    start,
    stop,
    untilIdle,
    handBack,
    stragglers: () => stragglersOf(engine),
    signals,
    health,
    declared: () => void (state === 'live' && declaring.wake()),
  };
}

export type Server = ReturnType<typeof createServer>;
