import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from '../random.ts';
import { FROZEN_AFTER, SERVERS } from '../workload.ts';
import type { Databases } from './databases.ts';
import type { Host } from './host.ts';

export interface Scene {
  host: Host;
  hosts: Host[];
  databases: Databases;
  random: Random;
}

export interface Fault {
  /** Faults of one layer of one host come one after another. All others overlap. */
  layer: 'process' | 'network' | 'database' | 'cluster';
  weight: number;
  /** It can close the connection that holds a server's lock, after which 5 s of silence count as death. */
  severs?: boolean;
  /** It ends a server's claims. One host is spared these, so that a job stuck on a live server stays stuck. */
  fatal?: boolean;
  /** The hosts that it may strike, if not all. */
  on?: string[];
  /** No call may fail or wait because of it, and no job. */
  harmless?: boolean;
  /** It can strike at any moment of its span, and not only as that begins. */
  lurks?: boolean;
  /** For how many milliseconds after it calls may still fail or wait, if that is more than a moment. */
  lingers?: number;
  /** It is left out unless it is asked for: it takes minutes, or other faults or rules cannot share a round with it. */
  apart?: boolean;
  /** Resolves once the fault is over: to `false` if it found nothing to strike, or to some detail. */
  inject(scene: Scene): Promise<string | false | void>;
}

const STATEMENTS: Record<string, [RegExp, ...RegExp[]]> = {
  claim: [/tickrow:claim/],
  'claim’s locks': [/tickrow:select/],
  outcome: [/tickrow:succeed[^]*COMMIT/],
  retry: [/tickrow:(retry|snooze)[^]*COMMIT/],
  'job.transaction': [/RELEASE SAVEPOINT/, /COMMIT/],
  checkpoint: [/tickrow:checkpoint[^]*COMMIT/],
  suspension: [/tickrow:suspend[^]*COMMIT/],
  'wake-up': [/tickrow:resume/],
  replay: [/tickrow:replay/],
  notify: [/tickrow:notify/],
  firing: [/tickrow:period-keys/],
  enqueue: [/tickrow:enqueue/],
  lock: [/INSERT INTO \S*tickrow_locks/],
  heartbeat: [/tickrow:heartbeat/],
};
const TRAP_WAITS = 4000;
const HOUR = 3_600_000;
/** The database closes every one of Tickrow's pooled connections sooner than this. */
const HIBERNATION = 33_000;
/** Problems report a stall after a minute. */
const LONG_STALL = 85_000;

type Trap = 'cutBefore' | 'cutAfter' | 'cutHalfway' | 'stallBefore' | 'stallAfter';

/** Strikes one connection at a chosen statement. If that does not come, it tries another. */
const atStatement = (traps: Trap[], lasts: (random: Random) => number = () => 0) => ({
  layer: 'network' as const,
  lurks: true,
  async inject({ host: { proxy }, random }: Scene) {
    const trap = random.pick(traps);
    const chosen = random.pick(Object.keys(STATEMENTS));
    for (const statement of [chosen, 'claim', ...Array<string>(30).fill('heartbeat')]) {
      const struck = await Promise.race([proxy[trap](...STATEMENTS[statement]!).then(() => true), sleep(TRAP_WAITS)]);
      proxy.disarm();
      if (!struck) continue;
      await sleep(lasts(random));
      proxy.resume();
      return `${trap} ${statement}`;
    }
    return false;
  },
});

/** Mostly short, and now and then past the deadlines of the engine. */
const someTime = (random: Random) => (random.between(0, 5) ? random.between(200, 3000) : random.between(6000, 17_000));

async function holdStill(host: Host, until: Promise<unknown>) {
  host.responsive = false;
  await until;
  host.signal('SIGCONT');
  host.responsive = true;
}

function pause(host: Host, ms: number) {
  host.signal('SIGSTOP');
  return holdStill(host, sleep(ms));
}

