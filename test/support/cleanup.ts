import { within } from './until.ts';

interface Entry {
  undo: () => unknown;
  owner?: string | symbol;
}

const THE_TEST = Symbol('the running test');
const DEADLINE = 90_000;
let entries: Entry[] = [];
let inTest = false;

/**
 * Runs `undo` after the test, last registered first, so a scheduler stops before its schema is dropped.
 * What a `before` hook registers lasts until the tests of its file have run.
 */
export function cleanup(undo: () => unknown): void {
  entries.push({ undo, owner: inTest ? THE_TEST : undefined });
}

export async function beginTest(file: string): Promise<void> {
  for (const entry of entries) entry.owner ??= file;
  await unwind((entry) => entry.owner !== file).finally(() => (inTest = true));
}

export async function endTest(): Promise<void> {
  await unwind((entry) => entry.owner === THE_TEST).finally(() => (inTest = false));
}

export const endRun = () => unwind(() => true);

async function unwind(isDue: (entry: Entry) => boolean): Promise<void> {
  const errors: unknown[] = [];
  for (let entry; (entry = entries.findLast(isDue));) {
    entries = entries.filter((other) => other !== entry);
    const { undo } = entry;
    await within(DEADLINE, (async () => undo())(), () => `the clean-up ${undo}`).catch((error) => errors.push(error));
  }
  if (errors.length > 0) throw errors[0];
}
