import { signal } from '@preact/signals';
import { refresh } from '../rest/poll.ts';
import { Icon } from './icon.tsx';

export interface Notice {
  text: string;
  link?: { href: string; text: string };
  /** It stays until it is closed. */
  failed?: boolean;
}

const SHOWN_FOR = 8000;
const notices = signal<Notice[]>([]);
const dismiss = (notice: Notice) => void (notices.value = notices.value.filter((other) => other !== notice));

export function notify(notice: Notice): void {
  notices.value = [...notices.value.slice(-2), notice];
  if (!notice.failed) setTimeout(() => dismiss(notice), SHOWN_FOR);
}

/** Makes a change, says what came of it, and refreshes the page. It rejects if the change does. */
export async function change(work: () => Promise<Notice | string>): Promise<void> {
  const outcome = await work().finally(refresh);
  notify(typeof outcome === 'string' ? { text: outcome } : outcome);
}

export const Notices = () => (
  <div class="notices" role="status">
    {notices.value.map((notice) => (
      <div class={`notice ${notice.failed ? 'bad' : 'good'}`}>
        <Icon name={notice.failed ? 'warning' : 'done'} />
        <span>
          {notice.text} {notice.link && <a href={notice.link.href}>{notice.link.text}</a>}
        </span>
        <button class="bare" aria-label="Dismiss" onClick={() => dismiss(notice)}>
          <Icon name="close" />
        </button>
      </div>
    ))}
  </div>
);
