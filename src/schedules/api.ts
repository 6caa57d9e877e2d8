import { z } from 'zod';
import { positiveDuration, SECOND, type Duration } from '../model/duration.ts';
import { notFound, TickrowError } from '../model/errors.ts';
import { instant, type Instant } from '../model/instant.ts';
import { encodePayload } from '../model/json.ts';
import { PERIOD_LANE } from '../model/lane.ts';
import { name as anyName } from '../model/name.ts';
import { checkPayload } from '../model/payload.ts';
import { defineSchedule, scheduleOptions, type ScheduleOptions } from '../model/schedule.ts';
import { resolveTask, type Task } from '../model/task.ts';
import { validate } from '../model/validate.ts';
import { readNow } from '../store/clock.ts';
import type { Context } from '../store/context.ts';
import type { Transaction } from '../store/database/session.ts';
import type { Enqueued } from '../store/jobs/add.ts';
import { addOpenJobs } from '../store/schedules/open-jobs.ts';
import { insertPeriods, periodJob } from '../store/schedules/periods.ts';
import { deleteSchedule, lockOrCreate, lockSchedule, setPaused, type ScheduleRow } from '../store/schedules/rows.ts';
import { liveDeclarations } from '../store/servers/roster.ts';
import { backfill, type Backfilled } from './backfill.ts';
import { announceFirings, fire, readRule } from './fire.ts';
import { redefine } from './redefine.ts';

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

export interface SchedulesWriteApi {
  /** Stores a schedule, or replaces its definition. It starts from now, and a pause survives. */
  put<Payload = unknown>(schedule: ScheduleInput<Payload>): Promise<{ created: boolean }>;
  /** Deletes a schedule. The jobs that it has made stay. */
  remove(name: string): Promise<void>;
  /** Records its periods as skipped until `resume`. */
  pause(name: string): Promise<void>;
  resume(name: string): Promise<void>;
  /** Runs it once now, even while it is paused, and leaves its periods as they are. */
  trigger(name: string): Promise<Enqueued>;
  /** Runs the past periods from `from` to `to`, both included, that have no successful run on record. */
  backfill(name: string, from: Instant, to: Instant): Promise<Backfilled>;
  backfill(name: string, range: { from: Instant; to: Instant }): Promise<Backfilled>;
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

export const backfillRange = z
  .strictObject({ from: instant, to: instant })
  .refine(({ from, to }) => from <= to, 'from is after to');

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
    async put(input) {
      const given = validate(scheduleInput, input, 'schedules.put');
      const task = resolveTask(given.task, known);
      const payload = encodePayload(given.payload);
      if (Buffer.byteLength(payload ?? '') > LARGEST_PAYLOAD) {
        throw new TickrowError('TOO_LARGE', 'A schedule’s payload is at most 256 KiB as JSON');
      }
      await checkPayload(task, given.payload);
      const definition = defineSchedule(given.name, task.name, payload, given);
      const { created, firings } = await store.client.transaction(async (tx) => {
        const [row] = await Promise.all([lockOrCreate(tx, given.name), refuseIfInCode(tx, given.name)]);
        return { created: row.digest === '', firings: await redefine(tx, row, definition, 'api') };
      });
      announceFirings(context, firings);
      signals.scheduled();
      return { created };
    },

    remove: async (name) => withSchedule(name, (tx) => refuseIfInCode(tx, name).then(() => deleteSchedule(tx, name))),

    pause: async (name) => withSchedule(name, (tx) => setPaused(tx, name, true)),

    async resume(name) {
      // What came due during the pause is skipped, even if no server was up to see it.
      const firings = await withSchedule(name, async (tx, row) => {
        setPaused(tx, name, false);
        return row.paused ? fire(tx, [row], await readNow(tx)) : [];
      });
      announceFirings(context, firings);
    },

    trigger: async (name) =>
      addJobs(name, async (tx, row) => {
        const job = periodJob(row, await readNow(tx), readRule(row).rule.overlap !== 'allow');
        const ids = await insertPeriods(tx, [job], true);
        addOpenJobs(tx, name, ids);
        return { id: ids[0]!, created: true };
      }),

    async backfill(name: string, first: Instant | object, last?: Instant) {
      const isRange = typeof first === 'object' && !(first instanceof Date) && last === undefined;
      const { from, to } = validate(backfillRange, isRange ? first : { from: first, to: last }, 'schedules.backfill');
      return addJobs(name, (tx, row) => backfill(tx, row, from, to));
    },
  };
}