/** Until the others have taken its jobs, or have had ample time to. */
async function untilReaped({ host, databases }: Scene) {
  const sql = `SELECT 1 FROM tickrow_servers WHERE name = '${host.lives.at(-1)!.name}' AND state = 'lost'`;
  await sleep(FROZEN_AFTER);
  for (let tries = 0; tries < 30; tries++) {
    await sleep(1000);
    if ((await databases.rows(sql).catch(() => [])).length) return;
  }
}

const replace = (signal: 'SIGKILL' | 'SIGTERM'): Fault['inject'] =>
  async function ({ host, random }) {
    await host.end(signal);
    await sleep(random.between(0, 500));
    await host.start();
  };

const onNetwork = (begin: (scene: Scene) => void): Fault['inject'] =>
  async function (scene) {
    begin(scene);
    await sleep(someTime(scene.random));
    scene.host.proxy.delay(0);
    scene.host.proxy.resume();
  };

/** As a restored backup leaves them. On the host that is spared, since no reaper will ever free them there. */
async function strandRows({ host, databases, random }: Scene) {
  const row = `
    SELECT 'restored', 'running', id, ${random.between(1, 9)}, 1, UTC_TIMESTAMP(3) FROM tickrow_servers
    WHERE name = '${host.lives.at(-1)!.name}'`;
  const sql = `INSERT INTO tickrow_jobs (task, status, server_id, claim, attempt, claimed_at) ${row}`;
  while (!(await databases.rows(sql).catch(() => false))) await sleep(500);
}

/** Servers keep the connections that hold their locks, and have to compete for the few others. */
const exhaustConnections: Fault['inject'] = ({ databases, random }) =>
  databases.session(async (query) => {
    await query('SET @before = @@max_connections; SET GLOBAL max_connections = 10');
    const threads = await query<{ id: number }>(`
      SELECT id FROM information_schema.processlist WHERE user = 'app'
      AND id NOT IN (SELECT COALESCE(IS_USED_LOCK(lock_name), 0) FROM tickrow_servers)`);
    for (const { id } of threads) await query(`KILL ${id}`).catch(() => {});
    await sleep(someTime(random));
    await query('SET GLOBAL max_connections = @before');
  });

/** Restarts whichever server it kills, as a supervisor would, until it has failed or has had ample time to. */
async function poison({ hosts, databases, random }: Scene) {
  const failed = async () =>
    (await databases.rows(`SELECT 1 FROM tickrow_jobs WHERE task = 'poison' AND status = 'failed'`)).length;
  const before = await failed();
  random.pick(hosts).send({ do: 'poison' });
  for (let tries = 0, over = false; tries < 600 && !over; tries++) {
    over = (await failed()) > before;
    await Promise.all([sleep(250), ...hosts.filter((host) => host.down).map((host) => host.start())]);
  }
}

/** As an operator's forgotten transaction would. No server can get round it, so a problem has to report it. */
const lockRows: Fault['inject'] = ({ databases }) =>
  databases.session(async (query) => {
    await query(`
      BEGIN;
      SELECT 1 FROM tickrow_tasks WHERE name = 'capped' FOR UPDATE;
      SELECT 1 FROM tickrow_schedules WHERE name = 'cron-skip' FOR UPDATE`);
    await sleep(LONG_STALL);
  });

