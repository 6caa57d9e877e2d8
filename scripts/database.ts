// Keeps a throwaway database up, so that many short runs can share it:  DATABASE_URL=… npx mocha test/x.test.ts
import { once } from 'node:events';
import { startThrowawayDatabase } from './services/database.ts';

const server = await startThrowawayDatabase();
console.log(`DATABASE_URL=${server.url}`);
console.error('Press Ctrl-C to stop it and delete its data.');
await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
await server.destroy();
