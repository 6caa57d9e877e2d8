import { PARKED_LANE } from '../../model/lane.ts';
import { isFinished, STATUSES } from '../../model/status.ts';
import type { Session } from '../database/session.ts';
import { NOW, sql, type Sql } from '../database/sql.ts';
import { byQueueIndex, readGroups, readLaneHeads, unionRows, unionsOf, type JobGroup } from './queue-index.ts';

/** Groups are counted, the smallest first, until about this many index entries have been read. */
const COUNTED = 50_000;
/** An unfinished group beyond those is still counted this far. */
const CHECKED = 1000;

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

/** Counts the jobs of each task and status. Its cost has a bound, however many there are. */
export async function takeCensus(db: Session): Promise<Census> {
  const found = await readGroups(db, STATUSES);
  const pending = found.filter(({ status }) => status === 'pending');
  const heads = await readLaneHeads(
    db,
    pending.map(({ task }) => task),
  );
  const { now } = (await db.rows<{ now: Date }>(sql`SELECT ${NOW} AS now`))[0]!;
  const oldestDue = new Map<string, Date>();
  for (const { task, at } of heads) if (at <= (oldestDue.get(task) ?? now)) oldestDue.set(task, at);

  const groups = [
    ...found.map((group) => ({ ...group, due: false, value: 0, exact: false })),
    ...pending.map((group) => ({ ...group, due: true, value: 0, exact: false })),
  ];
  await count(db, groups, ({ status, task, due }) => {
    const jobs = sql`FROM ${byQueueIndex(db)} WHERE status = ${status} AND task = ${task}`;
    if (status !== 'pending') return jobs;
    return due
      ? sql`${jobs} AND (lane < ${PARKED_LANE} OR lane = ${PARKED_LANE} AND lane_at <= ${now} OR lane > ${PARKED_LANE})`
      : sql`${jobs} AND lane = ${PARKED_LANE} AND lane_at > ${now}`;
  });
  return { now, groups, oldestDue };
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

/** Fills in `value` and `exact`. */
async function count(db: Session, groups: CountedGroup[], rangeOf: (group: CountedGroup) => Sql): Promise<void> {
  if (groups.length === 0) return;
  const [tableRows = 0, ...expected] = await expectedRows(db, [
    sql`SELECT id FROM ${db.tables.jobs}`,
    ...groups.map((group) => sql`SELECT id ${rangeOf(group)}`),
  ]);
  // InnoDB doubles its estimate of a range of many pages, and then caps it at half of the table.
  const sized = groups.map((group, index) => ({ group, index, capped: expected[index]! >= tableRows / 2 - 1 }));
  for (const { group, index } of sized) group.value = Math.ceil(expected[index]! / 2);

  // The index also holds what jobs leave behind as they move on, until InnoDB purges it. So an unfinished group can
  // look large and be empty, most of all during a backup.
  let left = COUNTED;
  const limits = new Map<number, number>();
  for (const { group, index } of sized.toSorted((a, b) => a.group.value - b.group.value)) {
    left -= group.value;
    if (left >= 0 || group.status === 'running') limits.set(index, COUNTED);
    else if (!isFinished(group.status)) limits.set(index, CHECKED);
  }
  const counts = await unionRows<{ place: number; value: number }>(
    db,
    [...limits].map(
      ([index, limit]) => sql`
        SELECT ${index} AS place, COUNT(*) AS value FROM (SELECT 1 ${rangeOf(groups[index]!)} LIMIT ${limit + 1}) t`,
    ),
  );
  for (const { place, value } of counts) {
    const group = groups[place]!;
    group.exact = value <= limits.get(place)!;
    group.value = group.exact ? value : Math.max(value, group.value);
  }

  // The groups whose estimate was capped share what the others leave of the table.
  const largest = sized.filter(({ group, capped }) => capped && !group.exact);
  const unexplained = groups.reduce((rows, { value }) => rows - value, tableRows);
  for (const { group } of largest) group.value += Math.max(0, Math.round(unexplained / largest.length));
}
