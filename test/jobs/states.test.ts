import { expect } from 'chai';
import * as fc from 'fast-check';
import { drain } from '../../src/testing/index.ts';
import { runs } from './seeded.ts';
import { useStage } from './stage.ts';

interface ModelJob {
  id: string;
  status: string;
  key?: string;
  parents: ModelJob[];
  delayed: boolean;
  fails: boolean;
}

const isOpen = ({ status }: ModelJob) => status === 'pending' || status === 'waiting';

/** What the manual promises, with no database. Each change gives the code of its refusal, if any. */
class Model {
  jobs: ModelJob[] = [];

  holderOf = (key?: string) => this.jobs.find((job) => key && job.key === key && isOpen(job));

  statusUnder({ parents }: Pick<ModelJob, 'parents'>) {
    if (parents.some(({ status }) => status === 'cancelled')) return 'cancelled';
    return parents.every(({ status }) => status === 'done') ? 'pending' : 'waiting';
  }

  /** Parents are older than their children, so one pass in order settles all. */
  settle() {
    for (const job of this.jobs) if (job.status === 'waiting') job.status = this.statusUnder(job);
  }

  drain() {
    for (let job; (job = this.jobs.find(({ status, delayed }) => status === 'pending' && !delayed)); this.settle())
      job.status = job.fails ? 'failed' : 'done';
  }

  cancel(job: ModelJob) {
    if (!isOpen(job) && job.status !== 'cancelled') return 'CONFLICT';
    job.status = 'cancelled';
  }

  remove(job: ModelJob) {
    if (job.status !== 'done') job.status = 'cancelled';
    this.settle();
    this.jobs = this.jobs.filter((other) => other !== job);
    for (const other of this.jobs) other.parents = other.parents.filter((parent) => parent !== job);
  }

  retry(job: ModelJob) {
    if (job.status === 'waiting') return 'CONFLICT';
    if (job.status !== 'pending') {
      if (this.holderOf(job.key) || this.statusUnder(job) === 'cancelled') return 'CONFLICT';
      job.status = this.statusUnder(job);
    }
    job.delayed = false;
  }
}

const enqueue = fc.record({
  verb: fc.constant('enqueue'),
  key: fc.constantFrom(undefined, undefined, 'a', 'b'),
  concurrencyKey: fc.constantFrom(undefined, 'x'),
  parents: fc.array(fc.nat(), { maxLength: 3 }),
  delayed: fc.constantFrom(false, false, true),
  fails: fc.constantFrom(false, false, true),
});
const change = fc.record({ verb: fc.constantFrom('cancel', 'retry', 'retry', 'remove'), target: fc.nat() });
const stepsOf = (...more) =>
  fc.array<any>(fc.oneof(enqueue, enqueue, change, change, ...more), { minLength: 25, maxLength: 35 });

describe('job states, under any sequence of calls', () => {
  const stage = useStage();
  const handler = (fails, job) => fails && job.fail('as planned');
  const optionsOf = (step, dependsOn) => ({ uniqueKey: step.key, concurrencyKey: step.concurrencyKey, dependsOn });

  it('follow the model', async () => {
    const scheduler = stage.scheduler();
    scheduler.handle('t', handler);

    async function apply(model: Model, step) {
      const pick = (n: number) => model.jobs[n % model.jobs.length];
      if (step.verb === 'drain') return (model.drain(), drain(scheduler));
      if (step.verb === 'enqueue') {
        const [parents, holder] = [step.parents.flatMap((n) => pick(n) ?? []), model.holderOf(step.key)];
        const options = {
          ...optionsOf(
            step,
            parents.map(({ id }) => id),
          ),
          delay: step.delayed ? '1h' : 0,
        };
        const { id, created } = await scheduler.enqueue('t', step.fails, options);
        expect({ id, created }).to.deep.equal({ id: holder?.id ?? id, created: !holder });
        if (created) model.jobs.push({ ...step, id, parents, status: model.statusUnder({ parents }) });
      } else if (pick(step.target)) {
        const refusal = await scheduler.jobs[step.verb](pick(step.target).id).then(
          () => undefined,
          (error) => error.code,
        );
        expect(refusal).to.equal(model[step.verb](pick(step.target)));
        model.settle();
      }
    }

    const property = fc.property(stepsOf(fc.constant({ verb: 'drain' })), async (steps) => {
      await stage.query('DELETE FROM tickrow_jobs');
      const model = new Model();
      for (const step of steps) {
        await apply(model, step);
        const rows = await stage.query('SELECT CAST(id AS CHAR) AS job, status FROM tickrow_jobs ORDER BY id');
        expect(rows).to.deep.equal(model.jobs.map(({ id, status }) => ({ job: id, status })));
      }
    });
    await fc.assert(property, { ...runs(10), endOnFailure: true });
  });

  it('leave no job stuck and no key doubled while callers race with servers', async () => {
    const servers = await stage.servers(2, 't', (_, job) => Number(job.id) % 2 && job.transaction(() => {}));
    const ids: string[] = [];
    const pick = (n: number) => ids.at(-1 - (n % Math.min(ids.length, 8))) ?? [];

    async function call(scheduler, step) {
      if (step.verb === 'enqueue')
        ids.push((await scheduler.enqueue('t', 0, optionsOf(step, step.parents.flatMap(pick)))).id);
      else await scheduler.jobs[step.verb]([pick(step.target)].flat());
      const doubled = await stage.query(`
        SELECT unique_key FROM tickrow_jobs WHERE status IN ('pending', 'waiting', 'running') AND unique_key IS NOT NULL
        GROUP BY unique_key HAVING COUNT(*) > 1`);
      expect(doubled).to.deep.equal([]);
    }

    const callers = await fc.sample(stepsOf(), runs(8));
    await Promise.all(
      callers.map(async (steps, who) => {
        for (const step of steps)
          await call(servers[who % 2], step).catch((error) => expect(error.code, error.stack).to.equal('NOT_FOUND'));
      }),
    );
    await stage.finished();
  });
});
