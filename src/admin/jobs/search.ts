import { z } from 'zod';
import { LAST_INSTANT } from '../../model/instant.ts';
import { jobId } from '../../model/name.ts';
import { FINISHED, STATUSES, type JobStatus } from '../../model/status.ts';
import { matchingJobs, type JobConditions } from '../../store/admin/job-rows.ts';
import {
  awaitedBy,
  dueInGroup,
  holdersOfKey,
  latestChangeFirst,
  latestPeriodFirst,
  newestFirst,
  queueOrder,
  type Place,
  type Walk,
} from '../../store/admin/job-walks.ts';
import { idsOf } from '../../store/database/ids.ts';
import type { Session } from '../../store/database/session.ts';

/** The most jobs that one batch reads, which bounds how long it holds a connection. */
export const LARGEST_BATCH = 2000;

/** Sets of statuses, in the order to search them. Pending must be alone in its set. */
export type Order = readonly (readonly JobStatus[])[];

const USUAL_ORDER: Order = [['running'], ['pending'], ['waiting'], FINISHED];
// A success clears the job's error, so done jobs, which are most of the table, need no searching.
const ERRORS_FIRST: Order = [['failed'], ['running'], ['pending'], ['cancelled', 'skipped'], ['waiting']];

/** One part of a search, which reads one index in one order. */
export interface Leg {
  name: string;
  open(): Walk | Promise<Walk>;
}

export interface Position {
  leg: string;
  after?: Place;
}

export interface SearchBatch {
  /** The jobs that meet the filter, in order. */
  found: Required<Position>[];
  /** The status of each of them, by id. */
  statuses: Map<string, JobStatus>;
  /** Where the search resumes, or null at its end. */
  next: Position | null;
}

/** Reads a position in these legs, as a cursor brings it back. */
export const positionIn = (legs: Leg[]) =>
  z.object({
    leg: z.enum(legs.map(({ name }) => name)),
    after: z
      .object({
        id: jobId,
        text: z.string().optional(),
        lane: z.int().optional(),
        at: z.int().min(-LAST_INSTANT).max(LAST_INSTANT).optional(),
      })
      .optional(),
  });

/** Picks the index that narrows this filter most. What it cannot narrow is checked row by row. */
export function legsOf(db: Session, filter: JobConditions, order?: Order): Leg[] {
  const { key, schedule, task, group, status = STATUSES, error } = filter;
  if (key !== undefined) return [{ name: 'key', open: () => holdersOfKey(db, key, task) }];
  const waiter = filter.childOf ?? filter.dependencyOf;
  if (waiter !== undefined) return [{ name: 'edge', open: () => awaitedBy(db, waiter) }];
  if (schedule !== undefined) return [{ name: 'schedule', open: () => latestPeriodFirst(db, schedule) }];
  if (Object.values(filter).every((value) => value === undefined)) return [{ name: 'id', open: () => newestFirst(db) }];
  return (order ?? (error === undefined ? USUAL_ORDER : ERRORS_FIRST))
    .map((statuses) => statuses.filter((one) => status.includes(one) && (error === undefined || one !== 'done')))
    .filter((statuses) => statuses.length > 0)
    .flatMap((statuses): Leg[] => {
      const name = statuses.join();
      if (name !== 'pending') return [{ name, open: () => latestChangeFirst(db, statuses, filter) }];
      const due = group === undefined ? [] : [{ name: 'group', open: () => dueInGroup(db, group, task) }];
      return [...due, { name, open: () => queueOrder(db, filter) }];
    });
}

/** Goes through the legs in batches. The first reads `size` jobs, and later ones more while few of them match. */
export async function* search(
  db: Session,
  legs: Leg[],
  filter: JobConditions,
  { size, start }: { size: number; start?: Position },
): AsyncGenerator<SearchBatch> {
  const remaining = legs.slice(start ? legs.findIndex(({ name }) => name === start.leg) : 0);
  for (const [index, leg] of remaining.entries()) {
    const walk = await leg.open();
    const following = remaining[index + 1];
    let after = index === 0 ? start?.after : undefined;
    let count = size;
    do {
      const places = await walk(after, count);
      const statuses = await matchingJobs(db, idsOf(places), filter);
      const found = places
        .filter(({ id }) => statuses.has(String(id)))
        .map((place) => ({ leg: leg.name, after: place }));
      after = places[count - 1];
      yield { found, statuses, next: after ? { leg: leg.name, after } : following ? { leg: following.name } : null };
      if (found.length < size / 2) count = Math.min(count * 4, LARGEST_BATCH);
    } while (after);
  }
}
