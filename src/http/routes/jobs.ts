import { z } from 'zod';
import type {
  BulkProgress,
  CountQuery,
  JobChanges,
  JobQuery,
  JobSelection,
  Preconditions,
  StepQuery,
} from '../../admin/index.ts';
import { countQuery, jobIds, jobQuery, jobSelection, preconditions, retryFrom } from '../../admin/jobs/filter.ts';
import { stepQuery } from '../../admin/jobs/steps.ts';
import { jobChanges } from '../../admin/jobs/update.ts';
import { describeJob } from '../../admin/look-up.ts';
import type { Duration } from '../../model/duration.ts';
import { jobOptions, type JobOptions } from '../../model/enqueue-options.ts';
import { TickrowError } from '../../model/errors.ts';
import { keepFor } from '../../model/keep.ts';
import { name } from '../../model/name.ts';
import type { Scheduler } from '../../scheduler.ts';
import { stepName } from '../../workflows/job-steps.ts';
import { NDJSON, route, type Route } from '../route.ts';

const MOST_IDS = 100_000;
const MOST_LOGGED = 100;
const NO_JOB = { 404: 'There is no such job' };

const newJob = jobOptions.safeExtend({ task: name, payload: z.unknown().optional().describe('Any JSON') });

const expected = z.strictObject(preconditions);

const ids = jobIds(MOST_IDS).optional().describe('Job ids, in place of a filter');
const NOT_CONDITIONS = ['ids', 'fromStep', ...Object.keys(preconditions)];
const idsOrFilter = z.refine<{ ids?: string[] }>(
  (body) => !body.ids || Object.keys(body).every((field) => NOT_CONDITIONS.includes(field)),
  'give ids or a filter, not both',
);

const someJobs = jobSelection.safeExtend({ ids, ...preconditions }).check(idsOrFilter);

const newNotification = z.strictObject({
  name: stepName,
  data: z.unknown().optional().describe('Any JSON'),
  keep: keepFor.optional().describe('How long to keep it for jobs that wait for it later. The default is 30d'),
});

/** Preconditions may come in the query too, since many clients and proxies give a DELETE no body. */
function preconditionsOf(query: object, body: object): Preconditions {
  const twice = Object.keys(query).find((option) => option in body);
  if (twice) throw new TickrowError('INVALID_ARGUMENT', `Give ${twice} in the query or in the body, not both`);
  return { ...query, ...body };
}

const CHANGES = [
  { verb: 'retry', method: 'post', path: '/jobs/:id/retry', does: 'Run again, or make due now,' },
  { verb: 'cancel', method: 'post', path: '/jobs/:id/cancel', does: 'Cancel' },
  { verb: 'remove', method: 'delete', path: '/jobs/:id', does: 'Delete' },
] as const;

function changeRoutes({ jobs }: Scheduler, { verb, method, path, does }: (typeof CHANGES)[number]): Route[] {
  return [
    route({
      operation: `jobs.${verb}`,
      method,
      path,
      summary: `${does} one job`,
      query: expected,
      body: verb === 'retry' ? expected.extend({ from: retryFrom }) : expected,
      responses: { 204: 'Done', ...NO_JOB, 409: 'The job’s state does not allow it, or does not meet a precondition' },
      async run({ target, query, body, note }) {
        if ('from' in body) note({ fromStep: body.from });
        await jobs[verb](target, preconditionsOf(query, body));
      },
    }),
    route({
      operation: `jobs.${verb}Many`,
      method: 'post',
      path: `/jobs/${verb}`,
      summary: `${does} these jobs, or all that a filter finds`,
      // A filter's `from` is a time.
      body: verb === 'retry' ? someJobs.safeExtend({ fromStep: retryFrom }) : someJobs,
      responses: {
        200: `{ changed, refused, stopping, dependents, left, refusals, aborted }. As ${NDJSON}, lines of progress come before it`,
      },
      mediaTypes: ['application/json', NDJSON],
      async run({ body, note, progress, signal }) {
        const { ids, ifStatus, ifUnchangedSince, fromStep, ...filter } = body as JobSelection &
          Preconditions & { ids?: string[]; fromStep?: string };
        if (fromStep) note({ fromStep });
        const except = filter.except && { except: filter.except.slice(0, MOST_LOGGED) };
        note(ids ? { ids: ids.slice(0, MOST_LOGGED) } : { filter: { ...filter, ...except } });
        const onProgress = (counts: BulkProgress) => {
          note(counts);
          progress(counts);
        };
        const options = { signal, onProgress, ifStatus, ifUnchangedSince, ...(fromStep && { from: fromStep }) };
        const result = await jobs[verb](ids ?? filter, options);
        note({ changed: result.changed, refused: result.refused, aborted: result.aborted });
        return result;
      },
    }),
  ];
}

