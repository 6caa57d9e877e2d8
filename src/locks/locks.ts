import { z } from 'zod';
import type { HeldLock, LockStore } from '../model/lock-store.ts';
import { name as lockName, serverName } from '../model/name.ts';
import { pageOf, pageQuery, readCursor, type Page, type PageOptions } from '../model/page.ts';
import { validate } from '../model/validate.ts';
import { createLog, loggerOption, type Logger } from '../runtime/logger.ts';
import { lockStore } from './options.ts';
import { bindWithLock, type LockContext, type WithLock } from './with-lock.ts';

/** What a scheduler has for locks, and what `createLocks` gives without one. */
export interface Locks {
  /** Runs `work` under the lock, unless it is held. It never waits, and never re-enters. */
  withLock: WithLock;
  locks: {
    /** The locks that are held now, by name. */
    list(options?: PageOptions): Promise<Page<HeldLock>>;
    /** Frees a lock whoever holds it, and says whether anyone did. The holder's work is not waited for. */
    release(name: string): Promise<boolean>;
    /** Deletes the rows of free locks whose names start with `prefix`, for names that are used only once. */
    prune(prefix: string): Promise<void>;
  };
}

export interface CreateLocksOptions {
  store: LockStore;
  /** A pino logger, or `false` for none. */
  logger?: Logger | false;
  /** Shown in a lock's `owner`. Default `host:pid`. */
  serverName?: string;
}

const listOptions = pageQuery.prefault({});

const createOptions = z.strictObject({ store: lockStore, logger: loggerOption, serverName });

export function bindLocks(context: LockContext): Locks {
  const { store } = context;
  return {
    withLock: bindWithLock(context),
    locks: {
      async list(options) {
        const { cursor, limit } = validate(listOptions, options, 'locks.list');
        return pageOf(await store.list(readCursor(z.string(), cursor) ?? '', limit + 1), limit);
      },
      release: async (name) => store.forceRelease(validate(lockName, name, 'locks.release: name')),
      async prune(prefix) {
        validate(lockName, prefix, 'locks.prune: prefix');
        await store.prune?.(prefix);
      },
    },
  };
}

/** Locks on any store, with no scheduler and no MySQL. It opens nothing, so there is nothing to close. */
export function createLocks(options: CreateLocksOptions): Locks {
  const { logger, ...context } = validate(createOptions, options, 'createLocks');
  return bindLocks({ ...context, log: createLog(logger) });
}
