import { z } from 'zod';
import { timeoutOption } from '../../locks/client-calls.ts';
import { orSwitch } from '../../locks/options.ts';
import type { Duration } from '../../model/duration.ts';
import { TickrowError } from '../../model/errors.ts';
import { namesAfter, type HeldLock, type LockStore } from '../../model/lock-store.ts';
import { name as aName } from '../../model/name.ts';
import { validate, withMethods } from '../../model/validate.ts';
import { scriptRunner, watchForResend, type RedisClient } from './client.ts';
import { shedlockFormat, tickrowFormat } from './formats.ts';
import { DIGEST, EXTEND, FORCE_RELEASE, READ, RELEASE } from './scripts.ts';

export interface RedisLockStoreOptions {
  /** Starts every key. Default `'tickrow'`, or `'job-lock'` with `shedlock`. */
  prefix?: string;
  /** Uses ShedLock's keys, to share locks with a Java service. `environment` is `'default'` by default. */
  shedlock?: boolean | { environment?: string };
  /** How long to wait for a reply. Default 5 s. */
  timeout?: Duration;
}

const aClient = withMethods<RedisClient>(['eval'], 'expected a redis or ioredis client');

const storeOptions = z
  .strictObject({
    prefix: aName.optional(),
    shedlock: orSwitch(z.strictObject({ environment: aName.default('default') })),
    timeout: timeoutOption,
  })
  .refine(({ prefix, shedlock }) => shedlock || !/[{}]/.test(prefix ?? ''), 'prefix: leave out the braces')
  .prefault({});

/** Keeps locks in Redis 5 or later, through a client that the host connects and closes. */
export function redisLockStore(client: RedisClient, options?: RedisLockStoreOptions): LockStore {
  const { prefix, shedlock, timeout } = validate(storeOptions, options, 'redisLockStore');
  const run = scriptRunner(validate(aClient, client, 'redisLockStore'), timeout);
  const format = shedlock
    ? shedlockFormat(run, prefix ?? 'job-lock', shedlock.environment)
    : tickrowFormat(run, prefix ?? 'tickrow');

  const change = async (script: string, name: string, owner: string, argument: string | number) =>
    Number(await run(script, format.keysOf(name), `@${owner}`, argument)) === 1;

  async function free(script: string, name: string, owner: string, argument: string | number) {
    const wasResent = watchForResend(client);
    const freed = await change(script, name, owner, argument);
    if (freed || !wasResent()) return freed;
    const problem = 'The connection to Redis dropped during a release: the lock is released, but may have ended sooner';
    throw new TickrowError('DATABASE_UNAVAILABLE', problem);
  }

  async function read(name: string): Promise<HeldLock[]> {
    const [value, end] = ((await run(READ, format.keysOf(name), '@')) as unknown[]).map(String);
    if (value === undefined) return [];
    const [start, ...owner] = value.split('@');
    const lockedUntil = end ? new Date(Number(end)) : null;
    return [{ name, owner: owner.join('@'), ...format.readStart(start!), lockedUntil }];
  }

  return {
    acquire: ({ name, owner }, ttl) => format.acquire(name, `@${owner}`, ttl),
    extend: ({ name, owner }, ttl) => change(EXTEND, name, owner, ttl),
    release: ({ name, owner }, after) => free(RELEASE, name, owner, after),
    async forceRelease(name) {
      const digest = String(await run(DIGEST, format.keysOf(name), '@'));
      return digest !== '' && free(FORCE_RELEASE, name, '', digest);
    },
    async list(after, limit, search) {
      const names = namesAfter(await format.names(), after, search);
      const held: HeldLock[] = [];
      while (names.length && held.length < limit) {
        held.push(...(await Promise.all(names.splice(0, limit - held.length).map(read))).flat());
      }
      return held;
    },
  };
}
