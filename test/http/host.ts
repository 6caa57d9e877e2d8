import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { registerHooks } from 'node:module';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import express5 from 'express';
import express4 from 'express4';
import { adminRouter } from '../../src/adapters/express/index.ts';
import { answered } from '../admin/rows.ts';
import { cleanup } from '../support/cleanup.ts';

// In a module that is imported with ?express4, `express` is Express 4.
registerHooks({
  resolve: (specifier, context, next) =>
    next(specifier === 'express' && context.parentURL?.includes('?express4') ? 'express4' : specifier, context),
});

export const TOKEN = 'the-admin-token';
export const EXPRESS_5 = { name: 'Express 5', express: express5, adminRouter };
export const EXPRESS_4 = {
  name: 'Express 4',
  express: express4,
  adminRouter: (await import('../../src/adapters/express/index.ts?express4')).adminRouter,
};
export const VERSIONS = [EXPRESS_4, EXPRESS_5];

export async function listen(handler): Promise<number> {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  cleanup(() => server.close().closeAllConnections());
  return (server.address() as any).port;
}

/** Sends the path and the headers exactly as given, which fetch would not. A body that is not bytes goes as JSON. */
export function clientOf(port: number, base: string) {
  function open(route: string, body?: unknown, headers = {}) {
    const [, method, path] = /^(\w+) (.*)$/s.exec(route)!;
    const bytes = body === undefined || Buffer.isBuffer(body) ? body : Buffer.from(JSON.stringify(body));
    const usual = bytes && { 'Content-Type': 'application/json', 'Content-Length': bytes.length };
    const all = Object.entries({ Authorization: `Bearer ${TOKEN}`, ...usual, ...headers });
    const sent = Object.fromEntries(all.filter(([, value]) => value !== undefined));
    return request({ host: '127.0.0.1', port, method, path: `${base}/api/${path}`, headers: sent }).end(bytes);
  }

  async function call(route: string, body?: unknown, headers = {}) {
    const [response] = await once(open(route, body, headers), 'response');
    const raw = await text(response);
    const isJson = /[/+]json/.test(response.headers['content-type'] ?? '');
    return { status: response.statusCode, headers: response.headers, raw, body: isJson ? JSON.parse(raw) : undefined };
  }

  /** Returns the body of a response that must have this status. */
  async function answer(status: number, route: string, body?: unknown, headers = {}) {
    const response = await call(route, body, headers);
    expect(response.status, `${route.slice(0, 200)}: ${response.raw.slice(0, 500)}`).to.equal(status);
    if (status >= 400) expectProblem(response);
    return response.body;
  }

  return { port, url: `http://127.0.0.1:${port}${base}`, open, call, answer };
}

export function expectProblem({ status, headers, body }) {
  expect(headers['content-type']).to.match(/^application\/problem\+json/);
  expect(body).to.include({ type: 'about:blank', status });
  for (const member of ['title', 'detail', 'code']) expect(body[member], member).to.be.a('string').and.not.be.empty;
  expect(body.detail).not.to.match(/\n\s+at |SELECT .* FROM|INSERT INTO/);
}

/**
 * An application with the router at /ops/jobs. `prepare` adds the host's own settings and middleware. Its health checks
 * wait for a slow database, unless `patient` is false.
 */
export async function mount(
  scheduler,
  { version = EXPRESS_5, prepare = (_app) => {}, patient = true, ...options }: any = {},
) {
  const { health } = scheduler;
  if (patient) scheduler.health = () => answered(health);
  const app = version.express();
  prepare(app);
  app.use('/ops/jobs', version.adminRouter(scheduler, { auth: { token: TOKEN }, ...options }));
  return clientOf(await listen(app), '/ops/jobs');
}
