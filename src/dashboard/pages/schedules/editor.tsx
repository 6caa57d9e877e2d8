import { useState } from 'preact/hooks';
import type { ScheduleDetails } from '../../../admin/index.ts';
import { FormDialog } from '../../parts/dialog.tsx';
import {
  ChoiceField,
  FormError,
  LinesField,
  readPayload,
  TaskField,
  TextField,
  TimeField,
  type Values,
} from '../../parts/fields.tsx';
import { path, send, type Wire } from '../../rest/client.ts';
import { isConflict } from '../../rest/errors.ts';
import { go, to } from '../../state/route.ts';
import { exactSpan } from '../../state/times.ts';
import { Preview } from './preview.tsx';
import { MISSED, OVERLAP, ruleOf } from './rule.ts';

const DIALECTS = {
  '': 'By the number of fields',
  unix: 'Unix',
  spring: 'Spring',
  quartz: 'Quartz',
  'node-cron': 'node-cron',
};
const ZONES = [...new Set(['UTC', ...Intl.supportedValuesOf('timeZone')])];

export function ScheduleEditor({ schedule }: { schedule?: Wire<ScheduleDetails> }) {
  const rule = schedule?.rule;
  const [values, setValues] = useState<Values | null>(null);
  const isInterval = values ? values.kind === 'every' : rule?.every !== undefined;

  async function save(given: Values) {
    const { name = schedule?.name, task, payload } = given;
    if (!name) throw new FormError('The name must not be empty.', { field: 'name' });
    const body = { task, payload: readPayload(payload), ...ruleOf(given, rule), ifVersion: schedule?.version ?? null };
    await send('PUT', path`schedules/${name}`, body).catch((error: Error) => {
      if (schedule || !isConflict(error)) throw error;
      const link = { href: to.schedule(name), text: 'Open it' };
      throw new FormError(`There is a schedule ${name} already.`, { field: 'name', link });
    });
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
        <TaskField value={schedule?.task} />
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
        <ChoiceField
          label={isInterval ? 'Dialect of exceptions' : 'Dialect'}
          name="dialect"
          value={rule?.dialect}
          choices={DIALECTS}
        />
        <TextField label="Group" name="group" value={rule?.group} placeholder="none" />
        <TextField
          label="Spread"
          name="spread"
          value={rule?.spread ? exactSpan(rule.spread) : undefined}
          placeholder="none"
          hint="Starts each period at a fixed offset within this span."
        />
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
          value={schedule?.unreadable?.payload ?? JSON.stringify(schedule?.payload, null, 2)}
          hint="JSON. Leave it empty for none."
        />
      </div>
    </FormDialog>
  );
}
