import { z } from 'zod';
import { positiveDuration, SECOND, type Duration } from '../model/duration.ts';
import { notFound, TickrowError } from '../model/errors.ts';
import { instant, type Instant } from '../model/instant.ts';
import { PERIOD_LANE } from '../model/lane.ts';
import { name as anyName } from '../model/name.ts';
import { payloadToStore } from '../model/payload.ts';
import { defineSchedule, readRule, scheduleOptions, type ScheduleOptions } from '../model/schedule.ts';
import { resolveTask, type Task } from '../model/task.ts';
import { utc } from '../model/text.ts';
import { refuseOptions, validate } from '../model/validate.ts';
import { readNow } from '../store/clock.ts';
import type { Context } from '../store/context.ts';
import type { Transaction } from '../store/database/session.ts';
import type { Enqueued } from '../store/jobs/add.ts';
import { listOpenJobs } from '../store/schedules/open-jobs.ts';
import { insertPeriods, periodJob } from '../store/schedules/periods.ts';
import { dateOrNull, lockOrCreate, lockSchedule, updateSchedule, type ScheduleRow } from '../store/schedules/rows.ts';
import { liveDeclarations } from '../store/servers/roster.ts';
import { backfill, type Backfilled, type BackfillOptions } from './backfill.ts';
import { announceFirings, fire } from './fire.ts';
import { redefine, remove } from './redefine.ts';
import { reset } from './reset.ts';

/** Every period's job gets a copy. */
const LARGEST_PAYLOAD = 256 * 1024;

/** A schedule to store. Give either `cron` or `every`. */
export interface ScheduleInput<Payload = unknown> extends ScheduleOptions {
  name: string;
  task: Task<Payload, unknown> | string;
  payload?: NoInfer<Payload>;
  cron?: string;
  /** At least a second. It counts from `startAt`, or else from 1970, so that `'1h'` falls on the hour. */
  every?: Duration;
}

export interface SchedulePrecondition {
  /** The `version` from `schedules.get`, or null for a name that must be free. A mismatch rejects with `CONFLICT`. */
  ifVersion?: string | null;
}

export interface SchedulesWriteApi {
  /** Stores a schedule, or replaces its definition. It starts from now, and a pause survives. */
  put<Payload = unknown>(
    schedule: ScheduleInput<Payload> & SchedulePrecondition,
    options?: SchedulePrecondition,
  ): Promise<{ created: boolean }>;
  /** Deletes a schedule. The jobs that it has made stay. */
  remove(name: string, options?: SchedulePrecondition): Promise<void>;
  /** Records its periods as skipped until `resume`. */
  pause(name: string): Promise<void>;
  resume(name: string): Promise<void>;
  /** Runs it once now, even while it is paused, and leaves its periods as they are. */
  trigger(name: string): Promise<Enqueued>;
  /**
   * Runs the periods from `from` to `to`, both included, that were skipped, failed or were cancelled, and once those
   * from before the schedule existed. Without `rerun` it never runs one that has succeeded, whatever has been pruned.
   */
  backfill(name: string, from: Instant, to: Instant, options?: BackfillOptions): Promise<Backfilled>;
  backfill(
    name: string,
    range: { from: Instant; to: Instant } & BackfillOptions,
    options?: BackfillOptions,
  ): Promise<Backfilled>;
  /**
   * For a schedule that is `ahead` because the database's clock has stepped back: goes on from now, and passes over
   * the periods that have had their job. Any other schedule is left as it is.
   */
  reset(name: string): Promise<{ nextRunAt: Date | null }>;
}

/** Reads a `ScheduleInput`, but for its task and payload. */
export const scheduleInput = z.strictObject({
  name: anyName,
  task: z.unknown(),
  payload: z.unknown().optional(),
  cron: z.string().optional(),
  every: positiveDuration
    .refine((ms) => ms >= SECOND, 'expected at least a second. A bare number is milliseconds')
    .optional(),
  ...scheduleOptions,
});

export const schedulePrecondition = z.strictObject({
  ifVersion: z
    .string()
    .max(100)
    .nullish()
    .describe('Only if the schedule still has this `version`. null: only if there is none'),
});

const putInput = scheduleInput.extend(schedulePrecondition.shape);

const backfillOptions = z.strictObject({
  dryRun: z.boolean().optional().describe('Say what would run, and change nothing'),
  rerun: z.boolean().optional().describe('Also run the periods that have succeeded'),
});

export const backfillInput = backfillOptions
  .extend({ from: instant, to: instant })
  .refine(({ from, to }) => from <= to, 'from is after to');

