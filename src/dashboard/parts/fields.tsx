import type { ComponentChildren } from 'preact';
import { useEffect, useId, useRef } from 'preact/hooks';
import { toInput } from '../state/format.ts';
import { zone } from '../state/preferences.ts';
import { route, to } from '../state/route.ts';
import { Icon } from './icon.tsx';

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

const AS_TYPED = { autocomplete: 'off', autocapitalize: 'off', spellcheck: false } as const;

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

const TYPING_PAUSE = 250;

/** Sets one parameter of the address as the reader types. */
export function SearchBox({
  parameter,
  label,
  onEnter,
}: {
  parameter: string;
  label: string;
  onEnter?: (text: string) => void;
}) {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number | undefined>(undefined);
  const value = route.value.query[parameter] ?? '';
  useEffect(() => {
    if (timer.current === undefined && input.current!.value.trim() !== value) input.current!.value = value;
  }, [value]);
  useEffect(() => stopTimer, []);

  function stopTimer() {
    clearTimeout(timer.current);
    timer.current = undefined;
  }
  function apply() {
    stopTimer();
    location.replace(to.changed({ [parameter]: input.current!.value.trim() }));
  }
  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        {...AS_TYPED}
        onInput={() => {
          stopTimer();
          timer.current = window.setTimeout(apply, TYPING_PAUSE);
        }}
        onKeyDown={({ key, currentTarget }) => {
          if (key !== 'Enter') return;
          apply();
          onEnter?.(currentTarget.value.trim());
        }}
      />
    </label>
  );
}
