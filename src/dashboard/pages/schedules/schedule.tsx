import { useState } from 'preact/hooks';
import type { Page, ScheduleDetails, SchedulePeriod } from '../../../admin/index.ts';
import { JsonCard } from '../../parts/json.tsx';
import { Card, Empty, Facts, Heading, Loaded } from '../../parts/layout.tsx';
import { Pager } from '../../parts/navigation.tsx';
import { Badge, Status } from '../../parts/status.tsx';
import { Table, type Column } from '../../parts/table.tsx';
import { Ago, Time, When } from '../../parts/time.tsx';
import { path, type Wire } from '../../rest/client.ts';
import { usePoll } from '../../rest/poll.ts';
import { mayChange } from '../../rest/session.ts';
import { capital, number } from '../../state/format.ts';
import { queryString, route, to } from '../../state/route.ts';
import { exactSpan } from '../../state/times.ts';
import { Reason, TOOK_COLUMN } from '../jobs/columns.tsx';
import { ScheduleActions } from './actions.tsx';
import { RunPeriod } from './backfill.tsx';
import { StateBadges } from './columns.tsx';
import { ScheduleOutcome } from './outcome.tsx';
import { MISSED, OVERLAP, startsOf, zoneOf } from './rule.ts';
import { describePeriod, keyOfPeriod, linkOf, Strip, type Period } from './strip.tsx';

type Schedule = Wire<ScheduleDetails>;

const columnsOf = (schedule: Schedule, zone = zoneOf(schedule)): (Column<Period> | false)[] => [
  {
    title: 'Period',
    kind: 'lead',
    cell: (row) => (
      <>
        <a href={linkOf(row)}>
          <Time at={row.period} zone={zone} />
        </a>
        {row.manual && <Badge>Triggered</Badge>}
        {row.count > 1 && (
          <small>
            and {number(row.count - 1)} more, to <Time at={row.lastPeriod} zone={zone} />
          </small>
        )}
      </>
    ),
  },
  { title: 'Outcome', cell: ({ status }) => <Status status={status} /> },
  { title: 'Reason', kind: 'text', cell: (period) => <Reason {...period} /> },
  TOOK_COLUMN,
  mayChange() && { title: 'Actions', kind: 'buttons', cell: (row) => <RunPeriod schedule={schedule} period={row} /> },
];

function Periods({ schedule }: { schedule: Schedule }) {
  const { name, recent } = schedule;
  const zone = zoneOf(schedule);
  const [pointed, setPointed] = useState<Period | null>(null);
  const periods = usePoll<Page<SchedulePeriod>>(
    path`schedules/${name}/periods` + queryString({ limit: '15', cursor: route.value.query.cursor }),
    { carry: true },
  );
  if (recent.length === 0) {
    return (
      <Card title="Periods">
        <Empty title="No period is on record" />
      </Card>
    );
  }
  return (
    <Card title="Periods" aside={<a href={to.jobs({ schedule: name })}>As jobs</a>}>
      <div class="large-strip">
        <Strip periods={recent} slots={Math.max(30, recent.length)} zone={zone} onPoint={setPointed} />
        <small>
          {pointed ? describePeriod(pointed, zone) : `The latest ${recent.length}, oldest first. Each opens its job.`}
        </small>
      </div>
      <Loaded from={periods}>
        {({ items, next }) => (
          <>
            <Table rows={items} keyOf={keyOfPeriod} columns={columnsOf(schedule)} />
            <Pager next={next} label="Older" />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Definition({ schedule }: { schedule: Schedule }) {
  const { description, rule, offset, task, source, declaredBy, lastSuccessAt, changedAt } = schedule;
  const zone = zoneOf(schedule);
  const origin = source === 'api' ? 'The API' : `Code${declaredBy.length > 0 ? `, on ${declaredBy.join(', ')}` : ''}`;
  return (
    <Card title="Definition">
      <Facts
        rows={{
          Runs: description,
          Expression: rule.cron && <code>{rule.cron}</code>,
          Dialect: rule.dialect && capital(rule.dialect),
          Interval: rule.every && exactSpan(rule.every),
          'Time zone': rule.timezone,
          Except: rule.except?.join(', '),
          Starts: rule.startAt !== undefined && <Time at={rule.startAt} zone={zone} />,
          Ends: rule.endAt !== undefined && <Time at={rule.endAt} zone={zone} />,
          Group: rule.group,
          Spread: rule.spread && `${exactSpan(rule.spread)}: it starts ${exactSpan(offset)} after each period`,
          Task: <a href={to.jobs({ task })}>{task}</a>,
          'If missed': MISSED[rule.missed],
          'On overlap': OVERLAP[rule.overlap],
          'Defined by': origin,
          Changed: <Ago at={changedAt} />,
          'Last success': lastSuccessAt ? <When at={lastSuccessAt} /> : 'Never',
        }}
      />
      {declaredBy.length > 0 && <p class="note">To edit or delete it, change the code.</p>}
    </Card>
  );
}

const NextRuns = ({ schedule }: { schedule: Schedule }) => (
  <Card title="Next runs" aside={<span class="muted">{schedule.rule.timezone}</span>}>
    {schedule.nextRuns.length === 0 && <Empty title="None" />}
    <ul class="lines">
      {startsOf(schedule)
        .slice(0, 5)
        .map((at) => (
          <li key={at}>
            <Time at={at} zone={zoneOf(schedule)} />
            <Ago at={at} />
          </li>
        ))}
    </ul>
  </Card>
);

export function SchedulePage({ name }: { name: string }) {
  const polled = usePoll<ScheduleDetails & { redacted?: string[] }>(path`schedules/${name}`);
  const { data, error } = polled;
  return (
    <>
      <Heading parent="Schedules" title={name} beside={data && <StateBadges schedule={data} />}>
        {data && <ScheduleActions schedule={data} />}
        {error?.status === 404 && <a href={to.jobs({ schedule: name })}>See its jobs</a>}
      </Heading>
      <Loaded from={polled}>
        {(schedule) => (
          <>
            <ScheduleOutcome schedule={schedule} />
            <div class="split">
              <Periods schedule={schedule} />
              <div class="stack">
                <Definition schedule={schedule} />
                <NextRuns schedule={schedule} />
                <JsonCard
                  title="Payload"
                  value={schedule.payload}
                  unreadable={schedule.unreadable?.payload}
                  redacted={schedule.redacted?.includes('payload')}
                  file="schedule-payload"
                />
              </div>
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}
