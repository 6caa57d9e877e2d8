// An operator's process: it calls the library and the REST API, and runs no job.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type express from 'express';
import { now } from '../harness/clock.ts';
import { load } from '../harness/product.js';
import { openScheduler } from '../harness/scheduler.ts';

/** One call, as a method of the scheduler and as a path of the REST API. */
export interface Request {
  method: string;
  path: string;
  /** An id or a name, which the path holds already. */
  subject?: string;
  query?: Record<string, string>;
  /** The method's arguments, if they are not the subject and the query. */
  args?: unknown[];
  change?: { verb: string; body: object };
}

const TOKEN = crypto.randomUUID();

let scheduler: Awaited<ReturnType<typeof openScheduler>>['scheduler'];
let base: string;

/** Called again, it starts over with a scheduler that has no reading to reuse. Returns its dashboard's address. */
export async function open(url: string) {
  await scheduler?.stop();
  ({ scheduler } = await openScheduler(url));
  const { adminRouter } = load<typeof import('../../src/adapters/express/index.ts')>('tickrow/express');
  const app = load<typeof express>('express')().use(adminRouter(scheduler, { auth: { token: TOKEN } }));
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  base = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  await overRest({ method: 'servers.list', path: 'servers' }); // Opens the connections.
  return { base, token: TOKEN };
}

async function overRest({ path, query, change }: Request) {
  const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' };
  const options = { headers, method: change?.verb, body: JSON.stringify(change?.body) };
  const response = await fetch(`${base}api/${path}?${new URLSearchParams(query)}`, options);
  if (!response.ok) throw new Error(`${path} answered ${response.status}: ${await response.text()}`);
  return response.text();
}

export function call({ method, subject, query, args = [subject, query].filter(Boolean) }: Request) {
  const target = method.split('.').reduce((outer: object, name) => Reflect.get(outer, name), scheduler);
  return (target as (...args: unknown[]) => Promise<unknown>)(...args);
}

/** Milliseconds for one answer. */
export async function time(request: Request, rest: boolean) {
  const began = now();
  await (rest ? overRest(request) : call(request));
  return now() - began;
}

/** Asks for these reads over REST, and again each time that `every` ms have passed, until the process ends. */
export function keepAsking(reads: Request[], every: number) {
  void (async () => {
    for (;;) await Promise.all([sleep(every), ...reads.map(overRest)]);
  })();
}