export const FAULTS = {
  'kill -9': { layer: 'process', weight: 7, severs: true, fatal: true, inject: replace('SIGKILL') },
  SIGTERM: { layer: 'process', weight: 6, severs: true, fatal: true, inject: replace('SIGTERM') },
  SIGSTOP: { layer: 'process', weight: 5, inject: ({ host, random }) => pause(host, random.between(200, 4000)) },
  'SIGSTOP until reaped': {
    ...{ layer: 'process', weight: 3, fatal: true },
    async inject(scene) {
      scene.host.send({ do: 'freeze' });
      await scene.host.hear('frozen');
      await holdStill(scene.host, untilReaped(scene));
      // So that its stale handlers get to try their writes before the next fault.
      await sleep(1500);
    },
  },
  'long freeze': {
    ...{ layer: 'process', weight: 1, fatal: true },
    async inject({ host }) {
      host.send({ do: 'hibernate' });
      await host.hear('frozen');
      await holdStill(host, sleep(HIBERNATION));
    },
  },
  'blocked writers': {
    ...{ layer: 'process', weight: 2, harmless: true },
    inject: ({ host }) => (host.send({ do: 'contend', ms: 7000 }), host.hear('contended')),
  },
  'oversized batches': {
    ...{ layer: 'process', weight: 1, harmless: true },
    inject: async ({ host }) => host.send({ do: 'flood' }),
  },
  'blocked event loop': {
    ...{ layer: 'process', weight: 5 },
    inject({ host, random }) {
      // The longer ones outlast the silence that would condemn a server without its lock.
      host.send({ do: 'block', ms: random.pick([300, 1500, 6500]) });
      return holdStill(host, host.hear('unblocked'));
    },
  },
  'clock step': {
    ...{ layer: 'process', weight: 6, harmless: true },
    async inject({ host, random }) {
      const ms = random.pick([-1, 1]) * random.pick([0, 2000, 180_000, HOUR, 48 * HOUR]);
      host.send({ do: 'skew', ms });
      return `to ${ms} ms`;
    },
  },
  'cut connections': { layer: 'network', weight: 6, severs: true, inject: async ({ host }) => host.proxy.cut() },
  'refused connections': {
    ...{ layer: 'network', weight: 3, severs: true, fatal: true },
    inject: onNetwork(({ host }) => (host.proxy.refuse(), host.proxy.cut())),
  },
  'stalled network': { layer: 'network', weight: 3, fatal: true, inject: onNetwork(({ host }) => host.proxy.stall()) },
  'slow network': {
    ...{ layer: 'network', weight: 2 },
    inject: onNetwork(({ host, random }) => host.proxy.delay(random.between(20, 100))),
  },
  'lost request': { weight: 5, severs: true, ...atStatement(['cutBefore']) },
  'lost response': { weight: 9, severs: true, ...atStatement(['cutAfter']) },
  'half a response': { weight: 5, severs: true, ...atStatement(['cutHalfway']) },
  'stalled statement': { weight: 5, ...atStatement(['stallBefore', 'stallAfter'], someTime) },
  'silent connections': {
    ...{ layer: 'network', weight: 1, fatal: true, lingers: 60_000 },
    inject: async ({ host }) => host.proxy.silence(),
  },
  'database kill -9': { layer: 'database', weight: 1, inject: ({ databases }) => databases.crash() },
  'database restart': { layer: 'database', weight: 1, inject: ({ databases }) => databases.restart() },
  failover: {
    ...{ layer: 'database', weight: 1 },
    inject: ({ databases, hosts }) => databases.failOver((url) => hosts.forEach(({ proxy }) => proxy.retarget(url))),
  },
  'max_connections full': { layer: 'database', weight: 1, inject: exhaustConnections },
  // Open connections keep their own. Only Galera changes it under them.
  'new id step': {
    ...{ layer: 'database', weight: 1, harmless: true },
    async inject({ databases, random }) {
      const step = random.between(2, 5);
      await databases.rows(`SET GLOBAL auto_increment_increment = ${step}`);
      return `of ${step}`;
    },
  },
  'rows with no handler': { layer: 'process', weight: 2, on: [SERVERS[0]], harmless: true, inject: strandRows },
  'poison job': { layer: 'cluster', weight: 1, severs: true, lurks: true, apart: true, inject: poison },
  'locked rows': { layer: 'database', weight: 1, apart: true, inject: lockRows },
  'database clock step': {
    ...{ layer: 'database', weight: 1, harmless: true, apart: true },
    inject: async ({ databases }) => ((await databases.stepClock()) ? 'forward' : 'back'),
  },
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof FAULTS;
export const FAULT_NAMES = Object.keys(FAULTS) as FaultName[];
export const faultOf = (name: FaultName): Fault => FAULTS[name];
/** The faults of an ordinary round. */
export const MIXED = FAULT_NAMES.filter((name) => !faultOf(name).apart);
