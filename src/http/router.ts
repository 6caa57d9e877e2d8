import express, { type NextFunction, type Request, type Response, type Router } from 'express';
import { z } from 'zod';
import { validate, withMethods } from '../model/validate.ts';
import { createLog } from '../runtime/logger.ts';
import type { Scheduler } from '../scheduler.ts';
import { authOption, createAuthenticate, type AdminAuth } from './auth.ts';
import { dashboardRouter } from './dashboard.ts';
import { createMetrics, metricsOption, type MetricsOptions } from './metrics/metrics.ts';
import { openApiRoute } from './openapi.ts';
import { Refusal } from './problem.ts';
import { clusterRoutes, metricsRoute } from './routes/cluster.ts';
import { jobRoutes } from './routes/jobs.ts';
import { scheduleRoutes } from './routes/schedules.ts';
import { createService } from './service.ts';

export interface AdminRouterOptions {
  /** Who may use it: `{ token }`, or a function of the request. There is no default. */
  auth: AdminAuth;
  /** Limits of `api/metrics`. With `false` there is no such route, and nothing is counted. */
  metrics?: MetricsOptions | false;
}

const aScheduler = withMethods<Scheduler>(['enqueue'], 'expected what createScheduler returned');
const routerOptions = z.strictObject({ auth: authOption, metrics: metricsOption });

/** The REST API under `api/`, and the dashboard. Mount it at any path, on Express 4 or 5. */
export function adminRouter(scheduler: Scheduler, options: AdminRouterOptions): Router {
  validate(aScheduler, scheduler, 'adminRouter');
  const { auth, metrics } = validate(routerOptions, options ?? {}, 'adminRouter');
  const log = createLog(scheduler.logger);
  const { admit, serve, fail } = createService(createAuthenticate(auth, log), scheduler.logger, log);

  const routes = [...jobRoutes(scheduler), ...scheduleRoutes(scheduler), ...clusterRoutes(scheduler)];
  if (metrics) routes.push(metricsRoute(createMetrics(scheduler, metrics)));
  routes.push(openApiRoute(routes));

  const api = express.Router().use(admit);
  for (const route of routes) api[route.method](route.path, serve(route));
  api.use(({ method, path }) => {
    throw new Refusal('NOT_FOUND', `There is no route ${method} api${path}. api/openapi.json lists them all`);
  });
  api.use((error: unknown, request: Request, response: Response, _next: NextFunction) =>
    fail(error, request, response),
  );
  return express.Router().use('/api', api).use(dashboardRouter());
}
