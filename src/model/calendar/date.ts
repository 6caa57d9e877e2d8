import { DAY } from '../duration.ts';

/** A date on a wall calendar, in no zone. */
export interface WallDate {
  year: number;
  /** From 1. */
  month: number;
  /** From 1. */
  day: number;
  /** From 0, which is Sunday. */
  weekday: number;
}

/** The date that lies so many days after 1970-01-01. */
export function dateOf(dayNumber: number): WallDate {
  const date = new Date(dayNumber * DAY);
  return {
    year: date.getUTCFullYear(),
    month: date.getUTCMonth() + 1,
    day: date.getUTCDate(),
    weekday: date.getUTCDay(),
  };
}

export const lastDayOf = (year: number, month: number): number => new Date(Date.UTC(year, month, 0)).getUTCDate();
