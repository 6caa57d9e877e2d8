import { pino } from 'pino';
import type { SchedulerOptions } from '../../src/index.ts';
import { load } from './product.js';

const SHOWN = 1;

/** A migrated scheduler from the built package. Its warnings and errors are counted, and the first is shown. */
export async function openScheduler(url: string, options: Partial<SchedulerOptions> = {}) {
  let complaints = 0;
  const write = (line: string) => void (complaints++ < SHOWN && console.error(`tickrow: ${line.slice(0, 300).trim()}`));
  const logger = pino({ level: 'warn', base: null, timestamp: false }, { write });
  const scheduler = load('tickrow').createScheduler({ database: url, logger, ...options });
  await scheduler.migrate();
  return {
    scheduler,
    complaints: () => complaints,
    [Symbol.asyncDispose]: async () => void (await scheduler.stop()),
  };
}
