import type { ComponentChildren } from 'preact';
import { useId } from 'preact/hooks';
import { zone } from '../state/preferences.ts';
import { toInput } from '../state/times.ts';

/** What a form holds, trimmed. An empty field is undefined. */
export type Values = Record<string, string | undefined>;

export const valuesOf = (form: HTMLFormElement): Values =>
  Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, (value as string).trim() || undefined]));

export function readPayload(text: string | undefined): unknown {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch (error) {
    throw new Error(`The payload is not JSON: ${(error as Error).message}`, { cause: error });
  }
}

/** The API would read a bare number as milliseconds, which nobody means in a form. */
export function withUnit(duration: string | undefined): string | undefined {
  if (Number(duration) > 0) throw new Error(`Add a unit, as in ${duration}s or ${duration}m.`);
  return duration;
}

export const AS_TYPED = { autocomplete: 'off', autocapitalize: 'off', spellcheck: false } as const;

interface FieldProps {
  label: string;
  name: string;
  value?: string;
  hint?: string;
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

export const TextField = ({ label, hint, value, suggestions, ...input }: FieldProps & { suggestions?: string[] }) => (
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

export const LinesField = ({ label, hint, value, rows, ...input }: FieldProps & { rows: number }) => (
  <Field label={label} hint={hint}>
    {(id) => <textarea id={id} rows={rows} defaultValue={value} {...AS_TYPED} {...input} />}
  </Field>
);

export const TimeField = ({ label, at, ...input }: FieldProps & { at?: string | number }) => (
  <Field label={`${label} (${zone.value})`}>
    {(id) => (
      <input id={id} type="datetime-local" step={1} max="9999-12-31T23:59:59" defaultValue={toInput(at)} {...input} />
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
