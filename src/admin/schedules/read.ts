import { z } from 'zod';
import { createCalendar } from '../../model/calendar/calendar.ts';
import { describeRule } from '../../model/calendar/describe.ts';
import { runsAfter } from '../../model/calendar/next-runs.ts';
import { notFound } from '../../model/errors.ts';
import { tryJson } from '../../model/json.ts';
import { name as scheduleName } from '../../model/name.ts';
import { pageOf, pageQuery, readCursor } from '../../model/page.ts';
import { without } from '../../model/ranges.ts';
import type { ScheduleRule } from '../../model/schedule.ts';
import { isFinished } from '../../model/status.ts';
import { validate } from '../../model/validate.ts';
import { groupBy } from '../../runtime/groups.ts';
import {
  readLastSuccesses,
  readPeriods,
  readSchedules,
  type PeriodRow,
  type ScheduleRow,
} from '../../store/admin/schedules.ts';
import type { Database } from '../../store/database/session.ts';
import { keyOfPeriod } from '../../store/schedules/periods.ts';
import { alreadyRunOf } from '../../store/schedules/rows.ts';
import { schedulesDeclaredBy, type Servers } from '../cluster/servers.ts';
import { scheduleQuery, type SchedulePeriod, type SchedulesReadApi, type ScheduleSummary } from './api.ts';

/** However long the page, and however many periods it asks for. */
const MOST_PERIODS_IN_A_PAGE = 20_000;
const RECENT_IN_DETAILS = 50;

function periodOf(row: PeriodRow): SchedulePeriod[] {
  const { name, id, status, period, lastPeriod, periods, attempt, error, startedAt, changedAt } = row;
  if (status === null) return [];
  const span = { period, lastPeriod: lastPeriod ?? period, count: Number(periods ?? 1) };
  const finishedAt = isFinished(status) ? changedAt : null;
  const jobId = id === null ? null : String(id);
  return [{ ...span, jobId, status, manual: name.includes(' manual'), attempt, error, startedAt, finishedAt }];
}

/**
 * Lists each period once. A rerun has a job beside the record of its success, and release 0.1 left a skipped row
 * standing when it backfilled its periods. `around` holds the rows that may override these.
 */
function periodsOf(rows: PeriodRow[], around = rows): SchedulePeriod[] {
  const all = around.flatMap(periodOf);
  const rank = ({ jobId, status }: SchedulePeriod) =>
    status === 'skipped' ? 0 : jobId ? 3 : status === 'done' ? 2 : 1;
  return rows.flatMap(periodOf).flatMap((item) => {
    if (rank(item) === 3) return item;
    const overriding = all.filter(
      (other) =>
        rank(other) > rank(item) && !other.manual && other.period >= item.period && other.lastPeriod <= item.lastPeriod,
    );
    const count = overriding.reduce((left, other) => left - other.count, item.count);
    return count > 0 ? { ...item, count } : [];
  });
}

/** The rows within the time that this page's records and skipped rows span, since some may be on other pages. */
async function readAround(db: Database, name: string, page: PeriodRow[]): Promise<PeriodRow[]> {
  const spans = page.filter(({ id, status }) => id === null || status === 'skipped');
  if (spans.length === 0) return [];
  const end = Math.max(...spans.map(({ period, lastPeriod }) => (lastPeriod ?? period).getTime()));
  return readPeriods(db, [name], MOST_PERIODS_IN_A_PAGE, { from: spans.at(-1)!.period, before: keyOfPeriod(end + 1) });
}

/** A rule that was edited by hand, or names a zone that this Node lacks, is shown as such. */
function readRule(row: ScheduleRow, runs: number): Pick<ScheduleSummary, 'rule' | 'description' | 'nextRuns'> {
  const rule = tryJson<ScheduleRule>(row.rule) ?? { timezone: 'UTC', missed: 'once', overlap: 'skip' };
  try {
    const calendar = without(createCalendar(rule), alreadyRunOf(row));
    const cursor = row.paused || row.orphaned ? null : row.nextRunAt;
    const now = row.now.getTime() - row.offset;
    const nextRuns = cursor ? runsAfter(calendar, Math.max(now, cursor.getTime() - 1), runs) : [];
    return { rule, description: describeRule(rule), nextRuns };
  } catch (error) {
    return { rule, description: `The stored rule cannot be read: ${(error as Error).message}`, nextRuns: [] };
  }
}

function summaryOf(row: ScheduleRow, periods: PeriodRow[], runs: number): ScheduleSummary {
  const { name, task, source, version, offset, nextRunAt, lastPeriod, lastSuccessAt, createdAt, changedAt } = row;
  return {
    name,
    task,
    source,
    ...readRule(row, runs),
    version,
    offset,
    paused: Boolean(row.paused),
    orphaned: Boolean(row.orphaned),
    overdue: Boolean(row.overdue),
    failing: Boolean(row.failing),
    blocked: Boolean(row.blocked),
    blockedBy: row.blocked ? String(row.blockedBy) : null,
    ahead: Boolean(row.ahead),
    ended: Boolean(row.ended),
    nextRunAt,
    lastPeriod,
    lastSuccessAt,
    recent: periodsOf(periods),
    createdAt,
    changedAt,
  };
}

export function createSchedulesRead(db: Database, servers: Servers): SchedulesReadApi {
  return {
    async get(given) {
      const name = validate(scheduleName, given, 'schedules.get');
      const live = await servers.live();
      const declarers = live.filter(({ declared }) => declared.schedules.includes(name));
      const [[row], periods] = await db.transaction((tx) =>
        Promise.all([
          readSchedules(tx, declarers.length > 0 ? [name] : [], { name, limit: 1 }),
          readPeriods(tx, [name], RECENT_IN_DETAILS),
        ]),
      );
      if (!row) return null;
      const declaredBy = declarers.map((server) => server.name);
      const payload = tryJson(row.payload);
      return {
        ...summaryOf(row, periods.slice(0, RECENT_IN_DETAILS), 10),
        payload,
        ...(payload === undefined && row.payload ? { unreadable: { payload: row.payload } } : {}),
        handled: live.some(({ declared }) => declared.tasks.has(row.task)),
        declaredBy,
      };
    },

    async list(query = {}) {
      const { cursor, limit, recent, ...filter } = validate(scheduleQuery, query, 'schedules.list');
      const after = readCursor(z.string(), cursor);
      const declared = schedulesDeclaredBy(await servers.live());
      const rows = await readSchedules(db, declared, { ...filter, after, limit: limit + 1 });
      const { items, next } = pageOf(rows, limit);
      const each = Math.min(recent, Math.floor(MOST_PERIODS_IN_A_PAGE / items.length));
      const names = items.map(({ name }) => name);
      const periods = groupBy(await readPeriods(db, names, each), ({ schedule }) => schedule);
      return { items: items.map((row) => summaryOf(row, periods.get(row.name)?.slice(0, each) ?? [], 3)), next };
    },

    async periods(given, page = {}) {
      const name = validate(scheduleName, given, 'schedules.periods');
      const { cursor, limit } = validate(pageQuery, page, 'schedules.periods');
      const rows = await readPeriods(db, [name], limit + 1, { before: readCursor(z.string(), cursor) });
      if (rows.length === 0 && !cursor && (await readSchedules(db, [], { name, limit: 1 })).length === 0) {
        throw notFound('schedule', name);
      }
      const { items, next } = pageOf(rows, limit);
      return { items: periodsOf(items, await readAround(db, name, items)), next };
    },

    lastSuccesses: () => readLastSuccesses(db),
  };
}
