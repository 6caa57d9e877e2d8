import type { Db, Document } from 'mongodb';
import { z } from 'zod';
import { clientCalls, timeoutOption } from '../../locks/client-calls.ts';
import type { Duration } from '../../model/duration.ts';
import { TickrowError } from '../../model/errors.ts';
import { asciiPart, KEPT_WHILE_FREE, SLOT_PREFIX, type LockClaim, type LockStore } from '../../model/lock-store.ts';
import { name as aName } from '../../model/name.ts';
import { validate, withMethods } from '../../model/validate.ts';

/** A `Db` of the `mongodb` driver, such as `client.db()` or Mongoose's `connection.db`. */
export interface MongoDatabase {
  collection(name: string): unknown;
  listCollections(): unknown;
}

export interface MongoLockStoreOptions {
  /** Default `'tickrow_locks'`, or `'shedLock'` with `shedlock`. */
  collection?: string;
  /** Uses ShedLock's documents, to share locks with a Java service. */
  shedlock?: boolean;
  /** How long to wait for a reply. Default 5 s. */
  timeout?: Duration;
}

/** ShedLock's document, and a token. */
interface LockDocument {
  _id: string;
  lockedBy?: string;
  lockedAt?: Date;
  lockUntil: Date;
  token?: number | bigint;
}

interface Deadline {
  timeoutMS: number;
  signal: AbortSignal;
}

const aDatabase = withMethods<Db>(
  ['collection', 'listCollections', 'command'],
  "expected a database of the mongodb driver, such as client.db() or Mongoose's connection.db",
);

const storeOptions = z
  .strictObject({ collection: aName.optional(), shedlock: z.boolean().default(false), timeout: timeoutOption })
  .prefault({});

const DUPLICATE_KEY = 11000;

// Aggregation expressions, which the server evaluates with its own clock.
const NOW = '$$NOW';
const fromNow = (ms: number) => ({ $add: [NOW, ms] });
const IS_HELD = { $gt: ['$lockUntil', NOW] };
// A token is never below the clock, so it goes on rising after its document is pruned or a backup is restored.
const CLOCK = { $multiply: [{ $toLong: NOW }, 1000] };
// A renewal that is waiting for the document read the clock earlier, and must find the lock ended too.
const PAST = { $min: ['$lockedAt', NOW] };

