import { useEffect, useRef } from 'preact/hooks';
import { CheckField, valuesOf } from '../parts/fields.tsx';
import { refused, signIn } from '../rest/session.ts';
import { Brand } from './header.tsx';

export function SignIn() {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = 'Sign in · Tickrow';
    input.current!.focus();
  }, []);
  return (
    <main class="gate">
      <form
        class="card"
        onInput={() => (refused.value = false)}
        onSubmit={(event) => {
          event.preventDefault();
          const { token = '', lasting } = valuesOf(event.currentTarget);
          signIn(token, lasting !== undefined);
        }}
      >
        <h1 class="brand">
          <Brand />
        </h1>
        <input hidden name="username" autocomplete="username" value="tickrow" />
        <div class="field">
          <label for="token">Admin token</label>
          <input ref={input} id="token" name="token" type="password" autocomplete="current-password" required />
          <small>The one in your app’s auth option, or the one that tickrow dashboard printed.</small>
        </div>
        <CheckField name="lasting" label="Stay signed in on this device" />
        {refused.value && (
          <p class="error" role="alert">
            That token was not accepted.
          </p>
        )}
        <button class="primary">Sign in</button>
      </form>
    </main>
  );
}

export const Denied = () => (
  <main class="gate">
    <div class="card">
      <h1 class="brand">
        <Brand />
      </h1>
      <strong>You do not have access</strong>
      <p class="muted">Sign in to the app that hosts this dashboard, with an account that may see its jobs.</p>
      <p class="muted">This page then opens by itself.</p>
    </div>
  </main>
);
