import type { Sql } from './sql.ts';
import type { ServerFacts } from './support.ts';
import type { Tables } from './tables.ts';

export interface Changes {
  /** On Tickrow's own connections, the rows matched, changed or not. */
  affectedRows: number;
  insertId: number | string;
}

/**
 * Somewhere to run statements. Rows hold `DATETIME` as `Date` (UTC), `BOOLEAN` as 0 or 1, and `BIGINT` as a number,
 * or as text when it is too large for one.
 */
export interface Session {
  readonly tables: Tables;
  rows<Row>(statement: Sql): Promise<Row[]>;
  run(statement: Sql): Promise<Changes>;
}

/** A READ COMMITTED transaction. Statements that are issued together, as under `Promise.all`, share a round trip. */
export interface Transaction extends Session {
  /** Sends a write with the next statement, or with the commit. */
  later(statement: Sql): void;
  /** As `later`, for user variables. Calls in a row share one SET, so none may read what another assigns. */
  assign(assignments: Sql): void;
  /**
   * Commits in the round trip that is being gathered, so that statements issued just before need no second one. An
   * error in any of them stops those after it. Without this call, the commit follows when the work has returned.
   */
  commit(): Promise<void>;
  readonly facts: ServerFacts;
  /** Other calls are blocked, so this one should not wait for a row. A statement that ends in FOR UPDATE does not. */
  readonly nowait: boolean;
  /** The largest statement that the server takes. A larger one fails with `TOO_LARGE`, and is not sent. */
  readonly maxStatementBytes: number;
}

export interface TransactionOptions {
  /** With `false`, meeting a locked row fails it. A deadlock is still retried. */
  wait?: boolean;
}

/** Statements outside `transaction` commit at once, and a proxy may send such a read to a replica. */
export interface Database extends Session {
  /** Runs `work` again from the start after a deadlock or a lock wait, so it must have no other effects. */
  transaction<T>(work: (transaction: Transaction) => Promise<T>, options?: TransactionOptions): Promise<T>;
  /** By the connection last used. Only the first call may need one. */
  facts(): Promise<ServerFacts>;
  /** As `Transaction.maxStatementBytes`, by the connection last used. Just under 1 MiB before the first. */
  readonly maxStatementBytes: number;
  /**
   * Commits one INSERT, and returns the first id and the step to the next, which does not hold on Galera. It needs no
   * row's lock, so it may use a connection that the pool has reserved for quick work.
   */
  insert(statement: Sql): Promise<{ first: number | string; step: number }>;
}
