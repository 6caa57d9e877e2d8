import { expect } from 'chai';
import * as fc from 'fast-check';
import { backoff, waitBeforeRetry } from '../../src/model/backoff.ts';
import { decodeJson, encodePayload } from '../../src/model/json.ts';
import { allowance, withStarts, type Starts } from '../../src/model/rate-limit.ts';
import { recordError } from '../../src/model/recorded-error.ts';
import { takeTurns } from '../../src/model/turns.ts';
import { idIn } from '../../src/store/database/ids.ts';
import { literal } from '../../src/store/database/sql.ts';
import { shareSlots } from '../../src/engine/shares.ts';
import { runs } from './seeded.ts';
import { range, useStage } from './stage.ts';

const sum = (numbers: number[]) => numbers.reduce((total, n) => total + n, 0);
const between = (min: number, max: number) => fc.integer({ min, max });
const anything = fc.anything({
  ...{ withBigInt: true, withDate: true, withMap: true, withSet: true, withTypedArray: true },
  ...{ withBoxedValues: true, withSparseArray: true, withNullPrototype: true, stringUnit: 'binary', maxKeys: 3 },
});

describe('sharing slots', () => {
  const claimant = fc.record({
    urgent: fc.constantFrom(false, false, false, true),
    quick: fc.boolean(),
    running: fc.nat(12),
    claimedAt: fc.nat(5),
    demand: fc.constantFrom(2, 8, Infinity),
  });
  const claimants = fc.array(claimant, { minLength: 1, maxLength: 30, size: 'medium' });

  it('hands out exactly the free slots, to due periods first', async () => {
    const property = fc.property(claimants, between(1, 60), (tasks, free) => {
      const shares = shareSlots(tasks, free);
      expect(sum(shares.map(([, slots]) => slots))).to.equal(free);
      for (const [task, slots] of shares) {
        expect(slots).to.be.above(0);
        expect(task.urgent).to.equal(tasks.some((other) => other.urgent));
      }
    });
    await fc.assert(property, runs(300));
  });

  it('gives a quick backlog the slots that trickling tasks would leave empty', () => {
    const task = (quick, demand, claimedAt) => ({ urgent: false, running: 0, quick, demand, claimedAt });
    const slotsOf = (tasks) => tasks.map((each) => new Map(shareSlots(tasks, 24)).get(each));
    expect(slotsOf([task(true, 2, 1), task(false, 2, 2), task(true, 100, 3)])).to.deep.equal([2, 2, 20]);
    // A slow backlog would keep them from a task whose next jobs turn out to be many.
    expect(slotsOf([task(false, 2, 1), task(false, 100, 2)])).to.deep.equal([12, 12]);
  });

  it('gives the quick task that has waited longest a slot, whatever the others want', async () => {
    const property = fc.property(claimants, between(1, 60), (some, free) => {
      const tasks = some.map((task, claimedAt) => ({ ...task, quick: true, urgent: false, running: 0, claimedAt }));
      expect(new Map(shareSlots(tasks, free)).get(tasks[0]!)).to.be.above(0);
    });
    await fc.assert(property, runs(300));
  });

  it('never lifts a slow task two above another', async () => {
    const property = fc.property(
      fc.array(fc.nat(12), { minLength: 1, maxLength: 20 }),
      between(1, 60),
      (counts, free) => {
        const tasks = counts.map((running) => ({ running, urgent: false, quick: false, claimedAt: 0, demand: 2 }));
        const shares = new Map(shareSlots(tasks, free));
        const level = (task) => task.running + (shares.get(task) ?? 0);
        for (const task of shares.keys()) expect(level(task)).to.be.at.most(Math.min(...tasks.map(level)) + 1);
      },
    );
    await fc.assert(property, runs(300));
  });
});

describe('taking turns', () => {
  it('starts the oldest of each key, as many as fit, in order of priority', async () => {
    const contender = fc.record({
      key: fc.constantFrom(null, 'a', 'b'),
      lane: between(-1, 1),
      at: fc.constantFrom('1', '2'),
    });
    const property = fc.property(fc.array(contender), between(1, 3), fc.nat(4), (rows, limit, busy) => {
      const jobs = rows.map((row, index) => ({ ...row, id: 20 - index, limit }));
      const { next, waiting } = takeTurns(jobs, new Map([['a', busy]]));
      expect([...next, ...waiting]).to.have.members(jobs);
      expect(next.map((job) => job.lane)).to.deep.equal(next.map((job) => job.lane).sort((a, b) => a - b));
      for (const [key, room] of [
        [null, Infinity],
        ['a', Math.max(0, limit - busy)],
        ['b', limit],
      ] as const) {
        const line = jobs.filter((job) => job.key === key).sort((a, b) => +a.at - +b.at || a.id - b.id);
        expect(next.filter((job) => job.key === key)).to.have.members(line.slice(0, room));
      }
    });
    await fc.assert(property, runs(300));
  });
});

