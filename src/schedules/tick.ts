import { createTask, type ScheduledTask } from 'node-cron';
import { SECOND } from '../model/duration.ts';

const QUIET = { info() {}, warn() {}, error() {}, debug() {} };

/**
 * A wake-up from node-cron at the next whole second. Each is a task for that one instant, because node-cron steps
 * through every time that it missed: with an every-second task, a clock that jumps a day ahead blocks the event loop
 * for a minute. Its timer is also what keeps a started server's process alive.
 */
export class Tick {
  #task?: ScheduledTask;
  #at?: number;
  #stopped = false;

  constructor(private readonly onTick: () => void) {}

  arm(): void {
    const at = new Date((Math.floor(Date.now() / SECOND) + 1) * SECOND);
    if (this.#stopped || at.getTime() === this.#at) return;
    this.#at = at.getTime();
    void this.#task?.destroy();
    const fields = [at.getUTCSeconds(), at.getUTCMinutes(), at.getUTCHours(), at.getUTCDate(), at.getUTCMonth() + 1];
    this.#task = createTask(`${fields.join(' ')} *`, this.onTick, {
      timezone: 'UTC',
      suppressMissedWarning: true,
      logger: QUIET,
    });
    void this.#task.start();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#task?.destroy();
  }
}
