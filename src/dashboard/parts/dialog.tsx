import { signal } from '@preact/signals';
import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { describeFailure } from '../rest/errors.ts';
import { FormError, labelsOf, valuesOf, type Values } from './fields.tsx';
import { change, failureNotice, notify, type Notice } from './notices.tsx';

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
  /** There is nothing to do, or not yet. The form should say why. */
  blocked?: boolean;
  look?: 'wide';
  /** If this throws, the form stays open and shows why. */
  submit: (values: Values) => Promise<Notice | string>;
  onInput?: (values: Values) => void;
  children: ComponentChildren;
}

/** Shows what is wrong with a form, and marks the field at fault, until the next keystroke. */
export function useFormError() {
  const [error, setError] = useState<Pick<Notice, 'text' | 'link'> | null>(null);

  function clearError(form: HTMLFormElement) {
    form.querySelector('[aria-invalid]')?.removeAttribute('aria-invalid');
    setError(null);
  }
  function showError(form: HTMLFormElement, thrown: Error) {
    const { text, field } = describeFailure(thrown, labelsOf(form));
    const own = thrown instanceof FormError ? thrown.details : {};
    const input = form.elements.namedItem(own.field ?? field ?? '') as HTMLElement | null;
    input?.setAttribute('aria-invalid', 'true');
    input?.focus();
    setError({ text, link: own.link });
  }
  const errorMessage = error && (
    <p class="error" role="alert">
      {error.text} {error.link && <a href={error.link.href}>{error.link.text}</a>}
    </p>
  );
  return { errorMessage, showError, clearError };
}

/** With no fields, this is a confirmation, and the focus starts on the button that does nothing. */
export function FormDialog({ title, verb, danger, blocked, look, submit, onInput, children }: FormProps) {
  const [busy, setBusy] = useState(false);
  const { errorMessage, showError, clearError } = useFormError();
  const disabled = busy || Boolean(blocked);

  async function onSubmit(form: HTMLFormElement) {
    setBusy(true);
    clearError(form);
    try {
      await change(async () => submit(valuesOf(form)));
      if (form.isConnected) closeDialog();
    } catch (thrown) {
      if (!form.isConnected) return notify(failureNotice(thrown as Error));
      showError(form, thrown as Error);
      setBusy(false);
    }
  }

  return (
    <Dialog title={title} look={look}>
      <form
        onInput={({ currentTarget }) => {
          clearError(currentTarget);
          onInput?.(valuesOf(currentTarget));
        }}
        onSubmit={(event) => {
          event.preventDefault();
          if (!disabled) void onSubmit(event.currentTarget);
        }}
      >
        {children}
        {errorMessage}
        <footer>
          <button type="button" onClick={closeDialog}>
            {busy ? 'Close' : 'Go back'}
          </button>
          <button class={danger ? 'danger' : 'primary'} aria-busy={busy} aria-disabled={disabled}>
            {verb}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
