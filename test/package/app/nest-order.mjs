// Prints whether the scheduler is running at each stage of a NestJS app that has another global module.
import { NestFactory } from '@nestjs/core';
import { TickrowModule, TickrowScheduler } from 'tickrow/nestjs';

const report = async (stage, scheduler) => console.log(stage, String((await scheduler.health()).started));
const witness = {
  provide: 'witness',
  inject: [TickrowScheduler],
  useFactory: (scheduler) => ({
    onApplicationBootstrap: () => report('bootstrap', scheduler),
    onModuleDestroy: () => report('destroy', scheduler),
  }),
};
const imports = [
  TickrowModule.forRoot({ database: process.env.DATABASE_URL }),
  { module: class Shared {}, global: true, providers: [witness] },
];

const app = await NestFactory.createApplicationContext({ module: class App {}, imports }, { logger: false });
await report('app', app.get(TickrowScheduler));
await app.close();
