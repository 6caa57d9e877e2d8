import { execFile, type ExecFileOptions } from 'node:child_process';
import { delimiter } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';

/** An executable file, and the environment in which it finds its libraries. */
export interface Program {
  path: string;
  env: NodeJS.ProcessEnv;
}

/** Runs a command to its end and returns its stdout. A failure's message holds all that it wrote. */
export async function run(command: string, args: string[], options?: ExecFileOptions): Promise<string> {
  try {
    return (await promisify(execFile)(command, args, { ...options, encoding: 'utf8' })).stdout;
  } catch (cause) {
    const { message, stdout = '' } = cause as Error & { stdout?: string };
    throw new Error(message + stdout, { cause });
  }
}

/** The first of these programs on the PATH, or in /usr/sbin, which Debian leaves off an ordinary user's PATH. */
export async function findInstalled(...names: string[]): Promise<Program | undefined> {
  for (const folder of [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'].filter(Boolean)) {
    for (const name of names) {
      const path = await which(name, { path: folder, nothrow: true });
      if (path) return { path, env: process.env };
    }
  }
  return undefined;
}
