import type { ComponentChildren } from 'preact';
import type { JobStatus } from '../../model/status.ts';
import { capital } from '../state/format.ts';
import { Icon, type IconName } from './icon.tsx';

export type Tone = 'good' | 'bad' | 'warn' | 'busy' | 'queued' | 'quiet';

export const TONES: Record<JobStatus, Tone> = {
  pending: 'queued',
  waiting: 'queued',
  running: 'busy',
  done: 'good',
  failed: 'bad',
  cancelled: 'quiet',
  skipped: 'warn',
};

export const Status = ({ status, label = capital(status) }: { status: JobStatus; label?: string }) => (
  <span class={`status ${TONES[status]}`}>
    <Icon name={status} />
    {label}
  </span>
);

interface BadgeProps {
  tone?: Tone;
  title?: string;
  children: ComponentChildren;
}

export const Badge = ({ tone = 'quiet', title, children }: BadgeProps) => (
  <span class={`badge ${tone}`} title={title}>
    {children}
  </span>
);

export const Meter = ({ value, max, label }: { value: number; max: number; label: string }) => (
  <progress class="meter" value={value} max={max || 1} aria-label={label} />
);

interface CalloutProps {
  tone: Tone;
  icon: IconName;
  title: ComponentChildren;
  action?: ComponentChildren;
  children?: ComponentChildren;
}

/** The one thing that a reader should take from a page. */
export const Callout = ({ tone, icon, title, action, children }: CalloutProps) => (
  <div class={`callout ${tone}`}>
    <Icon name={icon} />
    <div class="callout-text">
      <strong>{title}</strong>
      {children}
    </div>
    {action}
  </div>
);
