import { spawn, type ChildProcess } from 'node:child_process';
import type { Socket } from 'node:net';

/** Runs a shell command once this process has gone, even by `kill -9`. Returns a function that calls it off. */
function afterExit(command: string, argument: string): () => void {
  // The read ends when the kernel closes our end of the pipe. Detached, so that Ctrl-C does not reach the watcher.
  const watcher = spawn('sh', ['-c', `read -r _; ${command}`, 'tether', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watcher.on('error', () => {}); // Without a shell, the ordinary clean-up is all there is.
  watcher.unref();
  (watcher.stdin as Socket).unref();
  return () => void watcher.kill('SIGKILL');
}

/** Sees that a child does not outlive this process. */
export function tetherProcess(child: ChildProcess): void {
  if (child.pid) child.once('exit', afterExit('kill -9 "$1"', String(child.pid)));
}

/** Sees that a folder does not outlive this process. Call the result after removing the folder yourself. */
export function tetherFolder(folder: string): () => void {
  return afterExit('sleep 1; rm -rf "$1"', folder);
}
