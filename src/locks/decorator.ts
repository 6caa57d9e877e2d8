import { AsyncLocalStorage } from 'node:async_hooks';
import { TickrowError } from '../model/errors.ts';
import { name as lockName } from '../model/name.ts';
import { aFunction, validate, withMethods } from '../model/validate.ts';
import type { Locks } from './locks.ts';
import { lockOptions, type LockOptions } from './options.ts';
import type { Lock } from './with-lock.ts';

type Locker = Pick<Locks, 'withLock'>;
type Method = (this: unknown, ...args: unknown[]) => unknown;

export interface SchedulerLockOptions<This = never> extends LockOptions {
  name: string;
  /** A scheduler or `createLocks(…)`, or a function that finds one on the instance. Default `this.scheduler`. */
  using?: Locker | ((instance: This) => Locker);
}

/** A skipped call resolves to `undefined`, so the method's type must allow for that. */
type Skippable<Fn> = Fn extends (...args: never[]) => Promise<infer Value>
  ? undefined extends Value
    ? unknown
    : 'The method must be able to resolve to undefined'
  : 'The method must be async';

export interface LockDecorator {
  <Fn>(method: Fn & Skippable<Fn>, context: { kind: 'method' }): Fn;
  <Fn>(target: object, key: string | symbol, descriptor: TypedPropertyDescriptor<Fn> & Skippable<Fn>): void;
}

const ADVICE = 'expected a scheduler. Keep one in this.scheduler, or pass `using`';
const locker = withMethods<Locker>(['withLock'], ADVICE);
const decoratorOptions = lockOptions.safeExtend({
  name: lockName,
  using: locker.or(aFunction<(instance: unknown) => unknown>()).optional(),
});

const running = new AsyncLocalStorage<Lock>();

/** The lock of the `@SchedulerLock` method that is running, for its `signal`, `token` and `extend`. */
export function currentLock(): Lock {
  const lock = running.getStore();
  if (lock) return lock;
  throw new TickrowError('NOT_FOUND', 'currentLock: no @SchedulerLock method is running');
}

/** Runs an async method under a lock, and skips it while the lock is held. For standard and legacy decorators. */
export function SchedulerLock<This = never>(options: SchedulerLockOptions<This>): LockDecorator {
  const { name, using = schedulerOf, ...terms } = validate(decoratorOptions, options, '@SchedulerLock');

  function wrap(method: unknown): Method {
    if (typeof method !== 'function') throw new TickrowError('INVALID_ARGUMENT', '@SchedulerLock: expected a method');
    const locked: Method = async function (...args) {
      const found = validate(locker, typeof using === 'function' ? using(this) : using, `@SchedulerLock ${name}`);
      const work = (lock: Lock) => running.run(lock, () => (method as Method).apply(this, args));
      const outcome = await found.withLock(name, terms, work);
      return outcome.acquired ? outcome.value : undefined;
    };
    copyMetadata(method, locked);
    return Object.defineProperties(locked, { name: { value: method.name }, length: { value: method.length } });
  }

  return ((target: unknown, context: string | symbol | DecoratorContext, descriptor?: PropertyDescriptor) =>
    typeof context === 'object'
      ? wrap(context.kind === 'method' && target)
      : { ...descriptor, value: wrap(descriptor?.value) }) as LockDecorator;
}

const schedulerOf = (instance: unknown) => (Object(instance) as { scheduler?: unknown }).scheduler;

/** What reflect-metadata adds to `Reflect`, if the host has loaded it. */
interface Metadata {
  getOwnMetadataKeys?(target: object): unknown[];
  getOwnMetadata(key: unknown, target: object): unknown;
  defineMetadata(key: unknown, value: unknown, target: object): void;
}

/** NestJS's `@Cron` marks the function itself, so a wrapper without the marks would never be scheduled. */
function copyMetadata(from: object, to: object) {
  const metadata = Reflect as unknown as Metadata;
  for (const key of metadata.getOwnMetadataKeys?.(from) ?? []) {
    metadata.defineMetadata(key, metadata.getOwnMetadata(key, from), to);
  }
}
