import type { ScheduleDetails, SchedulePeriod, ScheduleSummary } from '../admin/index.ts';
import { SCHEDULE_STATES } from '../admin/schedules/api.ts';
import { brief, fields, section, table, textOf } from './table.ts';

const PERIODS_SHOWN = 10;

const stateOf = (schedule: ScheduleSummary) => SCHEDULE_STATES.filter((state) => schedule[state]).join(',') || 'active';

export const scheduleTable = (schedules: ScheduleSummary[]) =>
  table(schedules, {
    NAME: (one) => one.name,
    STATE: stateOf,
    'LAST PERIOD': (one) => one.recent[0]?.lastPeriod,
    OUTCOME: (one) => one.recent[0]?.status,
    'NEXT RUN': (one) => one.nextRuns[0],
    RULE: (one) => brief(one.description),
  });

export const periodTable = (periods: SchedulePeriod[]) =>
  table(periods, {
    PERIOD: (one) => one.period,
    JOB: (one) => one.jobId,
    OUTCOME: ({ status, count, manual }) => `${status}${count > 1 ? ` ×${count}` : ''}${manual ? ' (by hand)' : ''}`,
    FINISHED: (one) => one.finishedAt,
    ERROR: (one) => brief(one.error),
  });

export const schedulePage = (schedule: ScheduleDetails) => [
  fields({
    Schedule: schedule.name,
    Task: schedule.task,
    State: stateOf(schedule),
    Rule: schedule.description,
    Cron: schedule.rule.cron,
    Missed: schedule.rule.missed,
    Overlap: schedule.rule.overlap,
    Source: schedule.source,
    'Declared by': schedule.declaredBy.join(', '),
    'Last success': schedule.lastSuccessAt ?? 'never',
  }),
  section('Payload', JSON.stringify(schedule.payload, null, 2)),
  section('Latest periods', periodTable(schedule.recent.slice(0, PERIODS_SHOWN))),
  section('Next runs', schedule.nextRuns.slice(0, 5).map(textOf).join('\n')),
];