/** A row that `lockOrCreate` has just made has no rule yet. */
function checkVersion({ name, rule, digest, changedAt }: ScheduleRow, ifVersion: string | null | undefined): void {
  const version = rule === '' ? null : digest;
  if (ifVersion === undefined || ifVersion === version) return;
  const found =
    version === null
      ? 'has been deleted'
      : `${ifVersion === null ? 'exists already: it was defined' : 'was changed'} at ${utc(changedAt)}, and has the version ${version}`;
  throw new TickrowError('CONFLICT', `Schedule ${name} ${found}`);
}

async function refuseIfInCode(tx: Transaction, name: string): Promise<void> {
  const servers = await liveDeclarations(tx);
  if (servers.some(({ declared }) => declared.schedules.some(([other]) => other === name))) {
    throw new TickrowError(
      'CONFLICT',
      `Schedule ${name} is declared in a running server’s code: change it there, or pause it`,
    );
  }
}

export function createSchedulesWrite(context: Context, known: (name: string) => Task | undefined): SchedulesWriteApi {
  const { store, signals } = context;

  function withSchedule<T>(name: string, work: (tx: Transaction, row: ScheduleRow) => Promise<T> | T): Promise<T> {
    validate(anyName, name, 'schedule name');
    return store.client.transaction(async (tx) => {
      const row = await lockSchedule(tx, name);
      if (!row) throw notFound('schedule', name);
      return work(tx, row);
    });
  }

  /** Adds jobs apart from the tick, and wakes this server for them. */
  async function addJobs<T>(name: string, work: (tx: Transaction, row: ScheduleRow) => Promise<T>): Promise<T> {
    const [task, result] = await withSchedule(name, async (tx, row) => [row.task, await work(tx, row)] as const);
    signals.added(task, PERIOD_LANE, true);
    return result;
  }

  return {
    async put(input, options = {}) {
      const given = validate(putInput, input, 'schedules.put');
      const { ifVersion = given.ifVersion } = validate(schedulePrecondition, options, 'schedules.put');
      const task = resolveTask(given.task, known);
      const payload = await payloadToStore(task, given.payload);
      if (Buffer.byteLength(payload ?? '') > LARGEST_PAYLOAD) {
        throw new TickrowError(
          'TOO_LARGE',
          'A schedule’s payload is at most 256 KiB as JSON: store the data elsewhere, and pass its id',
        );
      }
      const validated = task.settings.schema !== undefined;
      const definition = { ...defineSchedule(given.name, task.name, payload, given), validated };
      const { created, firings } = await store.client.transaction(async (tx) => {
        const [row] = await Promise.all([lockOrCreate(tx, given.name), refuseIfInCode(tx, given.name)]);
        checkVersion(row, ifVersion);
        return { created: row.rule === '', firings: await redefine(tx, row, definition, 'api') };
      });
      announceFirings(context, firings);
      signals.scheduled();
      return { created };
    },

    async remove(name, options = {}) {
      const { ifVersion } = validate(schedulePrecondition, options, 'schedules.remove');
      await withSchedule(name, async (tx, row) => {
        await refuseIfInCode(tx, name);
        checkVersion(row, ifVersion);
        await remove(tx, row);
      });
    },

    pause: async (name) => withSchedule(name, (tx) => updateSchedule(tx, name, { paused: true })),

    async resume(name) {
      // What came due during the pause is skipped, even if no server was up to see it.
      const firings = await withSchedule(name, async (tx, row) => {
        updateSchedule(tx, name, { paused: false });
        return row.paused ? fire(tx, [row], await readNow(tx)) : [];
      });
      announceFirings(context, firings);
    },

    async trigger(name, options?: unknown) {
      refuseOptions(options, 'schedules.trigger', 'To run its task with another payload, use enqueue');
      return addJobs(name, async (tx, row) => {
        const job = periodJob(row, await readNow(tx), readRule(row.rule).rule.overlap !== 'allow');
        const ids = await insertPeriods(tx, [job], true);
        listOpenJobs(tx, name, ids);
        return { id: ids[0]!, created: true };
      });
    },

    async backfill(name: string, first: Instant | object, second?: Instant | object, third?: object) {
      const isRange = typeof first === 'object' && !(first instanceof Date);
      const [range, options = {}] = isRange ? [first, second] : [{ from: first, to: second }, third];
      const input = { ...range, ...validate(backfillOptions, options, 'schedules.backfill') };
      const given = validate(backfillInput, input, 'schedules.backfill');
      return addJobs(name, (tx, row) => backfill(tx, row, given));
    },

    async reset(name) {
      const nextAt = await withSchedule(name, reset);
      signals.scheduled();
      return { nextRunAt: dateOrNull(nextAt) };
    },
  };
}