export const jobRoutes = (scheduler: Scheduler): Route[] => [
  route({
    operation: 'jobs.list',
    method: 'get',
    path: '/jobs',
    summary: 'Find jobs',
    query: jobQuery,
    responses: { 200: '{ items, next }: a page of jobs, without payloads and results' },
    run: ({ query }) => scheduler.jobs.list(query as JobQuery),
  }),
  route({
    operation: 'jobs.count',
    method: 'post',
    path: '/jobs/count',
    readOnly: true,
    summary: 'Count the jobs that a filter finds',
    body: countQuery,
    responses: { 200: '{ total, byStatus, complete, now }' },
    run: ({ body }) => scheduler.jobs.count(body as CountQuery),
  }),
  route({
    operation: 'jobs.countDependents',
    method: 'post',
    path: '/jobs/count-dependents',
    readOnly: true,
    summary: 'Count the other jobs that would also be cancelled, if these were cancelled or removed',
    body: countQuery.safeExtend({ ids }).check(idsOrFilter),
    responses: { 200: '{ value, exact }' },
    run: ({ body }) => scheduler.jobs.countDependents((body.ids as string[] | undefined) ?? (body as CountQuery)),
  }),
  route({
    operation: 'jobs.enqueue',
    method: 'post',
    path: '/jobs',
    summary: 'Enqueue a job',
    body: newJob,
    responses: {
      200: '{ id, created: false }: an unfinished job has this uniqueKey',
      201: '{ id, created: true }',
      404: 'A job in dependsOn does not exist',
    },
    async run({ body: { task, payload, ...options }, response, note }) {
      const job = await scheduler.enqueue(task, payload, options as JobOptions);
      note({ task, ...job });
      response.status(job.created ? 201 : 200);
      return job;
    },
  }),
  route({
    operation: 'jobs.get',
    method: 'get',
    path: '/jobs/:id',
    summary: 'Read one job',
    responses: { 200: 'The job, with its payload, result, attempts, steps, logs, progress and explanation', ...NO_JOB },
    run: ({ target }) => describeJob(scheduler, target),
  }),
  route({
    operation: 'jobs.update',
    method: 'patch',
    path: '/jobs/:id',
    summary: 'Change the payload, time or priority of a job that is not running or done',
    body: jobChanges.safeExtend(preconditions),
    responses: { 204: 'Done', ...NO_JOB, 409: 'The job’s state does not allow it, or does not meet a precondition' },
    async run({ target, body, note }) {
      const { ifStatus, ifUnchangedSince, ...changes } = body as JobChanges & Preconditions;
      note({ fields: Object.keys(changes) });
      await scheduler.jobs.update(target, changes, { ifStatus, ifUnchangedSince });
    },
  }),
  route({
    operation: 'jobs.steps',
    method: 'get',
    path: '/jobs/:id/steps',
    summary: 'List a job’s steps, with whole values',
    query: stepQuery,
    responses: { 200: '{ task, items, next }: a page of steps', ...NO_JOB },
    run: ({ target, query }) => scheduler.jobs.steps(target, query as StepQuery),
  }),
  route({
    operation: 'jobs.endSleep',
    method: 'post',
    path: '/jobs/:id/end-sleep',
    summary: 'End a job’s sleep now',
    body: z.strictObject({ step: stepName }),
    responses: { 204: 'Done', ...NO_JOB, 409: 'The job is not sleeping at that step' },
    async run({ target, body: { step }, note }) {
      note({ step });
      await scheduler.jobs.endSleep(target, step);
    },
  }),
  route({
    operation: 'notifications.send',
    method: 'post',
    path: '/notifications',
    summary: 'Store a notification, and wake every job that waits for it',
    body: newNotification,
    responses: {
      200: '{ created: false }: one of this name was sent before, so this one is ignored',
      201: '{ created: true }',
    },
    async run({ body: { name, data, keep }, response, note }) {
      const { created } = await scheduler.notify(name, data, { keep: keep as Duration | undefined });
      note({ notification: name, created });
      response.status(created ? 201 : 200);
      return { created };
    },
  }),
  ...CHANGES.flatMap((change) => changeRoutes(scheduler, change)),
];
