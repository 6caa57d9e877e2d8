import type { Client } from 'hazelcast-client';
import { z } from 'zod';
import { clientCalls, timeoutOption } from '../../locks/client-calls.ts';
import { DAY, SECOND, type Duration } from '../../model/duration.ts';
import { TickrowError } from '../../model/errors.ts';
import { KEPT_WHILE_FREE, namesAfter, type LockClaim, type LockStore } from '../../model/lock-store.ts';
import { name as aName } from '../../model/name.ts';
import { quote } from '../../model/text.ts';
import { validate, withMethods } from '../../model/validate.ts';
import { shedlockFormat, tickrowFormat, type LockMap, type LockRecord } from './formats.ts';

/** What `Client.newHazelcastClient` from `hazelcast-client` resolves to. */
export interface HazelcastClient {
  getMap(name: string): Promise<unknown>;
}

export interface HazelcastLockStoreOptions {
  /** Default `'tickrow_locks'`, or `'shedlock_storage'` with `shedlock`. */
  map?: string;
  /** Uses ShedLock's entries, to share locks with a Java service. */
  shedlock?: boolean;
  /** How long an operation may take. Default 5 s. */
  timeout?: Duration;
}

const aClient = withMethods<Client>(['getMap'], 'expected what Client.newHazelcastClient() resolves to');

const storeOptions = z
  .strictObject({
    map: aName.optional(),
    shedlock: z.boolean().default(false),
    timeout: timeoutOption,
  })
  .prefault({});

const CLOCK_MAP = 'tickrow_clock';
const PRUNE_BATCH = 1000;
const CHECK_FORMAT = 'check the options `map` and `shedlock`';

/**
 * The cluster's time, rounded down to a second. The client cannot read it, but it can read when an entry will expire.
 * One key lives on one member, so every client follows the same clock.
 */
async function readClock(client: Client): Promise<number> {
  const map = await client.getMap(CLOCK_MAP);
  await map.set('now', '', DAY, 0);
  return (await map.getEntryView('now')).expirationTime.toNumber() - DAY;
}

/** The clock is up to a second behind, and a lock may end late but never early. */
const endAfter = (now: number, ms: number) => now + SECOND + ms;

const clockToken = (now: number) => now * 1000;

