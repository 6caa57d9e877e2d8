import { fork, type Serializable } from 'node:child_process';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { buildSync } from 'esbuild';
import { tetherProcess } from '../../scripts/services/tether.ts';
import { cleanup } from './cleanup.ts';
import { DEADLINE, until, within } from './until.ts';

interface ProcessOptions {
  env?: Record<string, string | number | undefined>;
  args?: string[];
  cwd?: string;
  /** Further options for node itself. */
  execArgv?: string[];
}

interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export type TestProcess = ReturnType<typeof startProcess>;

const bundles = new Set<string>();

/** A fixture with the library compiled in, which starts three times as fast. It must not use `import.meta`. */
export function compiled(file: string): string {
  const bundle = `.cache/fixtures/${file.replaceAll('/', '-')}.mjs`;
  if (bundles.has(bundle)) return bundle;
  const { outputFiles } = buildSync({
    ...{ entryPoints: [file], bundle: true, packages: 'external', write: false },
    ...{ format: 'esm', platform: 'node', target: 'node26' },
  });
  // Other test processes may be starting it.
  mkdirSync('.cache/fixtures', { recursive: true });
  writeFileSync(`${bundle}.${process.pid}`, outputFiles[0]!.contents);
  renameSync(`${bundle}.${process.pid}`, bundle);
  bundles.add(bundle);
  return bundle;
}

/**
 * Runs a TypeScript or JavaScript file as one real process, so that signals reach the code under test. It reports with
 * `process.send`, and is killed after the test. A relative path starts at the repository's root.
 */
export function startProcess(file: string | URL, { env = {}, args = [], cwd, execArgv = [] }: ProcessOptions = {}) {
  const child = fork(new URL(file, new URL('../../', import.meta.url)), args, {
    cwd,
    env: { ...process.env, ...env } as NodeJS.ProcessEnv,
    execArgv: [...(String(file).endsWith('.ts') ? ['--import', import.meta.resolve('tsx')] : []), ...execArgv],
    silent: true,
  });
  tetherProcess(child);

  const messages: any[] = [];
  const text = { stdout: '', stderr: '' };
  let exit: Exit | undefined;
  child.on('message', (message) => messages.push(message));
  child.stdout!.setEncoding('utf8').on('data', (chunk) => (text.stdout += chunk));
  child.stderr!.setEncoding('utf8').on('data', (chunk) => (text.stderr += chunk));
  const closed = new Promise<Exit>((resolve) =>
    child.once('close', (code, signal) => resolve((exit = { code, signal }))),
  );

  const output = () => text.stdout + text.stderr;
  const exited = ({ timeout = DEADLINE } = {}) => within(timeout, closed, () => `${file} to exit:\n${output()}`);
  function kill(signal: NodeJS.Signals = 'SIGKILL') {
    child.kill(signal);
    return exited();
  }
  cleanup(() => kill());

  return {
    child,
    pid: child.pid!,
    /** Everything that it has sent so far. */
    messages,
    stdout: () => text.stdout,
    stderr: () => text.stderr,
    output,
    send: (message: Serializable) => void child.send(message),
    /** Sends a signal, such as SIGSTOP, and does not wait. */
    signal: (signal: NodeJS.Signals) => void child.kill(signal),
    /** Sends a signal, SIGKILL by default, and waits for the exit. */
    kill,
    /** Waits for the exit. */
    exited,
    /** The first message, past or future, that passes a test, equals a string, or has that string as its `type`. */
    async message(match: string | ((message: any) => unknown), options?: { timeout?: number }) {
      const matches =
        typeof match === 'string' ? (message: any) => message === match || message?.type === match : match;
      const arrived = () => messages.some(matches);
      await until(() => arrived() || exit, options).catch(() => {});
      if (arrived()) return messages.find(matches);
      const state = exit ? `exited (${exit.signal ?? exit.code})` : 'is still running';
      throw new Error(`${file} ${state} and has sent no message matching ${match}. Its output:\n${output()}`);
    },
  };
}
