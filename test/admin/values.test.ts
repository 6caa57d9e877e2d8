import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { expect } from 'chai';
import * as fc from 'fast-check';
import { defineTask } from '../../src/index.ts';
import { delay, duration } from '../../src/model/duration.ts';
import { parseJson } from '../../src/model/json-text.ts';
import { errorText, recordError } from '../../src/model/recorded-error.ts';
import { validate } from '../../src/model/validate.ts';
import { rejectionOf, useTables } from './rows.ts';

const seeded = { seed: 20270102, numRuns: 500 };

describe('JSON text', () => {
  const parse = (text: string) => parseJson(text, 'The payload');

  it('refuses a number that would be rounded, without quoting it', () => {
    const rounded = ['1234567890123456789', '-9007199254740993', '1152921504606846976', '1e999', '1e-999'];
    for (const number of [...rounded, '1.0000000000000001', '0.12345678901234567890', '9'.repeat(1e6)]) {
      expect(() => parse(`{"\\"":"\\\\","id":${number}}`), number.slice(0, 30))
        .to.throw(/character \d+ that JavaScript would round. Send it as text/)
        .that.has.property('code', 'INVALID_PAYLOAD');
    }
  });

  it('accepts every spelling of a number that it can hold, and any digits in text', () => {
    const held = ['9007199254740992', '1.50000000000000000000', '1E+308', '0e999', '0.10000000000000001', '5e-324'];
    for (const text of [...held, '100000000000000000000000', '"\\"1234567890123456789"', '{"1e999":0}']) {
      expect(parse(text), text).to.eql(JSON.parse(text));
    }
  });

  it('accepts whatever JavaScript writes, and a whole number only if it comes back the same', async () => {
    await fc.assert(
      fc.property(
        fc.jsonValue(),
        fc.double(),
        fc.bigInt({ min: -(10n ** 20n), max: 10n ** 20n }),
        (value, double, whole) => {
          const text = JSON.stringify([value, double, String(whole)]);
          expect(parse(text)).to.eql(JSON.parse(text));
          if (String(Number(whole)) === String(whole)) expect(parse(String(whole))).to.equal(Number(whole));
          else expect(() => parse(String(whole))).to.throw(/round/);
        },
      ),
      seeded,
    );
  });
});

describe('delays', () => {
  it('mean now once they have gone negative, and need a unit as text', () => {
    for (const value of [-1, -1e15, '-5s', '0']) expect(validate(delay, value, 'delay')).to.equal(0);
    for (const schema of [delay, duration]) {
      expect(() => validate(schema, '120', 'job.snooze')).to.throw(/has no unit, as '120s' has/);
    }
    for (const value of [NaN, -Infinity, '-', '--5s', '-5']) expect(delay.safeParse(value).success).to.equal(false);
  });
});

describe('the text of an error', () => {
  const textOf = (thrown: unknown) => errorText(recordError(thrown));
  const refused = (address: string) =>
    Object.assign(new Error(`connect ECONNREFUSED ${address}`), { code: 'ECONNREFUSED' });

  it('has the name, the code and every cause', () => {
    const both = Object.assign(new AggregateError([refused('::1'), refused('127.0.0.1')]), { code: 'ECONNREFUSED' });
    expect(textOf(new TypeError('fetch failed', { cause: both })).split('\nCaused by: ')).to.eql([
      'TypeError: fetch failed',
      'AggregateError (ECONNREFUSED)',
      'connect ECONNREFUSED ::1',
      'connect ECONNREFUSED 127.0.0.1',
    ]);
    class QueryError extends Error {
      driverError = { message: 'Deadlock found', code: 1213 };
    }
    expect(textOf(new QueryError('no'))).to.equal('QueryError: no\nCaused by: Deadlock found (1213)');
    expect(textOf({ message: 'outer', cause: () => 'inner' })).to.equal('outer\nCaused by: inner');
    expect(textOf(new Error('plain'))).to.equal('plain');
  });

  it('is never empty and fits its column, whatever was thrown', async () => {
    const circular = new Error('😀'.repeat(1e4));
    const wide = new AggregateError(
      Array.from({ length: 100 }, () => new Error('界'.repeat(1e4), { cause: circular })),
    );
    circular.cause = wide;
    await fc.assert(
      fc.property(fc.anything({ withBigInt: true, withNullPrototype: true }), (thrown) => {
        expect(Buffer.byteLength(textOf(thrown))).to.be.within(1, 65_535);
      }),
      { ...seeded, examples: [[circular], [wide], [''], [new Error('')], [Symbol('x')]] },
    );
  });
});

describe('stored values', () => {
  const tables = useTables();

  it('fails a job whose inserted payload would be rounded, and shows the text as it is', async () => {
    const { scheduler } = tables;
    const payload = '{"id":1234567890123456789}';
    const id = await tables.job({ payload, meta: '{"tenant":7}' });
    scheduler.handle(defineTask('mail'), () => expect.fail('It must not run'));
    await scheduler.start();
    expect((await rejectionOf(scheduler.jobs.wait(id))).message).to.include('would round');
    expect(await scheduler.jobs.get(id)).to.deep.include({
      payload: undefined,
      unreadable: { payload },
      meta: { tenant: 7 },
    });
  });

  it('keeps a BigInt in a result as its digits', async () => {
    const server = tables.open();
    server.handle(defineTask('mail'), () => ({ insertId: 2n ** 63n }));
    await server.start();
    const { id } = await server.enqueue('mail');
    for (const { jobs } of [server, tables.scheduler])
      expect(await jobs.wait(id)).to.eql({ insertId: '9223372036854775808' });
  });

  it('rejects the wait for a result that was not stored, here and in another process', async () => {
    const server = tables.open();
    server.handle(defineTask('mail'), () => 'x'.repeat(5 * 2 ** 20));
    const { id } = await server.enqueue('mail');
    const waits = [server, tables.scheduler].map(({ jobs }) => rejectionOf(jobs.wait(id)));
    await server.start();
    for (const { code, message } of await Promise.all(waits)) {
      expect(code).to.equal('INVALID_PAYLOAD');
      expect(message).to.match(/succeeded. The result was not stored.*4 MiB/);
    }
  });

  it('finds a refused fetch by its cause and by its type', async () => {
    const listener = createServer().listen(0, '127.0.0.1');
    await once(listener, 'listening');
    const { port } = listener.address() as AddressInfo;
    await once(listener.close(), 'close');
    const { scheduler } = tables;
    scheduler.handle(defineTask('mail', { maxAttempts: 1 }), () => fetch(`http://127.0.0.1:${port}`));
    await scheduler.start();
    const { id } = await scheduler.enqueue('mail');
    await rejectionOf(scheduler.jobs.wait(id));
    for (const error of ['ECONNREFUSED', 'TypeError']) {
      expect((await scheduler.jobs.list({ error })).items.map((job) => job.id)).to.eql([id]);
    }
  });
});
