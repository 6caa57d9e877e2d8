/** What the handlers wrote. Periods are Unix times in seconds. */
export interface Evidence {
  starts: { period: number; server: string }[];
  reports: { period: number }[];
}

/**
 * Holds the handlers' rows against the calendar: every second from `first` to `last`, and any others that ran, needs
 * exactly one report and one start. Only a start that was cut short, on a `killed` server, may be repeated.
 */
export function tally({ starts, reports }: Evidence, due: { first: number; last: number }, killed: Set<string>) {
  const reported = countByPeriod(reports);
  const started = countByPeriod(starts.filter(({ server }) => !killed.has(server)));
  const first = reports.reduce((least, { period }) => Math.min(least, period), due.first);
  const last = reports.reduce((most, { period }) => Math.max(most, period), due.last);

  const totals = { periods: 0, duplicates: 0, missed: 0 };
  for (let period = first; period <= last; period++) {
    totals.periods++;
    totals.duplicates += Math.max(1, reported.get(period) ?? 0, started.get(period) ?? 0) - 1;
    if (!reported.has(period)) totals.missed++;
  }
  return totals;
}

function countByPeriod(rows: { period: number }[]): Map<number, number> {
  const counts = new Map<number, number>();
  for (const { period } of rows) counts.set(period, (counts.get(period) ?? 0) + 1);
  return counts;
}
