import type { Outcome } from '../model/outcome.ts';
import type { Context } from '../store/context.ts';
import type { Attempt } from './attempt.ts';
import type { Tally } from './tally.ts';

/** Tells the listeners, the log and the figures of an outcome that has been stored. */
export function announce({ events, log }: Context, tally: Tally, attempt: Attempt, outcome: Outcome): void {
  const { kind, status, value, delay = 0 } = outcome;
  if (kind === 'unstarted') return;
  if (kind === 'done') tally.count('done', attempt.row.schedule);
  if (kind === 'done' && !events.heard('done')) return;

  const about = { ...attempt.describe(), duration: attempt.duration };
  if (kind === 'done') events.emit('done', { ...about, result: value });
  else if (kind === 'snoozed') events.emit('snoozed', { ...about, delay });
  else if (kind === 'handed_back') events.emit('handedBack', about);
  else if (kind === 'cancelled') events.emit('cancelled', about);
  else if (status === 'pending') {
    tally.count('retried', null);
    log.warn({ ...attempt.describe(), delay, err: value }, 'A job failed, and will be retried');
    events.emit('retrying', { ...about, error: value, delay });
  } else {
    tally.count('failed', attempt.row.schedule);
    log.error({ ...attempt.describe(), err: value }, 'A job failed');
    events.emit('failed', { ...about, error: value });
  }
}
