import { z } from 'zod';
import { instant, type Instant } from '../../model/instant.ts';
import { jobId, key, name } from '../../model/name.ts';
import { pageOptions, type PageOptions } from '../../model/page.ts';
import { STATUSES, type JobStatus } from '../../model/status.ts';
import { choice } from '../../model/validate.ts';
import { stepName } from '../../workflows/job-steps.ts';
import { flag } from '../cluster/api.ts';

/** A job must meet every condition that is given. */
export interface JobFilter {
  /** One status or several. */
  status?: JobStatus | readonly JobStatus[];
  task?: string;
  schedule?: string;
  /** A `uniqueKey`. It finds the latest job of each task that was given it. */
  key?: string | number;
  /** A search, which reads each job that meets the other conditions. */
  concurrencyKey?: string | number;
  /** Its due jobs are found by an index. For the others it is a search. */
  group?: string | number;
  /** Whether it is `waiting` at one of its steps. A search. */
  suspended?: boolean;
  /** The jobs in this job's `dependsOn`. */
  dependencyOf?: string | number;
  /** The jobs that this job's steps enqueued. */
  childOf?: string | number;
  /** With `childOf`: only those of the step with this name. */
  step?: string;
  /** Text within `error`, in any letter case. A search, which reads each job that meets the other conditions. */
  error?: string;
  /** At or after this. A pending job's time is its `runAt`, and any other's is its `changedAt`. */
  from?: Instant;
  /** Before this. */
  to?: Instant;
}

export interface JobQuery extends JobFilter, PageOptions {}

export interface CountQuery extends JobFilter {
  /** Leaves out these jobs. */
  except?: readonly (string | number)[];
}

/** A filter for a change. It needs a condition, or `all: true`, and a condition that is `undefined` is refused. */
export interface JobSelection extends CountQuery {
  all?: true;
}

/** What the caller saw. A job that differs by the time that its row is locked is refused with `CONFLICT`. */
export interface Preconditions {
  /** One status or several. */
  ifStatus?: JobStatus | readonly JobStatus[];
  /** Its `changedAt` is not after this. That tells a job which has failed again from the failure that was seen. */
  ifUnchangedSince?: Instant;
}

/** The length is checked first, so that a huge list is refused at once. */
export const jobIds = (most: number) => z.array(z.unknown()).max(most).pipe(z.array(jobId));

export const idList = jobIds(1_000_000);

const statuses = z.preprocess(
  (value) =>
    [value]
      .flat()
      .flatMap((one) => (typeof one === 'string' ? one.replace(/canceled/gi, 'cancelled').split(',') : [one])),
  z.array(choice(STATUSES)).min(1, 'must name a status').max(100),
);

const conditions = {
  status: statuses.optional().describe('One status or several'),
  task: name.optional(),
  schedule: name.optional(),
  key: key.optional().describe('A uniqueKey. It finds the latest job of each task that was given it'),
  concurrencyKey: key.optional(),
  group: key.optional(),
  suspended: flag.optional().describe('Whether it is waiting at one of its steps'),
  dependencyOf: jobId.optional().describe('The jobs in this job’s dependsOn'),
  childOf: jobId.optional().describe('The jobs that this job’s steps enqueued'),
  step: stepName.optional().describe('With childOf: only those of this step'),
  error: z.string().trim().min(1, 'must not be empty').max(500).optional().describe('Text within the error'),
  from: instant.optional().describe('At or after this: runAt for a pending job, changedAt for any other'),
  to: instant.optional().describe('Before this'),
};

const inOrder = z.refine<{ from?: number; to?: number }>(({ from = 0, to = Infinity }) => from <= to, {
  error: 'must not be before from',
  path: ['to'],
});

const stepOfJob = z.refine<{ childOf?: string; step?: string }>(({ childOf, step }) => !step || childOf !== undefined, {
  error: 'goes with childOf',
  path: ['step'],
});

export const jobQuery = z.strictObject({ ...conditions, ...pageOptions }).check(inOrder, stepOfJob);

export const preconditions = {
  ifStatus: statuses.optional().describe('Change a job only while it has this status, or one of these'),
  ifUnchangedSince: instant.optional().describe('Change a job only if its changedAt is not after this'),
};

export const retryFrom = stepName
  .optional()
  .describe('Forget the step with this name and all after it, and run them again');

export const countQuery = z
  .strictObject({ ...conditions, except: jobIds(100_000).optional().describe('Job ids to leave out') })
  .check(inOrder, stepOfJob);

export const jobSelection = countQuery
  .safeExtend({ all: z.literal(true).optional().describe('Needed if there is no other condition') })
  .superRefine((selection, context) => {
    // A variable that was never set must not widen a change to every task.
    for (const [option, value] of Object.entries(selection)) {
      if (value === undefined) context.addIssue({ code: 'custom', path: [option], message: 'is undefined' });
    }
    if (Object.keys(selection).every((option) => ['except', 'fromStep'].includes(option) || option in preconditions)) {
      context.addIssue('expected a condition, or all: true for every job');
    }
  });