/** Keeps locks in a Hazelcast map, through a client that the host connects and shuts down. Members need no code. */
export function hazelcastLockStore(client: HazelcastClient, options?: HazelcastLockStoreOptions): LockStore {
  const { shedlock, timeout, map: mapOption } = validate(storeOptions, options, 'hazelcastLockStore');
  const cluster = validate(aClient, client, 'hazelcastLockStore');
  const call = clientCalls('Hazelcast', timeout, translate);
  const format = shedlock ? shedlockFormat : tickrowFormat;
  const mapName = mapOption ?? format.defaultMap;
  const openMap = async () => format.open(await cluster.getMap(mapName));

  function read(value: unknown): LockRecord | undefined {
    try {
      return format.read(value);
    } catch {
      return undefined;
    }
  }

  /** Writes only if the entry is still `old`. Each of these waits for the key lock under which ShedLock writes. */
  async function swap(map: LockMap, name: string, old: unknown, record: LockRecord, now: number): Promise<boolean> {
    if (old === undefined) return (await map.putIfAbsent(name, format.write(name, record))) === null;
    if (record.lockUntil <= now && !format.hasTokens) return (await map.remove(name, old)) === true;
    return map.replaceIfSame(name, old, format.write(name, record));
  }

  /** Applies `decide` atomically, by repeating it until the entry did not change meanwhile. Returns what it wrote. */
  const update = (name: string, decide: (now: number, record?: LockRecord) => LockRecord | undefined) =>
    call(async (timedOut) => {
      const map = await openMap();
      for (;;) {
        // Unlike `get`, an entry view is never served from the client's near cache.
        const [now, entry] = await Promise.all([readClock(cluster), map.getEntryView(name)]);
        const record = entry ? read(entry.value) : undefined;
        if (entry && !record) {
          const problem = `The entry ${quote(name)} of the Hazelcast map ${quote(mapName)} is not a lock in this format`;
          throw new TickrowError('DATABASE_ERROR', `${problem}: ${CHECK_FORMAT}`);
        }
        const next = decide(now, record);
        if (!next || timedOut.aborted) return undefined;
        if (await swap(map, name, entry?.value, next, now)) return next;
      }
    });

  async function setEnd(
    { name, owner }: Partial<LockClaim> & { name: string },
    end: (now: number, old: number) => number,
  ) {
    const written = await update(name, (now, record) => {
      if (!record || record.lockUntil <= now || (owner !== undefined && owner !== record.owner)) return undefined;
      return { ...record, lockUntil: end(now, record.lockUntil) };
    });
    return written !== undefined;
  }

  async function readAll() {
    const map = await openMap();
    const [now, entries] = await Promise.all([readClock(cluster), map.entrySet()]);
    const locks = entries.flatMap(([name, value]) => {
      const record = read(value);
      return record ? [{ name, value, ...record }] : [];
    });
    return { map, now, locks };
  }

  /** Deletes one batch, and returns whether there is more. */
  const deleteFree = (prefix: string, freeFor: number) =>
    call(async () => {
      const { map, now, locks } = await readAll();
      const free = locks.filter(
        ({ name, lockUntil, token }) =>
          name.startsWith(prefix) && lockUntil <= now - freeFor && (token ?? 0) < clockToken(now),
      );
      await Promise.all(free.slice(0, PRUNE_BATCH).map(({ name, value }) => map.remove(name, value)));
      return free.length > PRUNE_BATCH;
    });

  return {
    async acquire({ name, owner }, ttl) {
      const began = performance.now();
      const written = await update(name, (now, record) => {
        if (record && record.lockUntil > now && record.owner !== owner) return undefined;
        // A token is never below the clock, so it goes on rising after its entry is pruned or the cluster restarts.
        const token = format.hasTokens ? Math.max((record?.token ?? 0) + 1, clockToken(now)) : null;
        return { owner, token, lockedAt: now, lockUntil: endAfter(now, ttl) };
      });
      // A process that was paused may have missed an entry that came and was pruned, and so have a lower token.
      if (written && performance.now() - began > KEPT_WHILE_FREE / 2) {
        throw new TickrowError('DATABASE_UNAVAILABLE', 'Acquiring a lock in Hazelcast took over 30 s');
      }
      return written ? { token: written.token } : null;
    },
    extend: (claim, ttl) => setEnd(claim, (now, old) => Math.max(old, endAfter(now, ttl))),
    // A second in the past: a rival that is reading the entry now may have read the clock just before it ticked.
    release: (claim, after) => setEnd(claim, (now) => (after ? endAfter(now, after) : now - SECOND)),
    forceRelease: (name) => setEnd({ name }, (now) => now - SECOND),
    async list(after, limit, search) {
      const { now, locks } = await call(readAll);
      const held = new Map(locks.filter(({ lockUntil }) => lockUntil > now).map((lock) => [lock.name, lock]));
      return namesAfter([...held.keys()], after, search)
        .slice(0, limit)
        .map((name) => {
          const { owner, token, lockedAt, lockUntil } = held.get(name)!;
          return {
            name,
            owner,
            token,
            lockedAt: lockedAt ? new Date(lockedAt) : null,
            lockedUntil: new Date(lockUntil),
          };
        });
    },
    async prune(prefix) {
      while (await deleteFree(prefix, 0));
    },
    pruneOld: () => deleteFree('', KEPT_WHILE_FREE),
  };
}

function translate(error: unknown): TickrowError {
  // The client's errors are all named "Error".
  const { message, constructor } = Object(error) as Error;
  if (/^(AccessControl|Authentication)Error$/.test(constructor.name)) {
    return new TickrowError('ACCESS_DENIED', `Hazelcast refused the user or the operation (${message})`);
  }
  if (/^(Range|HazelcastSerialization)Error$/.test(constructor.name)) {
    return new TickrowError('DATABASE_ERROR', `A Hazelcast entry cannot be read (${message}): ${CHECK_FORMAT}`);
  }
  return new TickrowError('DATABASE_UNAVAILABLE', `Cannot use Hazelcast (${message})`);
}
