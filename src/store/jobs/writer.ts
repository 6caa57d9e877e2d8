import type { RowId } from '../database/ids.ts';
import type { Session, Transaction } from '../database/session.ts';
import type { Sql } from '../database/sql.ts';
import type { Tables } from '../database/tables.ts';

/** Somewhere that job rows can be inserted. */
export interface Inserter {
  readonly tables: Tables;
  /** Set where the driver's answer cannot be read. The rows then carry this in `claim`, to be found again. */
  newMark?: () => number;
  /** Runs one INSERT of `count` jobs, and gives their ids in order. */
  insert(statement: Sql, count: number, mark?: number): Promise<string[]>;
}

/**
 * A transaction in which jobs can be added. It may be the host's, under any isolation level, character set and driver
 * options. So its statements lock only by primary key, select only ASCII text, and state their own LIMIT.
 */
export interface Writer extends Inserter, Pick<Session, 'rows'> {
  write(statement: Sql): Promise<unknown>;
  /** Other calls may be using the same transaction at the same time. */
  readonly shared: boolean;
}

/** InnoDB reserves the ids of a multi-row VALUES insert in one go, under every `innodb_autoinc_lock_mode`. */
export function idsFrom(first: RowId, step: number, count: number): string[] {
  const start = Number(first);
  const ids = new Array<string>(count);
  const exact = Number.isSafeInteger(start + step * count);
  for (let index = 0; index < count; index++) {
    ids[index] = String(exact ? start + index * step : BigInt(first) + BigInt(index * step));
  }
  return ids;
}

export function writerOf(tx: Transaction): Writer {
  return {
    tables: tx.tables,
    shared: false,
    rows: (statement) => tx.rows(statement),
    write: async (statement) => tx.later(statement),
    insert: async (statement, count) => idsFrom((await tx.run(statement)).insertId, tx.idStep, count),
  };
}
