import { closeDialog, dialog, Dialog } from '../parts/dialog.tsx';
import { Facts } from '../parts/layout.tsx';
import { go, to } from '../state/route.ts';
import { openJump } from './jump.tsx';
import { SECTIONS } from './sections.ts';

const KEYS = {
  'Find a schedule, task or job': '/',
  ...Object.fromEntries(SECTIONS.map(({ title, key }) => [`Go to ${title}`, `g ${key}`])),
  'Next and previous row': 'j k',
  'Open the row': 'Enter',
  'Select the job': 'x',
  'Move along a strip of periods': '← →',
  'Close a dialog': 'Esc',
  'Show this list': '?',
};

export function openShortcuts(): void {
  const rows = Object.entries(KEYS).map(
    ([what, keys]) => [what, keys.split(' ').map((key) => <kbd>{key}</kbd>)] as const,
  );
  dialog.value = (
    <Dialog title="Keyboard shortcuts">
      <Facts rows={Object.fromEntries(rows)} />
      <footer>
        <button onClick={closeDialog}>Close</button>
      </footer>
    </Dialog>
  );
}

const focusedRow = () => document.activeElement?.closest('[data-row]');

function moveBy(step: number) {
  const rows = [...document.querySelectorAll('[data-row]')];
  const row = rows[Math.max(0, rows.indexOf(focusedRow()!) + step)];
  (row?.querySelector<HTMLElement>('.lead a') ?? row?.querySelector<HTMLElement>('a, button'))?.focus();
}

const SINGLE_KEYS: Record<string, () => void> = {
  '/': openJump,
  '?': openShortcuts,
  j: () => moveBy(1),
  k: () => moveBy(-1),
  x: () => focusedRow()?.querySelector<HTMLElement>('[type=checkbox]')?.click(),
};

export function listenForShortcuts(): void {
  let lastG = -Infinity;
  addEventListener('keydown', (event) => {
    const isTyping = (event.target as Element).matches('input:not([type=checkbox]), textarea, select');
    if (isTyping || dialog.value || event.ctrlKey || event.metaKey || event.altKey) return;
    const section = event.timeStamp - lastG < 2000 && SECTIONS.find(({ key }) => key === event.key);
    lastG = event.key === 'g' ? event.timeStamp : -Infinity;
    const act = section ? () => go(to.page(section.page)) : SINGLE_KEYS[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  });
}
