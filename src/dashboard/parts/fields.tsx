import type { ComponentChildren } from 'preact';
import { useId, useState } from 'preact/hooks';
import { parseJson } from '../../model/json-text.ts';
import type { Labels } from '../rest/errors.ts';
import { useTasks } from '../rest/tasks.ts';
import { zone } from '../state/preferences.ts';
import { toInput } from '../state/times.ts';
import type { Notice } from './notices.tsx';

/** What a form holds, trimmed. An empty field is undefined. */
export type Values = Record<string, string | undefined>;

export const valuesOf = (form: HTMLFormElement): Values =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, (value as string).trim() || undefined]));

export const labelsOf = (form: HTMLFormElement): Labels =>
  Object.fromEntries(
    [...form.querySelectorAll<HTMLInputElement>('.field [name]')].map(({ name, labels }) => [
      name,
      // Without a time's zone.
      labels![0]!.textContent.replace(/ \(.*/, ''),
    ]),
  );

/** A mistake in a form. `field` names the input to mark. */
export class FormError extends Error {
  constructor(
    message: string,
    readonly details: { field?: string; link?: Notice['link'] } = {},
  ) {
    super(message);
  }
}

export function readPayload(text: string | undefined, field = 'payload'): unknown {
  try {
    return text === undefined ? undefined : parseJson(text, `The ${field}`);
  } catch (error) {
    throw new FormError((error as Error).message, { field });
  }
}

/** Reads a field as a whole number. The API checks its range. */
export function readInteger(values: Values, field: string): number | undefined {
  const text = values[field];
  if (text === undefined) return undefined;
  if (!/^[+-]?(\d{1,15}|\d{1,3}(,\d{3}){1,4})$/.test(text)) throw new FormError('Write a whole number.', { field });
  return Number(text.replaceAll(',', ''));
}

/** The API refuses a bare number too, but not always under the name of the form's field. */
export function withUnit(duration: string | undefined, field?: string): string | undefined {
  if (Number(duration) > 0) throw new FormError(`Add a unit, as in ${duration}s or ${duration}m.`, { field });
  return duration;
}

export const AS_TYPED = { autocomplete: 'off', autocapitalize: 'off', spellcheck: false } as const;

interface FieldProps {
  label: string;
  name: string;
  value?: string;
  hint?: ComponentChildren;
  placeholder?: string;
  required?: boolean;
}

function Field({
  label,
  hint,
  children,
}: Pick<FieldProps, 'label' | 'hint'> & { children: (id: string) => ComponentChildren }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children(id)}
      {hint && <small>{hint}</small>}
    </div>
  );
}

interface TextFieldProps extends FieldProps {
  suggestions?: string[];
  onInput?: (event: { currentTarget: HTMLInputElement }) => void;
}

export const TextField = ({ label, hint, value, suggestions, ...input }: TextFieldProps) => (
  <Field label={label} hint={hint}>
    {(id) => (
      <>
        <input type="text" id={id} defaultValue={value} list={`${id}-list`} {...AS_TYPED} {...input} />
        {suggestions && (
          <datalist id={`${id}-list`}>
            {suggestions.map((one) => (
              <option key={one} value={one} />
            ))}
          </datalist>
        )}
      </>
    )}
  </Field>
);

/** Suggests the known tasks, and warns of one that would never run. */
export function TaskField({ value = '' }: { value?: string }) {
  const [typed, setTyped] = useState(value);
  const tasks = useTasks(30_000).data?.items;
  const task = tasks?.find(({ name }) => name === typed);
  const warning = !task?.servers.length
    ? 'No live server handles this task, so its jobs would wait.'
    : task.paused && 'This task is paused, so its jobs would wait.';
  return (
    <TextField
      label="Task"
      name="task"
      value={value}
      required
      suggestions={tasks?.map(({ name }) => name)}
      hint={tasks && typed && warning && <span class="toned warn">{warning}</span>}
      onInput={({ currentTarget }) => setTyped(currentTarget.value.trim())}
    />
  );
}

export const CheckField = ({ label, name }: { label: string; name: string }) => (
  <label class="tick-box">
    <input type="checkbox" name={name} /> {label}
  </label>
);

export const LinesField = ({ label, hint, value, rows, ...input }: FieldProps & { rows: number }) => (
  <Field label={label} hint={hint}>
    {(id) => <textarea id={id} rows={rows} defaultValue={value} {...AS_TYPED} {...input} />}
  </Field>
);

interface TimeFieldProps extends FieldProps {
  at?: string | number;
  /** By default, the zone that the page is in. */
  zone?: string;
}

export const TimeField = ({ label, hint, at, zone: timeZone = zone.value, ...input }: TimeFieldProps) => (
  <Field label={`${label} (${timeZone})`} hint={hint}>
    {(id) => (
      <input
        id={id}
        type="datetime-local"
        step={1}
        max="9999-12-31T23:59:59"
        defaultValue={toInput(at, timeZone)}
        {...input}
      />
    )}
  </Field>
);

export const ChoiceField = ({ label, name, value, choices }: FieldProps & { choices: Record<string, string> }) => (
  <Field label={label}>
    {(id) => (
      <select id={id} name={name}>
        {Object.entries(choices).map(([choice, text]) => (
          <option key={choice} value={choice} {...{ defaultSelected: choice === value }}>
            {text}
          </option>
        ))}
      </select>
    )}
  </Field>
);
