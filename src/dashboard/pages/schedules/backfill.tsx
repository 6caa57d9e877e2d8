import { useEffect, useState } from 'preact/hooks';
import type { Page, SchedulePeriod } from '../../../admin/index.ts';
import { counted } from '../../../model/text.ts';
import type { Backfilled } from '../../../schedules/backfill.ts';
import { FormButton } from '../../parts/action.tsx';
import { FormDialog } from '../../parts/dialog.tsx';
import { CheckField, FormError, TimeField, type Values } from '../../parts/fields.tsx';
import { Time } from '../../parts/time.tsx';
import { path, read, send, type Wire } from '../../rest/client.ts';
import { number } from '../../state/format.ts';
import { queryString } from '../../state/route.ts';
import { fromInput } from '../../state/times.ts';
import type { ScheduleRow } from './columns.tsx';
import { useDebounced } from './debounced.ts';
import { zoneOf } from './rule.ts';
import type { Period } from './strip.tsx';

/** One backfill runs at most 10,000 periods. */
const MOST_PAGES = 10;

interface Range {
  from?: string;
  to?: string;
}

const needsBackfill = ({ status, manual }: Period) => !manual && ['skipped', 'failed', 'cancelled'].includes(status);

/** The latest periods in a row that did not succeed. Empty if there are none. */
async function findGap(name: string): Promise<Range> {
  const gap: Range = {};
  let cursor: string | undefined;
  for (let pages = 0; pages < MOST_PAGES; pages++) {
    const address = path`schedules/${name}/periods` + queryString({ limit: '1000', cursor });
    const { items, next } = (await read<Page<SchedulePeriod>>(address)).data;
    for (const period of items.filter(({ manual }) => !manual)) {
      if (needsBackfill(period)) Object.assign(gap, { from: period.period, to: gap.to ?? period.lastPeriod });
      else if (gap.to) return gap;
    }
    if (!next) break;
    cursor = next;
  }
  return gap;
}

function Count({ plan, schedule }: { plan: Wire<Backfilled>; schedule: ScheduleRow }) {
  const { periods, runs, leftOut } = plan;
  const early = runs.filter((period) => period < schedule.createdAt).length;
  if (periods === 0) return <span>No past period lies in this range.</span>;
  return (
    <>
      <span>
        {number(runs.length)} of {counted(periods, 'period')} will run.
        {early > 0 && <span class="toned warn"> From before the schedule was created: {number(early)}.</span>}
      </span>
      <small class="dotted">
        {runs[0] && (
          <span>
            From <Time at={runs[0]} zone={zoneOf(schedule)} />
          </span>
        )}
        {leftOut.succeeded > 0 && <span>{number(leftOut.succeeded)} succeeded already</span>}
        {leftOut.unfinished > 0 && <span>{number(leftOut.unfinished)} under way</span>}
        {leftOut.refused > 0 && <span>{number(leftOut.refused)} with a workflow that cannot resume</span>}
      </small>
    </>
  );
}

/** Without `offered`, it offers the latest gap. */
function BackfillForm({ schedule, offered }: { schedule: ScheduleRow; offered?: Range }) {
  const { name } = schedule;
  const zone = zoneOf(schedule);
  const [range, setRange] = useState(offered);
  const [values, setValues] = useState<Values>();
  // If the gap cannot be read, the fields start empty, and the count says what is wrong.
  useEffect(() => void (offered ?? findGap(name).then(setRange, () => setRange({}))), []);

  function bodyOf(given: Values | undefined) {
    if (!given) return { ...range, rerun: false };
    const [from, to] = [fromInput(given.from, range?.from, zone), fromInput(given.to, range?.to, zone)];
    return { from, to, rerun: given.rerun !== undefined };
  }
  const backfill = (body: object) => send<Backfilled>('POST', path`schedules/${name}/backfill`, body);
  const { data, error, stale } = useDebounced(values ?? range, async () => {
    const { from, to, rerun } = bodyOf(values);
    if (from && to && from > to) throw new FormError('From must not be after To.');
    return from && to ? backfill({ from, to, rerun, dryRun: true }) : undefined;
  });

  async function submit(given: Values) {
    const { periods, ids } = await backfill(bodyOf(given));
    return `Queued ${number(ids.length)} of ${counted(periods, 'period')}.`;
  }
  const waiting =
    range && !range.from && !values ? 'No recorded period needs a backfill. Choose a range.' : 'Choose a range.';
  return (
    <FormDialog
      title={`Backfill ${name}`}
      verb="Backfill"
      blocked={stale || !data?.runs.length}
      submit={submit}
      onInput={setValues}
    >
      <p>Runs the periods in this range that were skipped, failed or were cancelled, with the current payload.</p>
      {range && (
        <>
          <TimeField label="From" name="from" at={range.from} zone={zone} required />
          <TimeField label="To" name="to" at={range.to} zone={zone} required />
          <CheckField label="Also run those that succeeded" name="rerun" />
        </>
      )}
      <div class="preview" role="status">
        {stale || !range ? (
          <span class="muted">Counting…</span>
        ) : data ? (
          <Count plan={data} schedule={schedule} />
        ) : (
          <span class={error ? 'toned bad' : 'muted'}>{error ?? waiting}</span>
        )}
      </div>
    </FormDialog>
  );
}

export const Backfill = ({ schedule }: { schedule: ScheduleRow }) => (
  <FormButton label="Backfill" form={() => <BackfillForm schedule={schedule} />} />
);

/** For a period, or a row of them, that did not succeed. */
export const RunPeriod = ({ schedule, period }: { schedule: ScheduleRow; period: Period }) =>
  needsBackfill(period) ? (
    <FormButton
      label="Run"
      form={() => <BackfillForm schedule={schedule} offered={{ from: period.period, to: period.lastPeriod }} />}
    />
  ) : null;
