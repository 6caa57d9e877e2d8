import { TickrowError } from '../model/errors.ts';
import type { Logger } from './logger.ts';

interface JobEvent {
  id: string;
  task: string;
  attempt: number;
  schedule: string | null;
  period: Date | null;
}

interface AttemptEnded extends JobEvent {
  /** How long the handler ran, in milliseconds. */
  duration: number;
}

/** What happened in this process. An outcome is announced once it is stored. */
export interface SchedulerEvents {
  started: JobEvent;
  done: AttemptEnded & { result: unknown };
  /** It failed for good. */
  failed: AttemptEnded & { error: unknown };
  /** An attempt failed, and the next is due in `delay` milliseconds. */
  retrying: AttemptEnded & { error: unknown; delay: number };
  snoozed: AttemptEnded & { delay: number };
  /** Its handler is waiting at a step, and has given up its slot. */
  suspended: AttemptEnded;
  /** This server gave it up at no cost, as on a shutdown. */
  handedBack: AttemptEnded;
  /** It was cancelled while it ran here. */
  cancelled: AttemptEnded;
  /** This server freed a job whose own server died or froze. */
  reaped: JobEvent & { server: string | null; status: 'pending' | 'failed' | 'cancelled' };
  /** `count` periods, from `first` to `last`, did not run. */
  skipped: { schedule: string; task: string; first: Date; last: Date; count: number; reason: string };
  /** Work in the background failed, and will be tried again. */
  error: Error;
}

export type EventName = keyof SchedulerEvents;
export type Listener<Name extends EventName> = (event: SchedulerEvents[Name]) => unknown;

const NAMES: EventName[] = [
  'started',
  'done',
  'failed',
  'retrying',
  'snoozed',
  'suspended',
  'handedBack',
  'cancelled',
  'reaped',
  'skipped',
  'error',
];

/** Unlike Node's emitter, it lets no listener's failure reach the emitter or the process. */
export class Events {
  readonly #listeners = new Map<string, Set<Listener<never>>>(NAMES.map((name) => [name, new Set()]));

  constructor(private readonly log: Logger) {}

  on<Name extends EventName>(name: Name, listener: Listener<Name>): () => void {
    const listeners = this.#listeners.get(name);
    if (!listeners) {
      throw new TickrowError(
        'INVALID_ARGUMENT',
        `on: unknown event ${JSON.stringify(name)}. Expected one of ${NAMES.join(', ')}`,
      );
    }
    if (typeof listener !== 'function') throw new TickrowError('INVALID_ARGUMENT', 'on: expected a function');
    listeners.add(listener);
    return () => this.off(name, listener);
  }

  off<Name extends EventName>(name: Name, listener: Listener<Name>): void {
    this.#listeners.get(name)?.delete(listener);
  }

  /** Lets a hot path skip building an event that nobody hears. */
  heard(name: EventName): boolean {
    return this.#listeners.get(name)!.size > 0;
  }

  emit<Name extends EventName>(name: Name, event: SchedulerEvents[Name]): void {
    const report = (err: unknown) => this.log.error({ err, event: name }, 'An event listener threw');
    for (const listener of [...this.#listeners.get(name)!] as Listener<Name>[]) {
      try {
        const returned = listener(event);
        if (returned) Promise.resolve(returned).catch(report);
      } catch (error) {
        report(error);
      }
    }
  }
}
