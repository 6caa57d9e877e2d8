import { clientCalls } from '../../locks/client-calls.ts';
import { TickrowError } from '../../model/errors.ts';

/** The host's own `redis` or `ioredis` client, single or clustered. */
export interface RedisClient {
  eval(script: string, ...rest: unknown[]): Promise<unknown>;
}

const NO_PROMISES =
  'redisLockStore: this client takes callbacks. Pass ioredis, or redis 4 or later and not the result of its legacy()';

/** In `legacyMode`, node-redis 4 takes callbacks, and keeps its usual methods under `v4`. */
function withPromises(client: RedisClient): RedisClient {
  const legacy = client as RedisClient & { options?: { legacyMode?: boolean }; v4?: RedisClient };
  return (legacy.options?.legacyMode && legacy.v4) || client;
}

export type RunScript = (script: string, keys: string[], ...args: (string | number)[]) => Promise<unknown>;

/**
 * Sends a whole script each time. That is a few hundred bytes, where its digest would cost a second round trip after
 * each restart and failover.
 */
export function scriptRunner(given: RedisClient, timeout: number): RunScript {
  const client = withPromises(given);
  const isIoredis = 'defineCommand' in client;
  async function send(script: string, keys: string[], args: string[]) {
    const reply = await (isIoredis
      ? client.eval(script, keys.length, ...keys, ...args)
      : client.eval(script, { keys, arguments: args }));
    // Every script returns a number, text or a list. Anything else would be mistaken for a held lock.
    if (reply === undefined || typeof reply === 'boolean') throw new TickrowError('INVALID_ARGUMENT', NO_PROMISES);
    return reply;
  }

  const call = clientCalls('Redis', timeout, translate);
  return (script, keys, ...args) => call(() => send(script, keys, args.map(String)));
}

/** An ioredis client, or a cluster of them. */
interface Ioredis {
  status?: string;
  stream?: { destroyed: boolean };
  nodes?(role: 'master'): Ioredis[];
}

/**
 * Call it before a request. What it returns tells whether the request may have run twice, since ioredis sends one again
 * if the connection drops before its reply.
 */
export function watchForResend(client: RedisClient): () => boolean {
  const ioredis = client as Ioredis;
  const nodes = ioredis.nodes?.('master') ?? [ioredis];
  const streams = nodes.flatMap(({ status, stream }) => (status === 'ready' && stream ? [stream] : []));
  return () => streams.some((stream) => stream.destroyed);
}

/** Keeps only the message: ioredis attaches the failed command to its error, even if that was AUTH. */
function translate(error: unknown): TickrowError {
  const { message, code } = Object(error) as { message?: string; code?: string };
  const reason = message || code || 'no reason given';
  if (/^(NOAUTH|WRONGPASS|NOPERM)\b|can't run this command|ACL failure/.test(reason)) {
    return new TickrowError('ACCESS_DENIED', `Redis refused the user, password or command (${reason})`);
  }
  if (/^(ERR|WRONGTYPE|CROSSSLOT|OOM)\b/.test(reason)) {
    return new TickrowError('DATABASE_ERROR', `Redis refused a lock’s script (${reason})`);
  }
  return new TickrowError('DATABASE_UNAVAILABLE', `Cannot use Redis (${reason})`);
}
