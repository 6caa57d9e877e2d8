import { MINUTE, SECOND } from '../model/duration.ts';
import { TickrowError } from '../model/errors.ts';
import type { Context } from '../store/context.ts';

/** Reports failures of background work. An outage gets a line a minute and one when it ends, however many loops meet it. */
export class Trouble {
  #outage?: { since: number; loggedAt: number; lastAt: number };

  constructor(private readonly context: Context) {}

  readonly report = (thrown: unknown): void => {
    const { log, events } = this.context;
    const err = thrown instanceof Error ? thrown : new Error(String(thrown));
    if (err instanceof TickrowError && err.code === 'DATABASE_UNAVAILABLE') {
      const now = performance.now();
      const outage = (this.#outage ??= { since: now, loggedAt: -Infinity, lastAt: now });
      outage.lastAt = now;
      if (now - outage.loggedAt < MINUTE) return;
      outage.loggedAt = now;
      log.error({ err }, 'The database is unavailable. Work resumes when it is back');
    } else log.error({ err }, 'Background work failed, and will be tried again');
    events.emit('error', err);
  };

  /** A heartbeat got through. */
  heartbeat(): void {
    if (!this.#outage || performance.now() - this.#outage.lastAt < 2 * SECOND) return;
    this.context.log.info(
      { seconds: Math.round((this.#outage.lastAt - this.#outage.since) / SECOND) },
      'The database is back',
    );
    this.#outage = undefined;
  }
}
