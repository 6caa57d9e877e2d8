import { createCalendar } from '../model/calendar/calendar.ts';
import type { ScheduleDefinition } from '../model/schedule.ts';
import { readNow } from '../store/clock.ts';
import type { Transaction } from '../store/database/session.ts';
import { addOpenJobs } from '../store/schedules/open-jobs.ts';
import { latestRecorded, type Firing } from '../store/schedules/periods.ts';
import { writeDefinition, type ScheduleRow } from '../store/schedules/rows.ts';
import { fire } from './fire.ts';

/**
 * Replaces a locked schedule's definition. What was already due is accounted for under the old one, and the new one
 * starts from now, so that no period is lost or runs twice. An unchanged definition changes nothing.
 */
export async function redefine(
  tx: Transaction,
  row: ScheduleRow,
  definition: ScheduleDefinition,
  source: ScheduleRow['source'],
): Promise<Firing[]> {
  const orphaned = row.source === 'code' && source === 'api';
  if (row.digest === definition.digest && !orphaned) {
    if (row.source !== source) writeDefinition(tx, definition, source, row.nextAt?.getTime() ?? null);
    return [];
  }
  const [now, recorded] = await Promise.all([readNow(tx), latestRecorded(tx, row.name)]);
  const firings = await fire(tx, [row], now, { orphaned });
  // The database's clock may have stepped back.
  const from = Math.max(now, recorded[0]?.period ?? 0, row.lastPeriod?.getTime() ?? 0);
  writeDefinition(tx, definition, source, createCalendar(definition.rule).next(from));
  // Jobs from before a removal, or from when overlap was allowed, count toward overlap too.
  const unfinished = recorded.flatMap(({ id, unfinished }) => (unfinished ? id : []));
  if (unfinished.length) addOpenJobs(tx, row.name, unfinished);
  return firings;
}
