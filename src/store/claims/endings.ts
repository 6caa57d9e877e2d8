import type { Outcome } from '../../model/outcome.ts';
import { batches } from '../../runtime/batches.ts';
import { groupBy } from '../../runtime/groups.ts';
import { idIn, type RowId } from '../database/ids.ts';
import type { Transaction } from '../database/session.ts';
import { fromNow, NOW, raw, sql, type Sql } from '../database/sql.ts';
import { byId, ROWS_PER_CASE } from '../database/statements.ts';
import { tellChildren } from '../jobs/dependencies.ts';

/** The end of an attempt whose row is locked, and whose claim has been checked. */
export interface Ending {
  id: RowId;
  outcome: Outcome;
  hasChildren: boolean;
}

const COUNTS: Record<Outcome['kind'], Sql> = {
  done: raw(''),
  cancelled: raw(''),
  failed: raw(', failures = failures + 1'),
  crashed: raw(', crashes = crashes + 1'),
  snoozed: raw(', attempt = attempt - 1'),
  handed_back: raw(', attempt = attempt - 1'),
  unstarted: raw(', attempt = attempt - 1'),
};

/** Takes jobs out of `running`. Successes without a result, the common case, take one statement however many. */
export function writeEndings(tx: Transaction, endings: Ending[]): void {
  const update = (rows: Ending[], status: string, rest: Sql) =>
    tx.later(sql`
      UPDATE ${tx.tables.jobs} FORCE INDEX (PRIMARY) SET status = ${status}, changed_at = ${NOW}, ${rest}
      WHERE ${idIn(rows.map((row) => row.id))}`);

  const groupOf = ({ outcome }: Ending) =>
    outcome.kind === 'done' && !outcome.result ? 'bare' : `${outcome.kind} ${outcome.status}`;
  for (const [name, group] of groupBy(endings, groupOf)) {
    const { kind, status } = group[0]!.outcome;
    if (name === 'bare') update(group, status, raw('error = NULL'));
    else {
      for (const rows of batches(group, ROWS_PER_CASE, ({ outcome }) => outcome.result?.length ?? 0)) {
        const result = byId(rows, ({ outcome }) => outcome.result);
        const error = byId(rows, ({ outcome }) => outcome.error?.message ?? (kind === 'done' ? null : raw('error')));
        const runAt = byId(rows, ({ outcome }) =>
          outcome.delay === undefined ? raw('run_at') : fromNow(outcome.delay),
        );
        update(rows, status, sql`result = ${result}, error = ${error}, run_at = ${runAt} ${COUNTS[kind]}`);
      }
    }
    const parents = group.filter((row) => row.hasChildren).map((row) => row.id);
    if (parents.length && status === 'done') tx.later(tellChildren(tx.tables, parents, 'succeeded'));
    if (parents.length && status === 'cancelled') tx.later(tellChildren(tx.tables, parents, 'abandoned'));
  }
}
