// From the repository's root, in as many terminals as you like:
//   DATABASE_URL=mysql://… npx tsx --tsconfig examples/nestjs/tsconfig.json examples/nestjs/main.ts
import { Inject, Module, type OnApplicationShutdown } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ScheduleModule } from '@nestjs/schedule';
import { createScheduler, type Scheduler } from 'tickrow';
import { ReportsService, SCHEDULER } from './reports.service.ts';

@Module({
  imports: [ScheduleModule.forRoot()],
  providers: [
    { provide: SCHEDULER, useFactory: () => createScheduler({ database: process.env.DATABASE_URL }) },
    ReportsService,
  ],
})
class AppModule implements OnApplicationShutdown {
  constructor(@Inject(SCHEDULER) private readonly scheduler: Scheduler) {}

  async onApplicationShutdown() {
    await this.scheduler.stop();
  }
}

const app = await NestFactory.createApplicationContext(AppModule);
app.enableShutdownHooks();
