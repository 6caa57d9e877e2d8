import { AsyncLocalStorage } from 'node:async_hooks';

const scopes = new AsyncLocalStorage<{ held: boolean }>();
let open = 0;

/** Runs a lock's work, so that `heldLock` can tell. Tracking slows every promise, so it is on only while a lock is held. */
export async function holdingLock<T>(work: () => T): Promise<Awaited<T>> {
  const scope = { held: true };
  open++;
  try {
    return await scopes.run(scope, work);
  } finally {
    scope.held = false;
    if (--open === 0) scopes.disable();
  }
}

/** Identifies the innermost `withLock` that the caller is running inside, if any. */
export function heldLock(): object | undefined {
  const scope = scopes.getStore();
  return scope?.held ? scope : undefined;
}
