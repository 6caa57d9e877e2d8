import { PARKED_LANE } from '../../model/lane.ts';
import { isFinished, STATUSES } from '../../model/status.ts';
import { batches } from '../../runtime/batches.ts';
import { groupBy } from '../../runtime/groups.ts';
import { readNow } from '../clock.ts';
import type { Session } from '../database/session.ts';
import { sql, type Sql } from '../database/sql.ts';
import { byQueueIndex, readGroups, readLaneHeads, unionRows, unionsOf, type JobGroup } from './queue-index.ts';

/** Groups are counted, the smallest first, until about this many index entries have been read. */
const COUNTED = 50_000;
/** The unfinished groups beyond those share this many more. */
const CHECKED = 10_000;
/** About what ten pages of the index hold. InnoDB counts a shorter range, where it estimates a longer one. */
const SHORT_RANGE = 3000;
const TASKS_PER_COUNT = 500;

export interface CountedGroup extends JobGroup {
  /** Pending jobs make two groups, and this is the one whose time has come. */
  due: boolean;
  value: number;
  exact: boolean;
}

export interface Census {
  now: Date;
  groups: CountedGroup[];
  /** By task. Jobs that wait for their `concurrencyKey` are left out. */
  oldestDue: Map<string, Date>;
}

/** The end of a select of these groups' jobs. The groups differ only in their task. */
type RangeOf = (alike: CountedGroup[]) => Sql;

/** Counts the jobs of each task and status. Its cost has a bound, however many jobs there are. */
export async function takeCensus(db: Session): Promise<Census> {
  const found = await readGroups(db, STATUSES);
  const pending = found.filter(({ status }) => status === 'pending');
  const heads = await readLaneHeads(
    db,
    pending.map(({ task }) => task),
  );
  const now = new Date(await readNow(db));
  const oldestDue = new Map<string, Date>();
  for (const { task, at } of heads) if (at <= (oldestDue.get(task) ?? now)) oldestDue.set(task, at);

  const groups = [
    ...found.map((group) => ({ ...group, due: false, value: 0, exact: false })),
    ...pending.map((group) => ({ ...group, due: true, value: 0, exact: false })),
  ];
  const rangeOf: RangeOf = (alike) => {
    const { status, due } = alike[0]!;
    const jobs = sql`FROM ${byQueueIndex(db)} WHERE status = ${status} AND task IN (${alike.map(({ task }) => task)})`;
    if (status !== 'pending') return jobs;
    return due
      ? sql`${jobs} AND (lane < ${PARKED_LANE} OR lane = ${PARKED_LANE} AND lane_at <= ${now} OR lane > ${PARKED_LANE})`
      : sql`${jobs} AND lane = ${PARKED_LANE} AND lane_at > ${now}`;
  };
  const [tableRows = 0] = await expectedRows(db, [sql`SELECT id FROM ${db.tables.jobs}`]);
  await (tableRows <= COUNTED ? countAll(db, groups, rangeOf) : measure(db, groups, rangeOf, tableRows));
  return { now, groups, oldestDue };
}

/** Counts the small groups of a large table, and estimates the others. */
async function measure(db: Session, groups: CountedGroup[], rangeOf: RangeOf, tableRows: number): Promise<void> {
  // InnoDB doubles its estimate of a long range, and then caps it at half of the table.
  const expected = await expectedRows(
    db,
    groups.map((group) => sql`SELECT id ${rangeOf([group])}`),
  );
  const capped = groups.filter((_, index) => expected[index]! >= tableRows / 2 - 1);
  expected.forEach((rows, index) => (groups[index]!.value = rows <= SHORT_RANGE ? rows : Math.ceil(rows / 2)));

  let left = COUNTED;
  const small = groups
    .toSorted((a, b) => a.value - b.value)
    .filter((group) => {
      left -= capped.includes(group) ? tableRows / 2 : group.value;
      return left >= 0 || group.status === 'running';
    });
  await countAll(db, small, rangeOf);
  // The index also holds what jobs leave behind as they move on, until InnoDB purges it. So an unfinished group can
  // look large and be nearly empty, most of all during a backup.
  await countSome(
    db,
    groups.filter(({ exact, status }) => !exact && !isFinished(status)),
    rangeOf,
  );

  // The groups whose estimate was capped share what the others leave of the table.
  const largest = capped.filter(({ exact }) => !exact);
  const unexplained = groups.reduce((rows, { value }) => rows - value, tableRows);
  for (const group of largest) group.value += Math.max(0, Math.round(unexplained / largest.length));
}

/** What the optimizer expects of each select. It finds that by descending the index to both ends of the range. */
async function expectedRows(db: Session, selects: Sql[]): Promise<number[]> {
  const expected: number[] = [];
  for (const statement of unionsOf(selects)) {
    const plan = await db.rows<{ id: number | null; rows: number | string | null }>(
      sql`EXPLAIN FORMAT=TRADITIONAL ${statement}`,
    );
    expected.push(...plan.filter(({ id }) => id !== null).map(({ rows }) => Number(rows)));
  }
  return expected;
}

async function countAll(db: Session, groups: CountedGroup[], rangeOf: RangeOf): Promise<void> {
  const kinds = [...groupBy(groups, ({ status, due }) => `${status} ${due}`).values()];
  for (const alike of kinds.flatMap((kind) => batches(kind, TASKS_PER_COUNT))) {
    const rows = await db.rows<{ name: string; value: number }>(
      sql`SELECT RTRIM(task) AS name, COUNT(*) AS value ${rangeOf(alike)} GROUP BY task`,
    );
    const counts = new Map(rows.map(({ name, value }) => [name, value]));
    for (const group of alike) Object.assign(group, { value: counts.get(group.task) ?? 0, exact: true });
  }
}

async function countSome(db: Session, groups: CountedGroup[], rangeOf: RangeOf): Promise<void> {
  const limit = Math.ceil(CHECKED / groups.length);
  const selects = groups.map(
    (group, place) =>
      sql`SELECT ${place} AS place, COUNT(*) AS value FROM (SELECT 1 ${rangeOf([group])} LIMIT ${limit + 1}) t`,
  );
  for (const { place, value } of await unionRows<{ place: number; value: number }>(db, selects)) {
    const group = groups[place]!;
    group.exact = value <= limit;
    group.value = group.exact ? value : Math.max(value, group.value);
  }
}
