export type { AdminAuth, AdminGrant, AdminRole } from './auth.ts';
export type { MetricsOptions } from './metrics/metrics.ts';
export type { ProblemCode, ProblemDetails } from './problem.ts';
export { adminRouter, type AdminRouterOptions } from './router.ts';
