import type { ScheduleDetails } from '../../../admin/index.ts';
import { counted } from '../../../model/text.ts';
import type { Backfilled } from '../../../schedules/backfill.ts';
import { Confirms, Opens, Pause } from '../../parts/action.tsx';
import { FormDialog } from '../../parts/dialog.tsx';
import { TimeField, type Values } from '../../parts/fields.tsx';
import { path, send, type Wire } from '../../rest/client.ts';
import { now } from '../../state/clock.ts';
import { number } from '../../state/format.ts';
import { go, to } from '../../state/route.ts';
import { fromInput } from '../../state/times.ts';
import type { ScheduleRow } from './columns.tsx';
import { ScheduleEditor } from './editor.tsx';

const DAY = 86_400_000;

export function EverydayActions({ schedule: { name, paused, ended } }: { schedule: ScheduleRow }) {
  async function trigger() {
    const { id } = await send<{ id: string }>('POST', path`schedules/${name}/trigger`);
    return { text: `Triggered ${name}.`, link: { href: to.job(id), text: `Open job ${id}` } };
  }
  return (
    <>
      <Confirms
        label="Trigger"
        question={`Run ${name} now?`}
        consequence="This adds one run. Its periods stay as they are."
        verb="Run now"
        run={trigger}
      />
      {(paused || !ended) && (
        <Pause
          address={path`schedules/${name}`}
          name={name}
          paused={paused}
          consequence="Its periods are recorded as skipped until you resume it. A backfill can run them later."
        />
      )}
    </>
  );
}

function BackfillForm({ name, until }: { name: string; until: number }) {
  async function submit(values: Values) {
    const range = { from: fromInput(values.from), to: fromInput(values.to) };
    const { periods, ids } = await send<Backfilled>('POST', path`schedules/${name}/backfill`, range);
    if (periods === 0) throw new Error('No past period lies in this range.');
    return `Queued ${number(ids.length)} of ${counted(periods, 'period')}.${ids.length < periods ? ' The rest are done or under way.' : ''}`;
  }
  return (
    <FormDialog title={`Backfill ${name}`} verb="Backfill" submit={submit}>
      <p>
        Runs each past period in this range that has no successful run on record. A run that was pruned from the history
        counts as none.
      </p>
      <TimeField label="From" name="from" at={until - DAY} required />
      <TimeField label="To" name="to" at={until} required />
    </FormDialog>
  );
}

export function ScheduleActions({ schedule }: { schedule: Wire<ScheduleDetails> }) {
  const { name, declaredBy } = schedule;
  async function remove() {
    await send('DELETE', path`schedules/${name}`);
    go(to.page('schedules'));
    return `Deleted ${name}.`;
  }
  return (
    <>
      <EverydayActions schedule={schedule} />
      <Opens label="Backfill" form={() => <BackfillForm name={name} until={now()} />} />
      {declaredBy.length === 0 && (
        <>
          <Opens label="Edit" form={() => <ScheduleEditor schedule={schedule} />} />
          <Confirms
            label="Delete"
            look="risky"
            question={`Delete ${name}?`}
            consequence="It makes no more jobs. Those that it has made stay."
            verb="Delete schedule"
            run={remove}
          />
        </>
      )}
    </>
  );
}
