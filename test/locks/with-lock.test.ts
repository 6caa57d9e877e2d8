import { expect } from 'chai';
import { createLocks } from '../../src/locks/index.ts';
import { BACKENDS, rejection } from './backends.ts';
import { locksBehaveOn } from './behaviour.ts';

for (const backend of BACKENDS) describe(`withLock on ${backend.title}`, () => locksBehaveOn(backend));

describe('withLock’s arguments', () => {
  const untouched = () => expect.fail('the store was asked');
  const store: any = Object.fromEntries(
    ['acquire', 'extend', 'release', 'forceRelease', 'list'].map((name) => [name, untouched]),
  );
  const { withLock, locks }: any = createLocks({ store });
  const work = () => {};

  const REFUSED: [RegExp, () => unknown][] = [
    [/name: must be at most 128 characters/, () => withLock('x'.repeat(129), { atMostFor: 1 }, work)],
    [/expected options, such as/, () => withLock('x', work)],
    [/atMostFor: expected a number of milliseconds/, () => withLock('x', {}, work)],
    [/atMostFor: expected a duration above 0/, () => withLock('x', { atMostFor: 0 }, work)],
    [/unknown option "lockAtLeastFor"/, () => withLock('x', { atMostFor: 1, lockAtLeastFor: 1 }, work)],
    [/atLeastFor must not be longer/, () => withLock('x', { atMostFor: '1m', atLeastFor: '2m' }, work)],
    [/third argument: expected a function/, () => withLock('x', { atMostFor: 1 })],
    [/limit/, () => locks.list({ limit: 1001 })],
    [/cursor/, () => locks.list({ cursor: 'x' })],
    [/locks.release: name/, () => locks.release(false)],
    [/unknown option "token"/, () => locks.release('x', { token: 1 })],
    [/ifToken/, () => locks.release('x', { ifToken: '' })],
    [/prefix: must not be empty/, () => locks.prune('')],
    [/store: expected a lock store/, async () => createLocks({ store: {} as any })],
  ];
  for (const [message, call] of REFUSED) {
    it(`refuses with ${message}`, async () => {
      const error = await rejection(call());
      expect(error.code).to.equal('INVALID_ARGUMENT');
      expect(error.message).to.match(message);
    });
  }
});
