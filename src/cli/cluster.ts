import type { Command } from 'commander';
import type { ServerQuery, ServerSummary, TaskSummary } from '../admin/index.ts';
import { releaseLock } from '../admin/look-up.ts';
import type { ReleaseOptions } from '../locks/locks.ts';
import type { HeldLock } from '../model/lock-store.ts';
import { withScheduler } from './open.ts';
import { print } from './output.ts';
import { addList, addPageOptions, printPage } from './pages.ts';
import { addSwitch } from './switches.ts';
import { seconds, table } from './table.ts';

const STRANDED = { NO_HANDLER: 'no handler', PINNED_SERVER_DOWN: 'pinned server down' };

const taskTable = (tasks: TaskSummary[]) =>
  table(tasks, {
    NAME: (task) => task.name,
    STATE: ({ paused, stranded }) => (paused ? 'paused' : stranded ? STRANDED[stranded] : 'active'),
    SERVERS: (task) => task.servers.length,
    RUNNING: (task) => task.counts.running,
    DUE: (task) => task.due,
    PENDING: (task) => task.counts.pending,
    WAITING: (task) => task.counts.waiting,
    FAILED: (task) => task.counts.failed,
    DONE: (task) => task.counts.done,
    'OLDEST DUE': (task) => task.oldestDueAt,
  }) || 'No tasks';

const serverTable = (servers: ServerSummary[]) =>
  table(servers, {
    NAME: (server) => server.name,
    STATE: (server) => server.state,
    SLOTS: (server) => `${server.running}/${server.concurrency}`,
    HEARTBEAT: (server) => (server.endedAt ? server.heartbeatAt : `${seconds(server.heartbeatAge)} ago`),
    MEMORY: (server) => `${Math.round(server.memoryBytes / 2 ** 20)} MiB`,
    CPU: (server) => `${Math.round(server.cpuPercent)}%`,
    STARTED: (server) => server.startedAt,
    VERSION: (server) => server.version ?? '0.1',
    FAILING: (server) => server.faults.map(({ kind }) => kind).join(','),
    TAGS: (server) => server.tags.join(','),
  }) || 'No servers';

const lockTable = (locks: HeldLock[]) =>
  table(locks, {
    NAME: (lock) => lock.name,
    OWNER: (lock) => lock.owner,
    TOKEN: (lock) => lock.token?.toString(),
    SINCE: (lock) => lock.lockedAt,
    UNTIL: (lock) => lock.lockedUntil,
  });

export function defineTasks(parent: Command): void {
  const list = addList(parent, 'list tasks with their counts');
  list.action(
    withScheduler(async ({ tasks }) => print(list, { items: await tasks.list() }, ({ items }) => taskTable(items))),
  );
  addSwitch(parent, 'pause', 'start none of its jobs', 'paused', ({ tasks }, name) => tasks.pause(name));
  addSwitch(parent, 'resume', 'end its pause', 'resumed', ({ tasks }, name) => tasks.resume(name));
}

export function defineServers(parent: Command): void {
  const list = addList(parent, 'list the live servers').option(
    '--ended',
    'add the latest 100 that stopped or were lost',
  );
  list.action(
    withScheduler(async ({ servers }, query: ServerQuery) =>
      print(list, { items: await servers.list(query) }, ({ items }) => serverTable(items)),
    ),
  );
}

export function defineLocks(parent: Command): void {
  const list = addPageOptions(addList(parent, 'list the locks that are held')).option(
    '--search <text>',
    'whose name contains this text',
  );
  list.action(
    withScheduler(({ locks }) => printPage(list, (page) => locks.list(page), lockTable, 'No locks are held')),
  );
  addSwitch<ReleaseOptions>(parent, 'release', 'free a lock, whoever holds it', 'released', releaseLock).option(
    '--if-token <token>',
    'only if it is still held with this token, as the list shows it',
  );
}
