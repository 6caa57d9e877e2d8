import { Logger as NestLogger, type DynamicModule, type FactoryProvider, type ModuleMetadata } from '@nestjs/common';
import { ContextIdFactory, MetadataScanner, ModuleRef, ModulesContainer } from '@nestjs/core';
import { z } from 'zod';
import { duration, type Duration } from '../../model/duration.ts';
import { validate } from '../../model/validate.ts';
import type { Logger } from '../../runtime/logger.ts';
import { createScheduler, type Scheduler } from '../../scheduler.ts';
import type { SchedulerOptions } from '../../server/options.ts';
import { declarationsOf } from './decorators.ts';

export interface TickrowModuleOptions extends SchedulerOptions {
  /** With `false` the app only enqueues, locks and administers, and runs no jobs. The default is true. */
  start?: boolean;
  /** How long running handlers get when the app closes. The default is 25 s. */
  grace?: Duration;
}

export interface TickrowModuleAsyncOptions {
  imports?: ModuleMetadata['imports'];
  inject?: FactoryProvider['inject'];
  useFactory: (...dependencies: never[]) => TickrowModuleOptions | Promise<TickrowModuleOptions>;
}

/* eslint-disable @typescript-eslint/no-unsafe-declaration-merging, @typescript-eslint/no-empty-object-type --
   NestJS injects by class, and a scheduler is a plain object. */
/** The app's scheduler: both its type and the token to inject it by. */
export abstract class TickrowScheduler {}
export interface TickrowScheduler extends Scheduler {}
/* eslint-enable @typescript-eslint/no-unsafe-declaration-merging, @typescript-eslint/no-empty-object-type */

const OPTIONS = Symbol('tickrow options');

const moduleOptions = z.looseObject({ start: z.boolean().default(true), grace: duration.optional() });
type Options = z.output<typeof moduleOptions>;

type Methods = Record<string, (...args: unknown[]) => unknown>;

function nestLogger(): Logger {
  const logger = new NestLogger('Tickrow');
  const at = (level: 'debug' | 'log' | 'warn' | 'error') => (fields: object, message: string) =>
    logger[level](Object.keys(fields).length > 0 ? `${message} ${JSON.stringify(fields)}` : message);
  return { debug: at('debug'), info: at('log'), warn: at('warn'), error: at('error') };
}

/** Declares the app's decorated methods, and starts and stops the scheduler with the app. */
class Runner {
  constructor(
    private readonly scheduler: Scheduler,
    private readonly options: Options,
    private readonly modules: ModulesContainer,
  ) {
    // NestJS starts modules by falling priority (from 12), then falling distance from the root, and destroys them in
    // reverse. Handlers need the others' connections, so this module has to start after all and stop before any.
    const own = [...modules.values()].find((module) => module.metatype === TickrowModule)!;
    own.distance = -1;
    // NestJS raises a global module's priority later, just before the first hook.
    Object.defineProperty(own, 'hooksPriority', { get: () => -1, set() {} });
  }

  async onApplicationBootstrap(): Promise<void> {
    this.#declare();
    if (this.options.start) await this.scheduler.start();
  }

  async onModuleDestroy(): Promise<void> {
    await this.scheduler.stop({ grace: this.options.grace });
  }

  /** Requests that were still being served may have opened connections since. */
  async onApplicationShutdown(): Promise<void> {
    await this.scheduler.stop();
  }

  #declare(): void {
    const scanner = new MetadataScanner();
    // An alias, or a class that several modules provide, must not be declared twice.
    const seen = new Set<object>();
    for (const module of this.modules.values()) {
      const moduleRef = module.getProviderByKey<ModuleRef>(ModuleRef).instance;
      for (const provider of [...module.providers.values(), ...module.controllers.values()]) {
        const instance: unknown = provider.instance;
        if (typeof instance !== 'object' || instance === null) continue;
        const prototype = Object.getPrototypeOf(instance) as Methods | null;
        if (!prototype || seen.has(prototype)) continue;
        seen.add(prototype);

        const isShared = provider.isDependencyTreeStatic() && !provider.isTransient;
        // A request-scoped provider is made anew for each job, which is its REQUEST.
        const instanceFor = async (job: unknown) => {
          if (isShared) return instance as Methods;
          const context = ContextIdFactory.create();
          moduleRef.registerRequestByContextId(job, context);
          return moduleRef.resolve<Methods>(provider.token, context);
        };
        for (const name of scanner.getAllMethodNames(prototype)) {
          for (const declare of declarationsOf(prototype[name]!)) {
            declare(this.scheduler, async (...args) => (await instanceFor(args.at(-1)))[name]!(...args));
          }
        }
      }
    }
  }
}

/** Import it once, in the root module. It is global, so any provider can inject `TickrowScheduler`. */
export class TickrowModule {
  static forRoot(options: TickrowModuleOptions): DynamicModule {
    return TickrowModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync({ imports, inject, useFactory }: TickrowModuleAsyncOptions): DynamicModule {
    return {
      module: TickrowModule,
      global: true,
      imports,
      providers: [
        {
          provide: OPTIONS,
          inject,
          useFactory: async (...dependencies: never[]) =>
            validate(moduleOptions, await useFactory(...dependencies), 'TickrowModule'),
        },
        {
          provide: TickrowScheduler,
          inject: [OPTIONS],
          useFactory: ({ start, grace, logger = nestLogger(), ...options }: TickrowModuleOptions) =>
            createScheduler({ ...options, logger }),
        },
        {
          provide: Runner,
          inject: [TickrowScheduler, OPTIONS, ModulesContainer],
          useFactory: (...dependencies: ConstructorParameters<typeof Runner>) => new Runner(...dependencies),
        },
      ],
      exports: [TickrowScheduler],
    };
  }
}
