import express, { type Express } from 'express';
import type { Scheduler } from '../scheduler.ts';
import { adminRouter, type AdminRouterOptions } from './router.ts';

/** The router as a whole application, for `tickrow dashboard`. */
export const adminApp = (scheduler: Scheduler, options: AdminRouterOptions): Express =>
  express().disable('x-powered-by').use(adminRouter(scheduler, options));
