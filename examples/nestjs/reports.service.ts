import { Inject, Injectable, Logger } from '@nestjs/common';
import { Cron, CronExpression } from '@nestjs/schedule';
import { currentLock, SchedulerLock, type Scheduler } from 'tickrow';

export const SCHEDULER = Symbol('scheduler');

@Injectable()
export class ReportsService {
  private readonly logger = new Logger('Reports');

  // @SchedulerLock finds the scheduler in this.scheduler.
  constructor(@Inject(SCHEDULER) readonly scheduler: Scheduler) {}

  // Every replica fires each second. The lock lets one report through in five seconds.
  @Cron(CronExpression.EVERY_SECOND)
  @SchedulerLock({ name: 'report', atMostFor: '1m', atLeastFor: '5s' })
  async sendReport() {
    this.logger.log(`Sent the report with token ${currentLock().token}`);
  }
}
