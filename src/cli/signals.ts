import { statusAfter } from './exit.ts';

/** One Ctrl-C arrives twice under `npm run`: from the terminal, and passed on by npm. */
const ECHO = 100;

/** Resolves at the first SIGINT or SIGTERM. A second one ends the process at once. */
export function firstSignal(): Promise<NodeJS.Signals> {
  let firstAt: number | undefined;
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM'] as const) {
      process.on(signal, () => {
        if (performance.now() - (firstAt ??= performance.now()) > ECHO) process.exit(statusAfter(signal));
        resolve(signal);
      });
    }
  });
}
