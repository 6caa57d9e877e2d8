import { isSuspect, UNSTARTED, type Outcome } from '../model/outcome.ts';
import type { Answer } from '../store/claims/pick.ts';
import type { Context } from '../store/context.ts';
import { Attempt } from './attempt.ts';
import { execute, type Executor } from './execute.ts';
import type { Outbox } from './outbox.ts';
import { Quarantine } from './quarantine.ts';
import type { Request, TaskQueue } from './task-queue.ts';

export interface SlotsWiring {
  context: Context;
  concurrency: number;
  outbox: Outbox;
  executor: Executor;
}

/** Runs the handlers of claimed jobs, and puts their outcomes in the outbox. */
export class Slots {
  readonly running = new Set<Attempt>();
  readonly quarantine = new Quarantine();
  /** Set aside by claims that are under way. */
  reserved = 0;

  constructor(
    private readonly wiring: SlotsWiring,
    private readonly onFreed: () => void,
  ) {}

  get free(): number {
    return this.wiring.concurrency - this.running.size - this.reserved;
  }

  /** Starts the jobs of an answer. Without `mayStart` they are given back, under the claim's own fence. */
  fill({ queue }: Request, { jobs, suspect }: Answer, claim: number, mayStart: boolean): void {
    if (suspect) this.quarantine.sighted(queue);
    for (const row of jobs) {
      const attempt = new Attempt(queue.handling, row, claim);
      if (mayStart) this.#start(queue, attempt);
      else this.#report(attempt, UNSTARTED);
    }
  }

  #start(queue: TaskQueue, attempt: Attempt): void {
    const { context, executor } = this.wiring;
    queue.running++;
    this.running.add(attempt);
    if (isSuspect(attempt.row)) this.quarantine.entered(attempt);
    if (context.events.heard('started')) context.events.emit('started', attempt.describe());
    attempt.startedAt = performance.now();
    void execute(attempt, executor).then((outcome) => {
      attempt.duration = performance.now() - attempt.startedAt;
      this.running.delete(attempt);
      queue.ended(attempt);
      this.#report(attempt, outcome);
      this.onFreed();
    });
  }

  #report(attempt: Attempt, outcome: Outcome): void {
    attempt.outcome = outcome;
    this.wiring.outbox.add(attempt);
  }
}
