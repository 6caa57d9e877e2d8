import { openProxy, type Target } from '../../scripts/services/proxy.ts';
import { cleanup } from './cleanup.ts';
import { optionsOf } from './database.ts';

export type Proxy = Awaited<ReturnType<typeof startProxy>>;

/**
 * A faulty network in front of a schema or a Redis. Connect to its `url` or `options`. It closes after the test.
 * scripts/services/proxy.ts describes its faults.
 */
export async function startProxy(target: Target) {
  const proxy = await openProxy(target);
  cleanup(proxy.close);
  return { ...proxy, options: optionsOf(proxy.url) };
}
