import { HOUR, MINUTE, SECOND } from '../duration.ts';
import type { Expression } from './expression.ts';

/** Numbered times, rising. Counting those in a range is a subtraction, however many they are. */
export interface Ticks {
  /** The number of the first tick at or after `time`. */
  numberAt(time: number): number;
  timeOf(number: number): number;
}

/** Multiples of an interval, as instants. */
export const intervalTicks = (every: number, origin: number): Ticks => ({
  numberAt: (time) => Math.ceil((time - origin) / every),
  timeOf: (number) => origin + number * every,
});

/** An expression's times of day, in milliseconds from midnight. They are numbered as digits: hour, minute, second. */
export function clockTicks({ hours, minutes, seconds }: Expression): Ticks {
  const perMinute = seconds.length;
  const perHour = minutes.length * perMinute;
  const [hoursBelow, minutesBelow, secondsBelow] = [countsBelow(hours), countsBelow(minutes), countsBelow(seconds)];
  return {
    numberAt(time) {
      const whole = Math.ceil(time / SECOND) | 0;
      const hour = (whole / 3600) | 0;
      const minute = ((whole / 60) | 0) % 60;
      const byHour = hoursBelow[hour]! * perHour;
      if (hours[hoursBelow[hour]!] !== hour) return byHour;
      const byMinute = byHour + minutesBelow[minute]! * perMinute;
      return minutes[minutesBelow[minute]!] === minute ? byMinute + secondsBelow[whole % 60]! : byMinute;
    },
    timeOf: (number) =>
      hours[Math.floor(number / perHour)]! * HOUR +
      minutes[Math.floor((number % perHour) / perMinute)]! * MINUTE +
      seconds[number % perMinute]! * SECOND,
  };
}

/** For each of 0 to 59, how many of the ascending `values` are smaller. */
function countsBelow(values: number[]): Uint8Array {
  const counts = new Uint8Array(60);
  for (let value = 1; value < 60; value++) {
    counts[value] = counts[value - 1]! + Number(values[counts[value - 1]!] === value - 1);
  }
  return counts;
}
