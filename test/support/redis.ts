import { startPrivateRedis, type PrivateRedis } from '../../scripts/services/redis.ts';
import { cleanup } from './cleanup.ts';

/** An empty Redis that this test may stop, kill and restart. It is removed after the test. */
export async function startRedis(options?: { flags?: string[] }): Promise<PrivateRedis> {
  const server = await startPrivateRedis(options);
  cleanup(server.destroy);
  return server;
}