describe('a rate limit', () => {
  it('is never exceeded in any span, wastes at most a hundredth of one, and says when it opens', async () => {
    const steps = fc.array(fc.tuple(fc.nat(40), between(1, 5)), { minLength: 50, maxLength: 300 });
    const property = fc.property(between(1, 200), between(1, 3000), steps, (max, per, wishes) => {
      const limit = { max, per };
      let [starts, now]: [Starts, number] = [[], 1_800_000_000_000];
      const times: number[] = [];
      for (const [gap, wish] of wishes) {
        now += gap;
        const { room, wait } = allowance(starts, limit, now);
        const within = (span: number) => times.filter((at) => at + span > now).length;
        expect(room).to.be.within(max - within(per * 1.01), max - within(per));
        if (room === 0)
          expect([wait - 1, wait].map((ms) => allowance(starts, limit, now + ms).room > 0)).to.deep.equal([
            false,
            true,
          ]);
        else starts = withStarts(starts, limit, now, Math.min(room, wish));
        times.push(...Array(Math.min(room, wish)).fill(now));
      }
      expect(starts.length).to.be.at.most(102);
    });
    await fc.assert(property, runs(60));
  });
});

describe('exponential backoff', () => {
  it('grows to its maximum, and jitter only shortens it', async () => {
    const options = fc.record({
      initial: fc.nat(1e6),
      factor: between(1, 1000),
      max: fc.nat(1e9),
      jitter: fc.constantFrom(0, 0.25, 1),
    });
    const property = fc.property(options, between(1, 2000), (policy, failures) => {
      let full = Math.min(policy.initial, policy.max);
      for (let n = 1; n < failures; n++) full = Math.min(full * policy.factor, policy.max);
      expect(waitBeforeRetry(backoff.parse(policy), failures, null)).to.be.within(
        Math.floor(full * (1 - policy.jitter)),
        full,
      );
    });
    await fc.assert(property, runs(300));
  });
});

describe('JSON', () => {
  /** The value without what the manual says is dropped: undefined properties, the sign of zero, a null prototype. */
  function promised(value) {
    if (Array.isArray(value)) return Array.from(value, promised);
    if (value === null || typeof value !== 'object') return value === 0 ? 0 : value;
    if (![null, Object.prototype].includes(Object.getPrototypeOf(value))) return value;
    const entries = Object.entries(value).filter(([, inner]) => inner !== undefined);
    return Object.fromEntries(entries.map(([key, inner]) => [key, promised(inner)]));
  }

  it('takes every JSON value', async () => {
    const property = fc.property(
      fc.jsonValue(),
      (value) => void expect(decodeJson(encodePayload(value))).to.deep.equal(promised(value)),
    );
    await fc.assert(property, runs(300));
  });

  it('refuses any other payload, or gives it back unchanged', async () => {
    const property = fc.property(anything, (value) => {
      let text;
      try {
        text = encodePayload(value);
      } catch (error: any) {
        return void expect(error.code).to.equal('INVALID_PAYLOAD');
      }
      expect(decodeJson(text)).to.deep.equal(promised(value));
    });
    await fc.assert(property, runs(1000));
  });

  it('records anything thrown as short, storable text', async () => {
    const property = fc.property(fc.oneof(anything, fc.record({ message: anything, cause: anything })), (thrown) => {
      const { message } = recordError(thrown);
      expect(message.isWellFormed() && !message.includes('\0') && message.length <= 4000).to.equal(true);
    });
    await fc.assert(property, runs(300));
  });
});

describe('SQL, as the database reads it', () => {
  const stage = useStage();

  it('gives back any text under any mode and character set', async () => {
    const unit = fc.oneof(fc.constantFrom(...`'"\\?$:%_;\`\0\n -/*#`), fc.string({ unit: 'binary', maxLength: 1 }));
    const texts = await fc.sample(fc.string({ unit }), runs(300));
    for (const [charset, mode] of [
      ['utf8mb4', ''],
      ['latin1', 'NO_BACKSLASH_ESCAPES,ANSI'],
      ['gbk', ''],
    ]) {
      const connection = await stage.connect({ charset, rowsAsArray: true });
      await connection.query('SET SESSION sql_mode = ?', [mode]);
      const [[row]]: any = await connection.query(`SELECT ${texts.map((text) => `HEX(${literal(text)}) AS h`)}`);
      expect(row.map((hex) => Buffer.from(String(hex), 'hex').toString())).to.deep.equal(texts);
    }
  });

  it('matches exactly the given ids, also beyond 2^53', async () => {
    const all = range(40)
      .flatMap((n) => [BigInt(n + 1), 2n ** 53n - 20n + BigInt(n)])
      .map(String);
    await stage.query('CREATE TABLE ids (id BIGINT UNSIGNED PRIMARY KEY)');
    await stage.query(`INSERT INTO ids VALUES ${all.map((id) => `(${id})`)}`);
    const property = fc.property(fc.shuffledSubarray(all), fc.nat(3), async (ids, repeats) => {
      const given = [...ids, ...ids.slice(0, repeats)].map((id, n) => (n % 2 && id.length < 9 ? Number(id) : id));
      const rows = await stage.query(`SELECT CAST(id AS CHAR) AS found FROM ids WHERE ${idIn(given).text}`);
      expect(rows.map((row) => row.found)).to.have.members(ids);
    });
    await fc.assert(property, runs(100));
  });
});