const asPattern = (text: string) => text.replace(/[!-/:-@[-^`{-~]/g, '\\$&');

/** Keeps locks in MongoDB 4.2 or later, through a client that the host connects and closes. */
export function mongoLockStore(db: MongoDatabase, options?: MongoLockStoreOptions): LockStore {
  const { collection, shedlock, timeout } = validate(storeOptions, options, 'mongoLockStore');
  // The host's settings are overridden: a lock that only the primary knows of is forgotten in a failover.
  const locks = validate(aDatabase, db, 'mongoLockStore').collection<LockDocument>(
    collection ?? (shedlock ? 'shedLock' : 'tickrow_locks'),
    { writeConcern: { w: 'majority' }, readPreference: 'primary', raw: false },
  );
  const bounded = clientCalls('MongoDB', timeout, translate);
  // Or the driver would send a request that it had queued, long after its caller gave up. `timeoutMS` alone does not end
  // its wait for a server to retry on.
  const call = <T>(send: (deadline: Deadline) => Promise<T>) =>
    bounded((signal) => send({ timeoutMS: timeout, signal }));

  const tokenOf = ({ token }: LockDocument) => (shedlock ? null : Number(token));
  const heldBy = ({ name, owner }: LockClaim) => ({ _id: name, lockedBy: owner });

  async function setEnd(filter: Document, lockUntil: Document) {
    const { matchedCount } = await call((deadline) =>
      locks.updateOne({ ...filter, $expr: IS_HELD }, [{ $set: { lockUntil } }], deadline),
    );
    return matchedCount > 0;
  }

  async function deleteFree(filter: Document, freeFor: number) {
    const $expr = { $and: [{ $lte: ['$lockUntil', fromNow(-freeFor)] }, { $lt: ['$token', CLOCK] }] };
    await call((deadline) => locks.deleteMany({ ...filter, $expr }, deadline));
  }

  return {
    // An upsert's filter cannot read the clock, so the update decides: it keeps a document that another owner holds.
    async acquire({ name, owner }, ttl) {
      const lockedBy = { $literal: owner };
      const token = shedlock ? {} : { token: { $max: [{ $add: ['$token', 1] }, CLOCK] } };
      const taken = { $mergeObjects: ['$$ROOT', { lockedBy, lockedAt: NOW, lockUntil: fromNow(ttl), ...token }] };
      const update = [
        { $replaceWith: { $cond: [{ $and: [IS_HELD, { $ne: ['$lockedBy', lockedBy] }] }, '$$ROOT', taken] } },
      ];
      const upsert = (deadline: Deadline) =>
        locks.findOneAndUpdate({ _id: name }, update, {
          ...deadline,
          upsert: true,
          returnDocument: 'after',
          includeResultMetadata: true,
        });
      const { value } = await call((deadline) =>
        upsert(deadline).catch((error: Error & { code?: unknown }) => {
          if (error.code !== DUPLICATE_KEY) throw error;
          return upsert(deadline); // A rival inserted the document first.
        }),
      );
      return value?.lockedBy === owner ? { token: tokenOf(value) } : null;
    },
    extend: (claim, ttl) => setEnd(heldBy(claim), { $max: ['$lockUntil', fromNow(ttl)] }),
    release: (claim, after) => setEnd(heldBy(claim), after ? fromNow(after) : PAST),
    forceRelease: (name) => setEnd({ _id: name }, PAST),
    async list(after, limit, search = '') {
      const filter = { _id: { $gt: after, $regex: asPattern(asciiPart(search)), $options: 'i' }, $expr: IS_HELD };
      const documents = await call((deadline) =>
        locks.find(filter, { ...deadline, sort: { _id: 1 }, limit }).toArray(),
      );
      return documents.map((document) => ({
        name: document._id,
        owner: document.lockedBy ?? '',
        token: tokenOf(document),
        lockedAt: document.lockedAt ?? null,
        lockedUntil: document.lockUntil,
      }));
    },
    async prune(prefix) {
      if (shedlock && !prefix.startsWith(SLOT_PREFIX)) {
        const reason = 'Java may remember its documents, and would never lock again';
        throw new TickrowError('INVALID_ARGUMENT', `ShedLock’s collection cannot be pruned: ${reason}`);
      }
      await deleteFree({ _id: { $regex: `^${asPattern(prefix)}` } }, 0);
    },
    async pruneOld() {
      if (!shedlock) await deleteFree({}, KEPT_WHILE_FREE);
      return false;
    },
  };
}

const DENIED = ['Unauthorized', 'AuthenticationFailed', 'AtlasError'];

/** What a replica set reports while it elects a primary or cannot reach a majority. */
const PASSING =
  /Primary|Master|Shutdown|Interrupted|TimeLimit|MaxTimeMS|WriteConcern(Failed|Timeout)|Host(Unreachable|NotFound)|Network|Socket/;

/** Keeps only the message: the driver's error may describe the whole cluster. */
function translate(error: unknown): TickrowError {
  const { name, message, codeName = '' } = Object(error) as { name?: string; message?: string; codeName?: string };
  if (DENIED.includes(codeName)) {
    return new TickrowError('ACCESS_DENIED', `MongoDB refused the user, password or command (${codeName})`);
  }
  if (name === 'MongoServerError' && !PASSING.test(codeName)) {
    return new TickrowError('DATABASE_ERROR', `MongoDB refused a lock’s command (${message})`);
  }
  return new TickrowError('DATABASE_UNAVAILABLE', `Cannot use MongoDB (${message})`);
}
