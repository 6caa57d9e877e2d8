import { render } from 'preact';

render(<h1>Tickrow</h1>, document.getElementById('app')!);
