import { expect } from 'chai';
import { register } from 'prom-client';
import { defineTask } from '../../src/index.ts';
import { ago, HOUR, MINUTE, useTables } from '../admin/rows.ts';
import { startProxy } from '../support/proxy.ts';
import { newScheduler } from '../support/scheduler.ts';
import { until } from '../support/until.ts';
import { mount } from './host.ts';

const SAMPLE = /^(tickrow_\w+(?:\{(?:\w+="(?:[^"\\\n]|\\["\\n])*",?)+\})?) (\S+)$/;

/** Each series with its value, having checked every line against the text format. */
async function scrape(api) {
  const { status, headers, raw } = await api.call('GET metrics');
  expect([status, headers['content-type']]).to.deep.equal([200, 'text/plain; version=0.0.4; charset=utf-8']);
  const series: Record<string, number> = {};
  for (const line of raw.split('\n').filter((line) => line && !line.startsWith('# '))) {
    expect(line).to.match(SAMPLE);
    const [, name, value] = SAMPLE.exec(line)!;
    expect(series).not.to.have.property(name.slice('tickrow_'.length));
    series[name.slice('tickrow_'.length)] = Number(value);
  }
  return series;
}

describe('metrics', () => {
  const tables = useTables();

  it('counts outcomes, durations and reaped jobs in this process', async () => {
    const scheduler = newScheduler(tables.schema);
    const [api, second] = [await mount(scheduler), await mount(scheduler)];
    const gone = await tables.server({ ...(await tables.silence()), frozen_after_ms: 1000 });
    await tables.job({ task: 'crashed', status: 'running', server_id: gone, attempt: 1 });
    scheduler.handle(defineTask('idle'), () => {});
    scheduler.handle(defineTask('mail', { maxAttempts: 2, backoff: 0 }), (fails) => {
      if (fails) throw new Error('no');
    });
    await scheduler.start();
    const jobs = await scheduler.enqueueMany('mail', [false, false, true]);
    await Promise.allSettled(jobs.map(({ id }) => scheduler.jobs.wait(id)));
    await until(async () => (await scrape(api))['reaped_total{task="crashed"}'] === 1, { interval: 250 });
    for (const one of [api, second]) {
      expect(await scrape(one)).to.include({
        'attempts_total{task="mail",outcome="done"}': 2,
        'attempts_total{task="mail",outcome="retrying"}': 1,
        'attempts_total{task="mail",outcome="failed"}': 1,
        'attempts_total{task="idle",outcome="failed"}': 0,
        'attempt_duration_seconds_count{task="mail"}': 4,
        'attempt_duration_seconds_bucket{le="30",task="mail"}': 4,
      });
    }
    expect(register.getMetricsAsArray()).to.deep.equal([]);
  });

  it('reports the backlog, its age and each schedule’s last success, with names as text', async () => {
    await tables.job({ run_at: ago(10 * MINUTE) });
    await tables.job({ run_at: ago(-HOUR) });
    await tables.job({ task: 'a"} 1\nforged\\', status: 'failed' });
    await tables.schedule('night"ly', { last_success_at: new Date(1_700_000_000_500) });
    await tables.schedule('new');
    const api = await mount(tables.scheduler);
    const series = await scrape(api);
    expect(series).to.include({
      database_up: 1,
      'backlog_jobs{task="mail"}': 1,
      'jobs{task="mail",status="pending"}': 2,
      'jobs{task="a\\"} 1\\nforged\\\\",status="failed"}': 1,
      'schedule_last_success_timestamp_seconds{schedule="night\\"ly"}': 1_700_000_000.5,
      'schedule_last_success_timestamp_seconds{schedule="new"}': 0,
    });
    expect(series['oldest_due_job_age_seconds{task="mail"}']).to.be.within(599, 900);
    await tables.scheduler.schedules.remove('new');
    expect(Object.keys(await scrape(api)).join()).not.to.include('"new"');
  });

  it('counts each kind of problem, from 0', async () => {
    await tables.server();
    for (const task of ['a', 'b']) await tables.job({ task });
    const { raw } = await (await mount(newScheduler(tables.schema))).call('GET metrics');
    for (const line of [
      'problems 2',
      'problems_by_code{code="NO_HANDLER"} 2',
      'problems_by_code{code="JOB_STUCK"} 0',
    ]) {
      expect(raw).to.include(`\ntickrow_${line}\n`);
    }
  });

  it('bounds its labels, and loses no job by it', async () => {
    const names = ['a', 'b', 'c', 'd', 'e'];
    const { scheduler } = tables;
    const api = await mount(scheduler, { metrics: { maxTasks: 2, maxSchedules: 1 } });
    for (const name of names) scheduler.handle(defineTask(name), () => {});
    for (const name of names) await tables.schedule(name);
    await scheduler.start();
    for (const name of names) await scheduler.jobs.wait((await scheduler.enqueue(name)).id);
    const series = await until(async () => {
      const now = await scrape(api);
      return now['attempts_total{task="(other)",outcome="done"}'] === 3 && now;
    });
    expect(series).to.include({ 'jobs{task="(other)",status="done"}': 3, 'names_over_limit{kind="schedule"}': 4 });
    const labels = new Set(
      Object.keys(series)
        .join()
        .match(/(task|schedule)="[^"]*"/g),
    );
    expect([...labels]).to.have.members(['task="a"', 'task="b"', 'task="(other)"', 'schedule="a"']);
  });

  it('reports a slow database as up once its health check passes', async () => {
    const proxy = await startProxy(tables.schema);
    const scheduler = newScheduler(proxy);
    const { health } = scheduler;
    scheduler.health = () => health().finally(() => proxy.resume());
    proxy.stall();
    expect(await scrape(await mount(scheduler))).to.include({ database_up: 1 });
  });

  it('still responds while the database is silent', async () => {
    const proxy = await startProxy(tables.schema);
    const api = await mount(newScheduler(proxy), { patient: false });
    proxy.stall();
    expect(await scrape(api)).to.deep.equal({ database_up: 0 });
    proxy.resume();
  });

  it('can be turned off', async () => {
    await (await mount(tables.scheduler, { metrics: false })).answer(404, 'GET metrics');
  });
});
