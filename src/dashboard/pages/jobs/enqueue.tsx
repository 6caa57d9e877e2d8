import { FormDialog } from '../../parts/dialog.tsx';
import { LinesField, readPayload, TextField, withUnit, type Values } from '../../parts/fields.tsx';
import { send } from '../../rest/client.ts';
import { useTaskNames } from '../../rest/tasks.ts';
import { to } from '../../state/route.ts';

async function enqueue({ payload, priority, delay, ...rest }: Values) {
  if (priority && !/^[+-]?\d+$/.test(priority)) throw new Error('The priority must be a whole number.');
  const body = {
    ...rest,
    payload: readPayload(payload),
    delay: withUnit(delay),
    priority: priority && Number(priority),
  };
  const { id, created } = await send<{ id: string; created: boolean }>('POST', 'jobs', body);
  return {
    text: created ? 'Enqueued.' : 'An unfinished job has this key already.',
    link: { href: to.job(id), text: `Open job ${id}` },
  };
}

export const EnqueueForm = ({ task }: { task?: string }) => (
  <FormDialog title="Enqueue a job" verb="Enqueue" look="wide" submit={enqueue}>
    <TextField label="Task" name="task" value={task} suggestions={useTaskNames()} required />
    <LinesField label="Payload" name="payload" rows={6} hint="JSON. Leave it empty for none." />
    <div class="pairs">
      <TextField label="Delay" name="delay" placeholder="none, or such as 10m" />
      <TextField label="Priority" name="priority" placeholder="0" />
      <TextField label="Unique key" name="uniqueKey" />
      <TextField label="Concurrency key" name="concurrencyKey" />
    </div>
  </FormDialog>
);
