import { z } from 'zod';
import { aFunction } from '../model/validate.ts';
import { authOption, type AdminAuth } from './auth.ts';
import { metricsOption, type MetricsOptions } from './metrics/metrics.ts';
import type { Redact } from './redact.ts';

/** `HostRequest` is what an `auth` function receives: the request as the host's framework has it. */
export interface AdminOptions<HostRequest> {
  /** Who may use it: `{ token }`, or a function of the request. There is no default. */
  auth: AdminAuth<HostRequest>;
  /** Limits of `api/metrics`. With `false` there is no such route, and nothing is counted. */
  metrics?: MetricsOptions | false;
  /** Returns what may be shown of a payload, result, `meta`, step value or notification. */
  redact?: Redact;
}

const basePath = z
  .string('expected a path, such as /admin/jobs')
  .trim()
  .regex(/^(?!\w+:)[^?#*]*$/, 'expected a path, such as /admin/jobs')
  // Escaped as a request's path is, with one slash ahead and none behind.
  .transform((path) => new URL(`http://host/${path.replace(/^\/+/, '')}`).pathname.replace(/\/+$/, ''))
  .default('');

export const adminOptions = z.strictObject({
  auth: authOption,
  metrics: metricsOption,
  redact: aFunction<Redact>().optional(),
  basePath,
});
