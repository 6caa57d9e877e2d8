import { LRUCache } from 'lru-cache';
import { DAY, HOUR, MINUTE, SECOND } from '../duration.ts';

/** A stretch of time with one wall date and one offset from UTC. `end` lies just outside it. */
export interface Span {
  start: number;
  end: number;
  /** The wall date, in days since 1970. */
  day: number;
  /** The instant at which a clock with this offset reads 00:00 on that date. */
  midnight: number;
  /** The clocks went back, and have shown these times once already. */
  repeated: boolean;
  /** How far the clocks jumped forward at `start`, or 0. */
  gap: number;
}

/** Cuts a UTC day, counted from 1970, into spans, in order. */
export type Zone = (utcDay: number) => Span[];

// A larger jump is a move across the date line, not daylight saving: nothing is made up for or held back.
const LONGEST_SHIFT = 3 * HOUR;

const zones = new LRUCache<string, Zone>({ max: 1000, memoMethod: createZone });

/** Throws a `RangeError` for a name that this Node does not know. */
export const zoneNamed = (name: string): Zone => zones.memo(name);

function createZone(timeZone: string): Zone {
  const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset', year: 'numeric' });
  const offsetAt = (instant: number) => {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(instant)) ?? [];
    const size = Number(hours) * HOUR + Number(minutes) * MINUTE + Number(seconds) * SECOND;
    return sign === '-' ? -size : size;
  };
  const days = new LRUCache<number, Span[]>({ max: 128, memoMethod: (utcDay) => cut(utcDay, offsetAt) });
  return (utcDay) => days.memo(utcDay);
}

function cut(utcDay: number, offsetAt: (instant: number) => number): Span[] {
  const dayEnd = (utcDay + 1) * DAY;
  // A change just before this day can repeat times within it. No zone has changed twice in so short a time.
  let [unchanged, change] = [utcDay * DAY - LONGEST_SHIFT - SECOND, dayEnd];
  const [before, after] = [offsetAt(unchanged), offsetAt(change)];
  while (before !== after && change - unchanged > 1) {
    const middle = Math.floor((unchanged + change) / 2);
    if (offsetAt(middle) === before) unchanged = middle;
    else change = middle;
  }
  const shift = Math.abs(after - before) > LONGEST_SHIFT ? 0 : after - before;
  const repeatEnd = change + Math.max(-shift, 0);

  const spans: Span[] = [];
  for (let start = utcDay * DAY; start < dayEnd; start = spans.at(-1)!.end) {
    const offset = start < change ? before : after;
    const day = Math.floor((start + offset) / DAY);
    const midnight = day * DAY - offset;
    const end = Math.min(...[dayEnd, midnight + DAY, change, repeatEnd].filter((edge) => edge > start));
    const repeated = start >= change && start < repeatEnd;
    spans.push({ start, end, day, midnight, repeated, gap: start === change ? Math.max(shift, 0) : 0 });
  }
  return spans;
}
