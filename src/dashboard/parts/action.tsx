import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { send } from '../rest/client.ts';
import { mayChange } from '../rest/session.ts';
import { dialog, FormDialog } from './dialog.tsx';
import { change, notify, type Notice } from './notices.tsx';

type Run = () => Promise<Notice | string>;
type Look = 'primary' | 'risky';

// Every button that changes something is one of these, so a reader who may not change anything sees none.

/** Opens a form. */
export const Opens = ({ label, look, form }: { label: string; look?: Look; form: () => VNode }) =>
  mayChange() ? (
    <button class={look} onClick={() => (dialog.value = form())}>
      {label}
    </button>
  ) : null;

interface ConfirmsProps {
  label: string;
  look?: Look;
  question: string;
  consequence: string;
  verb: string;
  run: Run;
}

/** Asks first. */
export const Confirms = ({ label, look, question, consequence, verb, run }: ConfirmsProps) => (
  <Opens
    label={label}
    look={look}
    form={() => (
      <FormDialog title={question} verb={verb} danger={look === 'risky'} submit={run}>
        <p>{consequence}</p>
      </FormDialog>
    )}
  />
);

/** Acts at once. */
export function Acts({ label, look, run }: { label: string; look?: Look; run: Run }) {
  const [busy, setBusy] = useState(false);
  async function act() {
    setBusy(true);
    await change(run).catch((error: Error) => notify({ text: error.message, failed: true }));
    setBusy(false);
  }
  return mayChange() ? (
    <button class={look} aria-disabled={busy} onClick={() => busy || void act()}>
      {label}
    </button>
  ) : null;
}

interface PauseProps {
  address: string;
  name: string;
  paused: boolean;
  consequence: string;
}

/** Pauses or resumes the task or schedule at `address`. */
export function Pause({ address, name, paused, consequence }: PauseProps) {
  if (paused) {
    return <Acts label="Resume" run={() => send('POST', `${address}/resume`).then(() => `Resumed ${name}.`)} />;
  }
  return (
    <Confirms
      label="Pause"
      question={`Pause ${name}?`}
      consequence={consequence}
      verb="Pause"
      run={() => send('POST', `${address}/pause`).then(() => `Paused ${name}.`)}
    />
  );
}
