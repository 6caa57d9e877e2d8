import { expect } from 'chai';
import * as fc from 'fast-check';
import { ago, HOUR, useTables } from '../admin/rows.ts';
import { newScheduler } from '../support/scheduler.ts';
import { tablesToEmpty } from '../support/tables.ts';
import { expectProblem, mount, VERSIONS } from './host.ts';

const SEED = Number(process.env.FUZZ_SEED ?? 1);
const RUNS = Number(process.env.FUZZ_RUNS ?? 400);

const TIMES = ['2020-01-01T00:00Z', '2020-01-02 00:00 UTC', '9999-12-31T23:59:59Z', 0, 0.5, 253402300799999];
const POSITIONS = [
  0,
  'a',
  '\ud800',
  [],
  {},
  [0, 0],
  [1e300],
  ['1', '1'],
  { id: 1 },
  { leg: 0 },
  { leg: 99, after: {} },
];

/** Values that a field takes, or nearly, so that requests get past the first check. */
const LIKELY = {
  task: ['mail', 'é😀', 'x'.repeat(128)],
  name: ['daily'],
  status: ['failed', 'PENDING,done', ['running', 'waiting']],
  schedule: ['daily'],
  state: ['paused', 'failing'],
  source: ['api'],
  cron: ['0 9 * * *', '@daily', '0 0 30 2 *', '0 0 0 L * ? 2099', '0 0 29 2 1#5'],
  every: ['1d', '100y', 1000.5],
  timezone: ['UTC', 'Australia/Lord_Howe', 'europe/berlin'],
  dialect: ['unix', 'quartz'],
  except: ['12-25', ['01-01..12-31'], ['* * * * *'], ['1', 2], ['9999999999999999999']],
  ifStatus: ['failed', 'pending,done', ['running']],
  step: ['nap', 'gone'],
  fromStep: ['nap', 'gone'],
  childOf: ['1', 2],
  dependencyOf: ['1', '9999999999999999999'],
  suspended: ['true', false],
  keep: ['forever', '100y', 0],
  group: ['acme', 7, null],
  sort: ['lag'],
  rateLimit: [{ max: 1, per: '100y' }, { max: 1e9, per: 0.5 }, null],
  concurrency: [1, 1e9, null],
  weight: [1000, null],
  priority: [-1000, 5],
  ifToken: [1, '1', null],
  search: ['A', '%'],
  missed: ['all'],
  overlap: ['wait'],
  all: [true],
  dryRun: [true, false],
  rerun: [true, false],
  limit: [1, '1000'],
  onDuplicate: ['replace'],
  uniqueKey: ['k'],
  maxDelay: ['1m'],
  onDependencyFailure: ['run', 'fail'],
  ended: ['true'],
  window: ['1m', '1d', 60_001],
  delay: ['100y', 0, -1, '120'],
  cursor: POSITIONS.map((position) => Buffer.from(JSON.stringify(position)).toString('base64url')),
  ids: [['1', 2], ['9999999999999999999'], []],
  dependsOn: [['1'], '9999999999999999999'],
  ...Object.fromEntries(
    ['to', 'runAt', 'startAt', 'endAt', 'ifUnchangedSince', 'ifLockedAt'].map((name) => [name, TIMES]),
  ),
  // A retry's `from` is a step.
  from: [...TIMES, 'nap'],
};

const ODD = [
  ...[
    '',
    ' ',
    '%',
    '_',
    '\\',
    "'; --",
    '\0',
    '\ud800',
    '?',
    '$1',
    '__proto__',
    'constructor',
    'x'.repeat(256),
    '😀'.repeat(127),
  ],
  ...[
    '1',
    '-1',
    '1e3',
    '9223372036854775808',
    '9999999999999999999',
    0,
    1,
    -1,
    1.5,
    1000,
    2 ** 53,
    1e308,
    null,
    true,
    [],
    {},
  ],
];
const anything = fc.oneof(fc.constantFrom(...ODD), fc.string({ unit: 'binary' }), fc.jsonValue({ maxDepth: 3 }));
const valueOf = (field) =>
  LIKELY[field] ? fc.oneof({ weight: 5, arbitrary: fc.constantFrom(...LIKELY[field]) }, anything) : anything;
const encode = (value) =>
  encodeURIComponent((typeof value === 'string' ? value : JSON.stringify(value)).toWellFormed());

/** The required fields, and a few of the others. */
const some = (fields: string[], required: string[] = []) =>
  fc
    .shuffledSubarray(fields, { maxLength: Math.min(3, fields.length) })
    .chain((chosen) => fc.record(Object.fromEntries([...required, ...chosen].map((field) => [field, valueOf(field)]))));

