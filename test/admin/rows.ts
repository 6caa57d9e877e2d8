// Puts the tables into a given state by SQL, for the states that a running scheduler passes through too quickly.
import { createScheduler } from '../../src/index.ts';
import { cleanup, createSchema } from '../support/database.ts';
import { tablesToEmpty } from '../support/tables.ts';
import { until } from '../support/until.ts';

const TABLES = tablesToEmpty('locks');

export const ago = (ms: number) => new Date(Date.now() - ms);
export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

export const rejectionOf = (promise: Promise<unknown>): Promise<any> =>
  promise.then(
    () => Promise.reject(new Error('It should have been rejected')),
    (error) => error,
  );

/** A check gives the database 1.5 s, which a loaded machine can miss. This repeats it until the database has answered. */
export const answered = (health: () => Promise<any>) =>
  until(async () => [await health()].find(({ database }) => database.code !== 'TIMEOUT'));

/** One migrated schema for the tests of a file, emptied before each. `scheduler` is new each time, and not started. */
export function useTables() {
  const tables = {
    schema: undefined as any,
    scheduler: undefined as any,
    query: (sql: string, values?: unknown[]) => tables.schema.query(sql, values),

    open(options = {}): any {
      const scheduler = createScheduler({ database: tables.schema.url, logger: false, ...options });
      cleanup(() => scheduler.stop({ grace: 1 }));
      return scheduler;
    },

    /** Rows that all have the columns of the first. */
    async insert(table: string, rows: object[]) {
      if (rows.length === 0) return;
      const columns = Object.keys(rows[0]);
      const values = rows.map((row) => columns.map((column) => row[column]));
      return tables.query('INSERT INTO ?? (??) VALUES ?', [`tickrow_${table}`, columns, values]);
    },

    job: async (row = {}) => String((await tables.insert('jobs', [{ task: 'mail', ...row }])).insertId),

    task: (name: string, options: object, row = {}) =>
      tables.insert('tasks', [{ name, options: JSON.stringify({ concurrencyPerKey: 1, ...options }), ...row }]),

    /** Its heartbeat lies ahead, so that it stays alive however slow the test is. */
    async server({ tasks = { mail: {} } as object, schedules = [] as string[], ...row }: Record<string, any> = {}) {
      const declared = JSON.stringify({ tasks: Object.entries(tasks), schedules: schedules.map((name) => [name, '']) });
      const usual = { name: 'web-1', host: 'web', pid: 1, tags: '[]', concurrency: 5, heartbeat_at: ago(-HOUR) };
      const lock = { frozen_after_ms: HOUR, lock_name: crypto.randomUUID(), locked_on: '', locked_boot: 0 };
      return (await tables.insert('servers', [{ ...usual, ...lock, declared, version: '0.2.0', ...row }])).insertId;
    },

    /** The columns of a server whose process is there, but has sent no heartbeat for a minute. */
    async silence() {
      const lock_name = crypto.randomUUID();
      await tables.query('SELECT GET_LOCK(?, 0)', [lock_name]);
      return { lock_name, heartbeat_at: ago(MINUTE) };
    },

    schedule(name: string, { rule = {}, ...row }: Record<string, any> = {}) {
      const whole = JSON.stringify({ cron: '0 9 * * *', timezone: 'UTC', missed: 'once', overlap: 'skip', ...rule });
      const usual = { task: 'mail', source: 'api', rule: whole, digest: '', next_at: ago(-HOUR) };
      return tables.insert('schedules', [{ name, ...usual, ...row }]);
    },

    async period(schedule: string, period: Date, { suffix = '', ...row }: Record<string, any> = {}) {
      const id = await tables.job({ status: 'done', schedule, period, ...row });
      await tables.insert('keys', [
        { kind: 'period', scope: schedule, name: period.toISOString() + suffix, job_id: id },
      ]);
      return id;
    },

    async empty() {
      for (const table of TABLES) await tables.query('DELETE FROM ??', [`tickrow_${table}`]);
    },
  };

  before(async () => {
    tables.schema = await createSchema();
    await tables.open().migrate();
  });
  beforeEach(async () => {
    await tables.empty();
    tables.scheduler = tables.open();
  });
  return tables;
}

/** Every item of a list, by following its cursors. */
export async function everyItem(list: (cursor?: string) => Promise<{ items: any[]; next: string | null }>) {
  const items: any[] = [];
  let cursor: string | undefined;
  do {
    const page = await list(cursor);
    items.push(...page.items);
    cursor = page.next ?? undefined;
  } while (cursor);
  return items;
}
