import 'reflect-metadata';
import { Global, Inject, Injectable, Module, Scope } from '@nestjs/common';
import { NestFactory, REQUEST } from '@nestjs/core';
import { expect } from 'chai';
import { Handle, Schedule, TickrowModule, TickrowScheduler } from '../../src/adapters/nestjs/index.ts';
import { defineTask, SchedulerLock } from '../../src/index.ts';
import { rejectionOf, useTables } from '../admin/rows.ts';
import { cleanup } from '../support/cleanup.ts';
import { startProcess } from '../support/processes.ts';
import { until } from '../support/until.ts';

/** These tests are compiled without legacy decorators, so they apply them by hand, listed from the top down. */
function provider(Class, methods = {}, { inject = [], scope = undefined } = {}) {
  for (const [name, decorators] of Object.entries<any>(methods)) {
    const descriptor = Object.getOwnPropertyDescriptor(Class.prototype, name);
    Object.defineProperty(Class.prototype, name, Reflect.decorate(decorators, Class.prototype, name, descriptor));
  }
  inject.forEach((token, index) => Inject(token)(Class, undefined, index));
  Injectable({ scope })(Class);
  return Class;
}

function moduleOf(metadata, ...decorators) {
  class AppModule {}
  for (const decorate of [Module(metadata), ...decorators]) decorate(AppModule);
  return AppModule;
}

describe('tickrow/nestjs', () => {
  const tables = useTables();
  const tickrow = (options = {}) => TickrowModule.forRoot({ database: tables.schema.url, ...options });

  async function boot(providers, imports = [tickrow()]) {
    const options = { logger: false, abortOnError: false } as const;
    const app = await NestFactory.createApplicationContext(moduleOf({ imports, providers }), options);
    cleanup(() => app.close());
    return { app, scheduler: app.get(TickrowScheduler) };
  }

  it('runs decorated methods on their providers, with options from a factory', async () => {
    class Mailer {
      periods = [];
      constructor(
        readonly sender,
        readonly scheduler,
      ) {}
      async mail({ to }, job) {
        return `${job.task} from ${this.sender} to ${to}`;
      }
      tick(job) {
        this.periods.push(job.period);
      }
    }
    const mail = [SchedulerLock({ name: 'mail', atMostFor: '1m' }), Handle(defineTask('mail')), Handle('sms')];
    provider(Mailer, { mail, tick: [Schedule('tick', '* * * * * *')] }, { inject: ['SENDER', TickrowScheduler] });
    const settings = moduleOf({ providers: [{ provide: 'URL', useValue: tables.schema.url }], exports: ['URL'] });
    const { app, scheduler } = await boot(
      [Mailer, { provide: 'SENDER', useValue: 'shop' }, { provide: 'ALIAS', useExisting: Mailer }],
      [
        TickrowModule.forRootAsync({
          imports: [settings],
          inject: ['URL'],
          useFactory: async (database) => ({ database }),
        }),
      ],
    );
    for (const task of ['mail', 'sms']) {
      const { id } = await scheduler.enqueue(task, { to: 'ada' });
      expect(await scheduler.jobs.wait(id)).to.equal(`${task} from shop to ada`);
    }
    expect((await until(() => app.get(Mailer).periods[0])).getMilliseconds()).to.equal(0);
  });

  it('makes a request-scoped provider anew for each job', async () => {
    class Visit {
      calls = 0;
      constructor(readonly request) {}
      run() {
        return { calls: ++this.calls, id: this.request.id };
      }
    }
    const feature = moduleOf({
      providers: [provider(Visit, { run: [Handle('visit')] }, { inject: [REQUEST], scope: Scope.REQUEST })],
    });
    const { scheduler } = await boot([], [feature, tickrow()]);
    for (const { id } of await scheduler.enqueueMany('visit', [1, 2])) {
      expect(await scheduler.jobs.wait(id)).to.deep.equal({ calls: 1, id });
    }
  });

  it('starts after every other module, and lets handlers finish before any is destroyed', async () => {
    const events = [];
    let finish;
    const finished = new Promise((resolve) => (finish = resolve));
    const resource = (name) => ({
      provide: name,
      inject: [TickrowScheduler],
      useFactory: (scheduler) => ({
        onApplicationBootstrap: async () =>
          void events.push(`${name} saw started: ${(await scheduler.health()).started}`),
        onModuleDestroy: () => void events.push(`${name} closed`),
      }),
    });
    class Slow {
      async run() {
        events.push('handler began');
        await finished;
        events.push('handler ended');
      }
    }
    const { app, scheduler } = await boot(
      [provider(Slow, { run: [Handle('slow')] }), resource('root')],
      [
        tickrow(),
        moduleOf({ providers: [resource('feature')] }),
        moduleOf({ providers: [resource('global')] }, Global()),
      ],
    );
    await scheduler.enqueue('slow');
    await until(() => events.includes('handler began'));
    const closed = app.close();
    await tables.query('SELECT 1');
    finish();
    await closed;
    expect(events).to.deep.equal([
      ...['global', 'feature', 'root'].map((name) => `${name} saw started: false`),
      'handler began',
      'handler ended',
      ...['root', 'feature', 'global'].map((name) => `${name} closed`),
    ]);
  });

  it('only enqueues with start: false', async () => {
    const { scheduler } = await boot([], [tickrow({ start: false })]);
    await scheduler.enqueue('mail');
    expect(await scheduler.servers.list()).to.deep.equal([]);
  });

  it('fails the start of an app with a wrong option, a wrong expression or two handlers of a task', async () => {
    const withMethod = (decorator) =>
      provider(
        class {
          run() {}
        },
        { run: [decorator] },
      );
    const failure = async (...args: [any, any?]) => (await rejectionOf(boot(...args))).message;
    expect(await failure([], [tickrow({ concurency: 1 })])).to.include('"concurency"');
    expect(await failure([withMethod(Schedule('report', '0 25 * * *'))])).to.include('hour');
    expect(await failure([withMethod(Handle('mail')), withMethod(Handle('mail'))])).to.include('mail');
  });

  it('refuses options in @Handle, which belong on the task', () => {
    expect(() => (Handle as any)('mail', { maxAttempts: 1 })).to.throw('@Handle takes no options. Pass defineTask');
  });

  it('runs the example, which ends at a signal', async () => {
    const env = { DATABASE_URL: tables.schema.url, TSX_TSCONFIG_PATH: 'examples/nestjs/tsconfig.json' };
    const app = startProcess('examples/nestjs/main.ts', { env });
    await until(() => tables.scheduler.schedules.get('billing'));
    await tables.scheduler.schedules.trigger('billing');
    await until(() => app.stdout().includes('Sent an invoice to customer 2'));
    await app.kill('SIGTERM');
    expect(await tables.scheduler.servers.list()).to.deep.equal([]);
  });
});
