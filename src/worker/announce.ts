import { eventOf, type Outcome } from '../model/outcome.ts';
import type { Context } from '../store/context.ts';
import type { Attempt } from './attempt.ts';
import type { Tally } from './tally.ts';

/** Tells the listeners, the log and the figures of an outcome that has been stored. */
export function announce({ events, log }: Context, tally: Tally, attempt: Attempt, outcome: Outcome): void {
  if (outcome.kind === 'unstarted') return;
  const event = eventOf(outcome);
  if (event === 'done') tally.count('done', attempt.row.schedule);
  if (event === 'done' && !events.heard('done')) return;

  const { value, delay = 0 } = outcome;
  const about = { ...attempt.describe(), duration: attempt.duration };
  if (event === 'done') events.emit(event, { ...about, result: value });
  else if (event === 'snoozed') events.emit(event, { ...about, delay });
  else if (event === 'handedBack' || event === 'cancelled') events.emit(event, about);
  else if (event === 'retrying') {
    tally.count('retried', null);
    log.warn({ ...attempt.describe(), delay, err: value }, 'A job failed, and will be retried');
    events.emit(event, { ...about, error: value, delay });
  } else {
    tally.count('failed', attempt.row.schedule);
    log.error({ ...attempt.describe(), err: value }, 'A job failed');
    events.emit(event, { ...about, error: value });
  }
}
