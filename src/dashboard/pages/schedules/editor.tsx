import { useState } from 'preact/hooks';
import type { ScheduleDetails } from '../../../admin/index.ts';
import { FormDialog } from '../../parts/dialog.tsx';
import { ChoiceField, LinesField, readPayload, TextField, TimeField, type Values } from '../../parts/fields.tsx';
import { path, read, send, type ApiError, type Wire } from '../../rest/client.ts';
import { useTaskNames } from '../../rest/tasks.ts';
import { go, to } from '../../state/route.ts';
import { exactSpan } from '../../state/times.ts';
import { Preview } from './preview.tsx';
import { MISSED, OVERLAP, ruleOf } from './rule.ts';

const DIALECTS = { '': 'By the number of fields', unix: 'Unix', spring: 'Spring', quartz: 'Quartz' };
const ZONES = [...new Set(['UTC', ...Intl.supportedValuesOf('timeZone')])];

/** A PUT replaces without asking, which "New" must not do. */
async function refuseTaken(name: string) {
  const isTaken = await read(path`schedules/${name}`, new AbortController().signal).catch((error: ApiError) => {
    if (error.status !== 404) throw error;
  });
  if (isTaken) throw new Error(`There is a schedule ${name} already. Edit it from its page.`);
}

export function ScheduleEditor({ schedule }: { schedule?: Wire<ScheduleDetails> }) {
  const rule = schedule?.rule;
  const [values, setValues] = useState<Values | null>(null);
  const isInterval = values ? values.kind === 'every' : rule?.every !== undefined;

  async function save(given: Values) {
    const { name = schedule?.name, task, payload } = given;
    if (!name) throw new Error('The name must not be empty.');
    const body = { task, payload: readPayload(payload), ...ruleOf(given, rule) };
    if (!schedule) await refuseTaken(name);
    await send('PUT', path`schedules/${name}`, body);
    go(to.schedule(name));
    return `Saved ${name}.`;
  }

  return (
    <FormDialog
      title={schedule ? `Edit ${schedule.name}` : 'New schedule'}
      verb="Save"
      look="wide"
      submit={save}
      onInput={setValues}
    >
      <div class="pairs">
        {!schedule && <TextField label="Name" name="name" required />}
        <TextField label="Task" name="task" value={schedule?.task} suggestions={useTaskNames()} required />
        <ChoiceField
          label="Repeats"
          name="kind"
          value={rule?.every ? 'every' : 'cron'}
          choices={{ cron: 'By a cron expression', every: 'At an interval' }}
        />
        <TextField
          label={isInterval ? 'Interval' : 'Expression'}
          name="when"
          value={rule?.every ? exactSpan(rule.every) : rule?.cron}
          placeholder={isInterval ? '15m' : '0 9 * * MON-FRI'}
          required
        />
        <TextField label="Time zone" name="timezone" value={rule?.timezone ?? 'UTC'} suggestions={ZONES} />
        {!isInterval && <ChoiceField label="Dialect" name="dialect" value={rule?.dialect} choices={DIALECTS} />}
      </div>
      <Preview values={values} before={rule} />
      <div class="pairs">
        <ChoiceField label="If periods are missed" name="missed" value={rule?.missed} choices={MISSED} />
        <ChoiceField label="If the last is unfinished" name="overlap" value={rule?.overlap} choices={OVERLAP} />
        <TimeField label="Starts" name="startAt" at={rule?.startAt} />
        <TimeField label="Ends" name="endAt" at={rule?.endAt} />
        <LinesField
          label="Except"
          name="except"
          rows={3}
          value={rule?.except?.join('\n')}
          hint="One a line: 12-25, 08-01..08-14, or cron."
        />
        <LinesField
          label="Payload"
          name="payload"
          rows={3}
          value={JSON.stringify(schedule?.payload, null, 2)}
          hint="JSON. Leave it empty for none."
        />
      </div>
    </FormDialog>
  );
}
