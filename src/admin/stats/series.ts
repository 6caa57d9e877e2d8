import { noOutcomes, TALLIED } from '../../model/counts.ts';
import { SECOND } from '../../model/duration.ts';
import { readOutcomes } from '../../store/admin/outcomes.ts';
import type { Session } from '../../store/database/session.ts';
import type { Stats } from './api.ts';

const STEP_SECONDS = [10, 30, 60, 120, 300, 600];
const MOST_POINTS = 180;

/** Steps begin at whole multiples of their length, so a chart's points keep their values from one call to the next. */
export async function readSeries(db: Session, now: Date, window: number): Promise<Pick<Stats, 'series' | 'totals'>> {
  const step = STEP_SECONDS.find((seconds) => window / (seconds * SECOND) <= MOST_POINTS)! * SECOND;
  const length = Math.ceil(window / step);
  const from = (Math.floor(now.getTime() / step) - length + 1) * step;
  const points = Array.from({ length }, (_, place) => ({ at: new Date(from + place * step), ...noOutcomes() }));
  const totals = noOutcomes();
  for (const row of await readOutcomes(db, new Date(from), step / SECOND)) {
    const point = points[row.place];
    if (point) for (const outcome of TALLIED) totals[outcome] += point[outcome] = row[outcome];
  }
  return { series: { step, points }, totals };
}
