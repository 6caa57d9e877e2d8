import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import express from 'express';
import knex from 'knex';
import { createScheduler } from 'tickrow';
import { adminRouter } from 'tickrow/express';
import { declareJobs } from './jobs.ts';
import { shopRoutes } from './routes.ts';
import { createTables } from './tables.ts';

const { DATABASE_URL, PORT = '3000', ADMIN_TOKEN = randomUUID() } = process.env;
if (!DATABASE_URL) throw new Error('Set DATABASE_URL, as in mysql://user:password@127.0.0.1/shop');

const db = knex({ client: 'mysql2', connection: { uri: DATABASE_URL, timezone: 'Z' } });
await createTables(db);

const scheduler = createScheduler({ database: db });
declareJobs(scheduler, db, async ({ to, subject }) => console.log(`mail to ${to}: ${subject}`));
await scheduler.start();

const app = express();
app.use('/shops', shopRoutes(scheduler, db));
app.use('/admin/jobs', adminRouter(scheduler, { auth: { token: ADMIN_TOKEN } }));
const server = app.listen(Number(PORT), '127.0.0.1');
await once(server, 'listening');
const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
console.log(`Dashboard: ${origin}/admin/jobs/#token=${encodeURIComponent(ADMIN_TOKEN)}`);

await Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
await Promise.all([once(server.close(), 'close'), scheduler.stop()]);
await db.destroy();
