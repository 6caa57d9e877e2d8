import { useState } from 'preact/hooks';
import { TextField, TimeField, valuesOf } from '../../parts/fields.tsx';
import { Icon } from '../../parts/icon.tsx';
import { SearchBox } from '../../parts/search-box.tsx';
import { zone } from '../../state/preferences.ts';
import { go, jobIdIn, queryString, to, type Query } from '../../state/route.ts';
import { fromInput, moment, toInput } from '../../state/times.ts';

const FINER = {
  schedule: 'Schedule',
  key: 'Unique key',
  concurrencyKey: 'Concurrency key',
  from: 'From',
  to: 'Before',
};
const LABELS: Record<string, string> = { status: 'Status', task: 'Task', error: 'Error contains', ...FINER };

/** The conditions that an address sets. */
export const filterOf = (query: Query): Query =>
  Object.fromEntries(Object.keys(LABELS).flatMap((key) => (query[key]?.trim() ? [[key, query[key].trim()]] : [])));

/** Each condition in words. */
export const describe = (filter: Query) =>
  Object.entries(filter).map(([key, value = '']) => {
    const isTime = (key === 'from' || key === 'to') && toInput(value);
    return { key, text: `${LABELS[key]}: ${isTime ? moment(value) : value}` };
  });

function FinerFilters({ filter, close }: { filter: Query; close: () => void }) {
  return (
    <form
      class="finer"
      onSubmit={(event) => {
        event.preventDefault();
        const values = valuesOf(event.currentTarget);
        go(to.changed({ ...values, from: fromInput(values.from, filter.from), to: fromInput(values.to, filter.to) }));
        close();
      }}
    >
      {(['schedule', 'key', 'concurrencyKey'] as const).map((name) => (
        <TextField key={name} name={name} label={FINER[name]} value={filter[name]} />
      ))}
      <TimeField name="from" label={FINER.from} at={filter.from} />
      <TimeField name="to" label={FINER.to} at={filter.to} />
      <button class="primary">Apply</button>
    </form>
  );
}

export function Filters({ filter, tasks }: { filter: Query; tasks: string[] }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <div class="toolbar">
        <SearchBox
          parameter="error"
          label="Search by error text or job id"
          onEnter={(text) => jobIdIn(text) && go(to.job(jobIdIn(text)!))}
        />
        <select
          aria-label="Task"
          value={filter.task ?? ''}
          onChange={({ currentTarget }) => go(to.changed({ task: currentTarget.value }))}
        >
          <option value="">All tasks</option>
          {[...new Set(filter.task ? [...tasks, filter.task] : tasks)].map((task) => (
            <option key={task} value={task}>
              {task}
            </option>
          ))}
        </select>
        <button aria-expanded={open} onClick={() => setOpen(!open)}>
          More filters
        </button>
        {describe(filter)
          .filter(({ key }) => key in FINER)
          .map(({ key, text }) => (
            <a key={key} class="chip" href={to.changed({ [key]: undefined })} title="Remove this filter">
              {text} <Icon name="close" />
            </a>
          ))}
      </div>
      {open && <FinerFilters key={zone.value + queryString(filter)} filter={filter} close={() => setOpen(false)} />}
    </>
  );
}
