import { createHash } from 'node:crypto';
import type { Knex } from 'knex';
import { LRUCache } from 'lru-cache';
import type { Attempt } from '../engine/attempt.ts';
import { STATEMENT_OVERHEAD } from '../engine/job-transaction.ts';
import { TickrowError } from '../model/errors.ts';
import type { StepWrite } from '../model/step.ts';
import type { Context } from '../store/context.ts';
import { idsOf, type RowId } from '../store/database/ids.ts';
import type { Transaction } from '../store/database/session.ts';
import { sql } from '../store/database/sql.ts';
import type { HandlerPool } from '../store/handler-pool.ts';
import { addJobsWith, type Enqueued } from '../store/jobs/add.ts';
import { linkChildren, markCancelledAtOnce } from '../store/jobs/dependencies.ts';
import { extendReport } from '../store/jobs/failure-reports.ts';
import { knexSession } from '../store/jobs/host.ts';
import type { NewJob } from '../store/jobs/insert.ts';
import { latestRows } from '../store/jobs/latest.ts';
import { writerOf } from '../store/jobs/writer.ts';
import { lockClaim, type Server } from '../store/queue/complete.ts';
import { keysOfAncestors } from '../store/queue/ordered.ts';
import { checkpointStatements, readRelated, readSteps } from '../store/workflows/steps.ts';
import { wakeJob } from '../store/workflows/wake.ts';
import { checkChildren, type NewChildren, type StepStore } from './step-store.ts';

export interface StepStoreWiring {
  context: Context;
  server: Server;
  handlerPool: HandlerPool;
  /** From `readSalt`. */
  salt(): string;
  /** Has what the attempt holds stored by the next exchange. */
  flush(attempt: Attempt): void;
}

/** Returns what opens an attempt's steps in the database. */
export function databaseStepStores(wiring: StepStoreWiring): (attempt: Attempt) => StepStore {
  const lingers = new LRUCache<RowId, number>({ max: 10_000 });
  return (attempt) => new DatabaseStepStore(wiring, attempt, lingers);
}

/** A child would wait for such a key, and its holder for the child. */
async function refuseHeldKeys(tx: Transaction, caller: RowId, children: NewJob[]): Promise<void> {
  if (children.every((child) => child.concurrencyKey === undefined)) return;
  for (const { id, task, key } of await keysOfAncestors(tx, caller)) {
    if (children.some((child) => child.task === task && child.concurrencyKey === key)) {
      const problem = `job ${id} holds the ordered key ${JSON.stringify(key)} until this child has ended`;
      throw new TickrowError('INVALID_ARGUMENT', `A child could never start: ${problem}. Give it another key`);
    }
  }
}

class DatabaseStepStore implements StepStore {
  constructor(
    private readonly wiring: StepStoreWiring,
    private readonly attempt: Attempt,
    /** The `linger` of each job that this server has suspended while its handler still had work to do. */
    private readonly lingers: LRUCache<RowId, number>,
  ) {}

  get maxValueBytes() {
    return this.wiring.context.store.engine.maxStatementBytes - STATEMENT_OVERHEAD;
  }

  get linger() {
    return this.lingers.get(this.attempt.job.id) ?? 0;
  }

  /** A restored backup hands out ids again, so the job's time of creation is part of it. */
  keyOf(name: string, generation: number): string {
    const { id, createdAt } = this.attempt.job;
    return createHash('sha256')
      .update([this.wiring.salt(), id, createdAt, generation, name].join('\n'))
      .digest('hex')
      .slice(0, 32);
  }

  read(which: 'all' | 'waiting') {
    return readSteps(this.wiring.context.store.engine, this.attempt.job.id, which);
  }

  related(step: number) {
    return readRelated(this.wiring.context.store.client, this.attempt.job.id, step);
  }

  /** Goes with the next exchange, so that the steps of concurrent jobs share a commit. */
  save(write: StepWrite): Promise<void> {
    const stored = this.attempt.checkpoint(write);
    this.wiring.flush(this.attempt);
    return stored;
  }

  async transact(work: (trx: Knex.Transaction) => Promise<StepWrite>, abandoned: Promise<never>): Promise<void> {
    const { context, server, handlerPool } = this.wiring;
    const { job } = this.attempt;
    const [latest, tables] = await Promise.all([latestRows(context.store.engine), context.store.ready()]);
    const commit = async (trx: Knex.Transaction) => {
      const write = await work(trx);
      const session = knexSession(trx, tables);
      await lockClaim(session, latest, server, job);
      for (const statement of checkpointStatements(tables, [{ job, steps: [write] }])) {
        await session.run(sql`${latest}${statement}`);
      }
      return write;
    };
    this.attempt.stepsStored([await handlerPool.transaction(commit, abandoned, this.attempt.signal)]);
  }

  /** In a transaction of its own, since 100,000 children would hold up the outcomes of other jobs. */
  async startChildren(write: StepWrite, { task, payloads, options }: NewChildren): Promise<void> {
    const { context, server } = this.wiring;
    const { job } = this.attempt;
    checkChildren(options);
    const add = async (children: NewJob[]): Promise<Enqueued[]> => {
      checkChildren(options, children);
      await this.attempt.steps?.workflow.unstored;
      return context.store.client.transaction(async (tx) => {
        await refuseHeldKeys(tx, job.id, children);
        const linked = children.map((child) => ({
          ...child,
          group: child.group ?? (job.group || undefined),
          children: 1,
        }));
        const enqueued = await addJobsWith(writerOf(tx), linked);
        await linkChildren(writerOf(tx), job.id, write.number, idsOf(enqueued));
        await markCancelledAtOnce(tx, idsOf(enqueued.filter((_, index) => children[index]!.dependsOn)));
        // Last, so that the job's row is locked only for a moment.
        await Promise.all([extendReport(tx, job.id, idsOf(enqueued)), lockClaim(tx, sql``, server, job)]);
        for (const statement of checkpointStatements(tx.tables, [{ job, steps: [write] }])) tx.later(statement);
        return enqueued;
      });
    };
    if (payloads.length === 0) await add([]);
    else await context.enqueueThrough(add, task, payloads, options);
    this.attempt.stepsStored([write]);
  }

  suspendedTooSoon(after: number): void {
    const { store, signals, log } = this.wiring.context;
    const { id } = this.attempt.job;
    this.lingers.set(id, 2 * after + 10);
    store.client
      .transaction((tx) => wakeJob(tx, id))
      .then(() => signals.changed())
      .catch((err: unknown) =>
        log.error(
          { ...this.attempt.describe(), err },
          'A handler went on after its job was suspended, and the job could not be woken',
        ),
      );
  }
}