function requestsTo(method, path, { parameters, requestBody }) {
  const schema = requestBody?.content['application/json'].schema;
  const rule = schema?.properties.cron ? fc.constantFrom(['cron'], ['every']) : fc.constant([]);
  const fitting = rule.chain((also) => some(Object.keys(schema.properties), [...(schema.required ?? []), ...also]));
  const bytes = fc.uint8Array().map((array) => Buffer.from(array));
  const known = fc.constantFrom(...(path.includes('{id}') ? ['1', '2', '9999999999999999999'] : ['daily', 'mail']));
  return fc
    .record({
      target: fc.oneof({ weight: 3, arbitrary: known }, anything.map(encode), fc.constantFrom('%', '%ff', '..', '%00')),
      query: some(parameters.filter((one) => one.in === 'query').map(({ name }) => name)),
      body: schema ? fc.oneof({ weight: 10, arbitrary: fitting }, anything, bytes) : fc.constant(undefined),
    })
    .map(({ target, query, body }) => {
      const search = Object.entries(query).map(([name, value]) => `${name}=${encode(value)}`);
      return {
        route: `${method.toUpperCase()} ${path.slice(1).replace(/\{\w+\}/, () => target)}?${search.join('&')}`,
        body,
      };
    });
}

describe('REST under random input', () => {
  const tables = useTables();

  async function seed() {
    await tables.insert('jobs', [
      { id: 1, task: 'mail', status: 'failed' },
      { id: 2, task: 'mail', status: 'pending' },
    ]);
    const nap = { name: 'nap', kind: 'sleep', status: 'waiting', number: 1, wake_at: ago(-HOUR), started_at: ago(0) };
    await tables.insert(
      'steps',
      [1, 2].map((job_id) => ({ job_id, ...nap, began_after: 0, generation: 0, tries: 0 })),
    );
    await tables.schedule('daily');
  }

  for (const [index, version] of VERSIONS.entries()) {
    it(`returns a result or a clear refusal, and never a server error, on ${version.name}`, async () => {
      await seed();
      const api = await mount(newScheduler(tables.schema), { version });
      const { paths } = await api.answer(200, 'GET openapi.json');
      const requests = Object.entries<any>(paths).flatMap(([path, methods]) =>
        Object.entries<any>(methods).map(([method, operation]) => ({
          weight: operation.requestBody || operation.parameters.length > 1 ? 5 : operation.parameters.length,
          arbitrary: requestsTo(method, path, operation),
        })),
      );

      let accepted = 0;
      const property = fc.property(fc.oneof(...requests), async ({ route, body }) => {
        const response = await api.call(route, body);
        // This scheduler has not started, so it is rightly not ready.
        const unready = route.startsWith('GET ready') ? [503] : [];
        expect(response.status, response.raw).to.be.oneOf([200, 201, 204, 400, 404, 409, 413, ...unready]);
        if (response.status >= 400) expectProblem(response);
        else accepted++;
      });
      await fc.assert(property, { seed: SEED + index, numRuns: RUNS, endOnFailure: true });
      expect(accepted, 'requests that reached an operator call').to.be.above(RUNS / 5);
    });
  }

  // Above, a request meets whatever the earlier ones left, which may be no job at all. Here each meets the same rows.
  for (const operationId of [
    ...['groups.list', 'groups.set', 'groups.reset', 'groups.pause', 'groups.resume', 'jobs.steps', 'jobs.endSleep'],
    ...['notifications.send', 'jobs.update', 'jobs.retry', 'jobs.cancel', 'jobs.remove', 'schedules.backfill'],
  ]) {
    it(`accepts some input to ${operationId}, and changes nothing when it refuses`, async () => {
      const api = await mount(tables.scheduler);
      const { paths } = await api.answer(200, 'GET openapi.json');
      const [requests] = Object.entries<any>(paths).flatMap(([path, methods]) =>
        Object.entries<any>(methods).flatMap(([method, operation]) =>
          operation.operationId === operationId ? requestsTo(method, path, operation) : [],
        ),
      );
      const names = tablesToEmpty('locks').map((table) => `tickrow_${table}`);
      const checksums = () => tables.query('CHECKSUM TABLE ??', [names]);
      await seed();
      let before = await checksums();

      const statuses = new Set<number>();
      const property = fc.property(requests, async ({ route, body }) => {
        const response = await api.call(route, body);
        expect(response.status, response.raw).to.be.oneOf([200, 201, 204, 400, 404, 409, 413]);
        statuses.add(Math.floor(response.status / 100));
        if (response.status >= 400) {
          expectProblem(response);
          expect(await checksums()).to.deep.equal(before);
        } else if (!route.startsWith('GET')) {
          await tables.empty();
          await seed();
          before = await checksums();
        }
      });
      await fc.assert(property, { seed: SEED, numRuns: RUNS / 8, endOnFailure: true });
      expect([...statuses], 'classes of status').to.have.members([2, 4]);
    });
  }
});
