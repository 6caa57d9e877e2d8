import { render } from 'preact';
import { signIn } from './rest/session.ts';
import { App } from './shell/app.tsx';
import { listenForShortcuts } from './shell/shortcuts.tsx';
import { followAddress } from './state/route.ts';

followAddress((token) => signIn(token, false));
listenForShortcuts();
render(<App />, document.getElementById('app')!);
