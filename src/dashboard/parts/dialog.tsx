import { signal } from '@preact/signals';
import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { valuesOf, type Values } from './fields.tsx';
import { change, notify, type Notice } from './notices.tsx';

/** The dialog that is open. Set it to open one. */
export const dialog = signal<VNode | null>(null);
export const closeDialog = () => void (dialog.value = null);

interface DialogProps {
  title: string;
  look?: 'wide' | 'jump';
  children: ComponentChildren;
}

export function Dialog({ title, look, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opened = element.current!;
    const opener = document.activeElement as HTMLElement | null;
    opened.showModal();
    return () => {
      opened.close();
      opener?.focus({ preventScroll: true });
    };
  }, []);
  return (
    <dialog
      ref={element}
      class={look}
      aria-label={title}
      onCancel={closeDialog}
      onClick={({ target }) => look === 'jump' && target === element.current && closeDialog()}
    >
      {look !== 'jump' && <h2>{title}</h2>}
      {children}
    </dialog>
  );
}

interface FormProps {
  title: string;
  /** The label of the button that does it. */
  verb: string;
  danger?: boolean;
  look?: 'wide';
  /** If this throws, the form stays open and shows why. */
  submit: (values: Values) => Promise<Notice | string>;
  onInput?: (values: Values) => void;
  children: ComponentChildren;
}

/** With no fields, this is a confirmation, and the focus starts on the button that does nothing. */
export function FormDialog({ title, verb, danger, look, submit, onInput, children }: FormProps) {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState('');

  async function onSubmit(form: HTMLFormElement) {
    setBusy(true);
    try {
      await change(async () => submit(valuesOf(form)));
      if (form.isConnected) closeDialog();
    } catch (thrown) {
      const text = (thrown as Error).message;
      if (!form.isConnected) return notify({ text, failed: true });
      setError(text);
      setBusy(false);
    }
  }

  return (
    <Dialog title={title} look={look}>
      <form
        onInput={({ currentTarget }) => onInput?.(valuesOf(currentTarget))}
        onSubmit={(event) => {
          event.preventDefault();
          if (!busy) void onSubmit(event.currentTarget);
        }}
      >
        {children}
        {error && (
          <p class="error" role="alert">
            {error}
          </p>
        )}
        <footer>
          <button type="button" onClick={closeDialog}>
            {busy ? 'Close' : 'Go back'}
          </button>
          <button class={danger ? 'danger' : 'primary'} aria-disabled={busy}>
            {verb}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
