import { crc32 } from 'node:zlib';

// Claims read the jobs table's index (status, task, lane, lane_at). The lane sorts a task's pending jobs so that
// everything that can start comes first, and nothing that cannot is ever scanned. Other statuses are all in lane 0.

/** Due periods. Other due jobs follow, in the lane of their negated priority. */
export const PERIOD_LANE = -2000;
export const HIGHEST_PRIORITY = 1000;
/** Jobs whose time had not come when they were written. Touching `changed_at` once it has moves them up. */
export const PARKED_LANE = 2000;
/** From here on, jobs that wait for their `concurrency_key`, a lane for each key. */
export const FIRST_HELD_LANE = 10_000;

/** The same as the table computes. Two keys may share a lane. */
export const heldLaneOf = (key: string): number => FIRST_HELD_LANE + (crc32(key) % 2_000_000_000);
