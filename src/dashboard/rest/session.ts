import { batch, computed, signal } from '@preact/signals';
import { load, save } from '../state/storage.ts';

/** Where the dashboard is mounted, as the browser sees it. */
export const BASE = location.pathname.replace(/\/?$/, '/');
const TOKEN = `token:${BASE}`;
/** The time of the last sign-out in any tab. A tab that has a token of its own keeps a copy. */
const SIGNED_OUT = `signed-out:${BASE}`;

export type Role = 'admin' | 'read-only';

/** `'no-token'`: the API wants one. `'denied'`: the host's own function said no. */
export const access = signal<Role | 'unknown' | 'no-token' | 'denied'>('unknown');
export const mayChange = () => access.value === 'admin';

/** Whether the API refused the last token. */
export const refused = signal(false);

function loadToken(): string | null {
  if (load('sessionStorage', SIGNED_OUT) !== load('localStorage', SIGNED_OUT)) save('sessionStorage', TOKEN, null);
  return load('sessionStorage', TOKEN) ?? load('localStorage', TOKEN);
}

const stored = signal(loadToken());
/** It is stored only once the API has accepted it, so that a bad link cannot replace a good sign-in. */
const candidate = signal<{ token: string; lasting: boolean } | null>(null);
export const token = computed(() => candidate.value?.token ?? stored.value);

/** Takes up a sign-in or sign-out from storage. */
function syncToken(): void {
  const found = loadToken();
  if (found === stored.value) return;
  batch(() => {
    stored.value = found;
    access.value = 'unknown';
  });
}

export function followOtherTabs(): void {
  // A page that was frozen, or kept for the Back button, gets no storage event.
  for (const event of ['storage', 'pageshow', 'visibilitychange']) addEventListener(event, syncToken);
}

export function signIn(typed: string, lasting: boolean): void {
  const value = typed.trim().replace(/^Bearer\s+/i, '');
  batch(() => {
    // No header can carry anything else.
    refused.value = !/^[ -~]+$/.test(value);
    candidate.value = refused.value ? null : { token: value, lasting };
    access.value = 'unknown';
  });
}

/** The API has let this user in. */
export function grantAccess(role: Role): void {
  if (candidate.value) {
    save(candidate.value.lasting ? 'localStorage' : 'sessionStorage', TOKEN, candidate.value.token);
    save('sessionStorage', SIGNED_OUT, load('localStorage', SIGNED_OUT));
  }
  batch(() => {
    stored.value = loadToken();
    candidate.value = null;
    access.value = role;
  });
}

/** The API has refused the current token. Any other that is stored is tried next. */
export function dropToken(): void {
  const wrong = token.value;
  for (const area of ['sessionStorage', 'localStorage'] as const) {
    if (load(area, TOKEN) === wrong) save(area, TOKEN, null);
  }
  batch(() => {
    if (wrong !== null) refused.value = true;
    candidate.value = null;
    stored.value = loadToken();
    access.value = stored.value === null ? 'no-token' : 'unknown';
  });
}

/** Signs out every tab of this browser. */
export function signOut(): void {
  save('localStorage', TOKEN, null);
  save('localStorage', SIGNED_OUT, String(Date.now()));
  syncToken();
}
