import { inspect } from 'node:util';
import { expect } from 'chai';
import { TickrowError } from '../../src/index.ts';

export const SECRET = 'hunter2secret';

/** The error that a call rejects or throws with. It must be Tickrow's own, and hold no secret anywhere. */
export async function refusal(call: Promise<unknown> | (() => unknown)): Promise<TickrowError> {
  const error = await (async () => (typeof call === 'function' ? call() : call))().then(
    () => expect.fail('expected it to be refused'),
    (thrown) => thrown,
  );
  expect(error, inspect(error)).to.be.instanceOf(TickrowError);
  expect(inspect(error, { showHidden: true, depth: null })).to.not.include(SECRET);
  return error;
}
