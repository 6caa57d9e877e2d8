import type { ScheduleDetails, SchedulePeriod, ScheduleSummary } from '../admin/index.ts';
import { SCHEDULE_STATES } from '../admin/schedules/api.ts';
import { counted } from '../model/text.ts';
import type { Backfilled, BackfillOptions } from '../schedules/backfill.ts';
import { brief, fields, section, table, textOf } from './table.ts';

const PERIODS_SHOWN = 10;

const stateOf = (schedule: ScheduleSummary) => SCHEDULE_STATES.filter((state) => schedule[state]).join(',') || 'active';

const startsOf = ({ nextRuns, offset }: ScheduleSummary) => nextRuns.map((run) => new Date(run.getTime() + offset));

export const scheduleTable = (schedules: ScheduleSummary[]) =>
  table(schedules, {
    NAME: (one) => one.name,
    STATE: stateOf,
    'LAST PERIOD': (one) => one.recent[0]?.lastPeriod,
    OUTCOME: (one) => one.recent[0]?.status,
    'NEXT RUN': (one) => startsOf(one)[0],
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
    Task: schedule.handled ? schedule.task : `${schedule.task} (no live server handles it)`,
    State: stateOf(schedule),
    'Blocked by': schedule.blockedBy ? `job ${schedule.blockedBy}` : undefined,
    Rule: schedule.description,
    Cron: schedule.rule.cron,
    Missed: schedule.rule.missed,
    Overlap: schedule.rule.overlap,
    Group: schedule.rule.group,
    Offset: schedule.offset ? `${schedule.offset / 1000} s after each period` : undefined,
    Source: schedule.source,
    Version: schedule.version,
    'Declared by': schedule.declaredBy.join(', '),
    'Last success': schedule.lastSuccessAt ?? 'never',
  }),
  section('Payload', schedule.unreadable?.payload ?? JSON.stringify(schedule.payload, null, 2)),
  section('Latest periods', periodTable(schedule.recent.slice(0, PERIODS_SHOWN))),
  section('Next runs', startsOf(schedule).slice(0, 5).map(textOf).join('\n')),
];

export function backfillReport({ periods, runs, leftOut }: Backfilled, { dryRun }: BackfillOptions): string[] {
  return [
    `${counted(runs.length, 'job')} ${dryRun ? 'would' : 'will'} run, for a range of ${counted(periods, 'period')}`,
    ...(leftOut.succeeded
      ? [`Left out: ${counted(leftOut.succeeded, 'period')} that succeeded. --rerun runs those too`]
      : []),
    ...(leftOut.unfinished ? [`Left out: ${counted(leftOut.unfinished, 'period')} whose job is unfinished`] : []),
    ...(leftOut.refused
      ? [`Left out: ${counted(leftOut.refused, 'period')} whose workflow cannot resume. jobs retry says why`]
      : []),
    ...(dryRun && runs.length ? [runs.map(textOf).join('\n')] : []),
  ];
}
