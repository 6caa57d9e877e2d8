import { spawn, type ChildProcess } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Program } from './program.ts';
import { untilAnswering, type Service } from './service.ts';
import { tetherFolder, tetherProcess } from './tether.ts';

const LOG_TAIL = 4000;

/** A private temporary folder that goes when this process does, at the latest. */
export async function temporaryFolder(name: string) {
  const path = await mkdtemp(join(tmpdir(), `tickrow-${name}-`));
  const untether = tetherFolder(path);
  return { path, remove: () => rm(path, { recursive: true, force: true }).then(untether) };
}

interface LocalOptions {
  program: Program;
  args: string[];
  port: number;
  probe: () => Promise<unknown>;
  removeData: () => Promise<void>;
}

/** Starts a server as a child process and waits until it answers. */
export async function startLocal({ program, args, port, probe, removeData }: LocalOptions): Promise<Service> {
  let child: ChildProcess | undefined;
  let closed = Promise.resolve();

  async function end(signal: NodeJS.Signals) {
    child?.kill(signal);
    child?.kill('SIGCONT'); // A test may have left it frozen.
    await closed;
  }

  async function start() {
    if (child) return;
    let log = '';
    const record = (text: unknown) => (log = (log + String(text)).slice(-LOG_TAIL));
    // Detached: at Ctrl-C its clients stop first, and the owner then ends it.
    const started = spawn(program.path, args, { env: program.env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
    child = started;
    tetherProcess(started);
    started.on('error', record);
    started.stdout.on('data', record);
    started.stderr.on('data', record);
    closed = new Promise((resolve) => started.once('close', () => resolve((child = undefined))));
    try {
      await untilAnswering(probe, () => !child);
    } catch (cause) {
      await end('SIGKILL');
      throw new Error(`${program.path} did not start (${(cause as Error).message}). Its log ends:\n${log}`, { cause });
    }
  }

  const service: Service = {
    port,
    start,
    pid: () => child?.pid,
    stop: () => end('SIGTERM'),
    kill: () => end('SIGKILL'),
    restart: () => end('SIGTERM').then(start),
    destroy: () => end('SIGKILL').then(removeData),
  };
  try {
    await start();
  } catch (error) {
    await removeData();
    throw error;
  }
  return service;
}
