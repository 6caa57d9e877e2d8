import { signal } from '@preact/signals';
import { recall, remember } from '../state/storage.ts';

/** Where the router is mounted, as the browser sees it. */
export const BASE = location.pathname.replace(/\/?$/, '/');
const KEY = `token:${BASE}`;

export type Role = 'admin' | 'read-only';

/** `'no-token'`: the API wants one. `'denied'`: the host's own function said no. */
export const access = signal<Role | 'unknown' | 'no-token' | 'denied'>('unknown');
export const token = signal(recall('sessionStorage', KEY) ?? recall('localStorage', KEY));
/** Whether the API turned down the last token. */
export const refused = signal(false);

export const mayChange = () => access.value === 'admin';

function keep(value: string | null, lasting = false) {
  remember('sessionStorage', KEY, lasting ? null : value);
  remember('localStorage', KEY, lasting ? value : null);
  token.value = value;
}

export function signIn(typed: string, lasting: boolean): void {
  const value = typed.trim().replace(/^Bearer\s+/i, '');
  // No header can carry anything else.
  if (!/^[ -~]+$/.test(value)) return signOut(true);
  keep(value, lasting);
  access.value = 'unknown';
}

export function signOut(wasRefused = false): void {
  keep(null);
  refused.value = wasRefused;
  access.value = 'no-token';
}
