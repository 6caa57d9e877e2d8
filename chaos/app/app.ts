import { createPool, type PoolConnection } from 'mysql2/promise';
import { createScheduler, TickrowError } from '../../src/index.ts';
import { openJournal } from '../journal.ts';
import { createRandom } from '../random.ts';
import { FROZEN_AFTER, SLOTS } from '../workload.ts';
import type { News, Settings } from './messages.ts';

export type App = ReturnType<typeof createApp>;

const EXPECTED = ['DATABASE_UNAVAILABLE', 'TIMEOUT', 'STOPPED'];
const LOCK_ERRORS = [1205, 1213];

/** What the parts of one server process share. It uses Tickrow by its public names only. */
export function createApp({ name, tag, url, seed, journal }: Settings) {
  const note = openJournal(journal);
  const pool = createPool({ uri: url, connectionLimit: 4 });
  return {
    name,
    note,
    pool,
    random: createRandom(`${seed} ${name}`),
    scheduler: createScheduler({
      database: url,
      concurrency: SLOTS[tag],
      server: { name, tags: [tag], frozenAfter: FROZEN_AFTER },
    }),
    tell: (news: News) => void (process.connected && process.send!(news, () => {})),

    /** Lends one of the app's own connections. After any error it is dropped, since it may reach the old primary. */
    async withConnection<T>(work: (connection: PoolConnection) => Promise<T>): Promise<T> {
      const connection = await pool.getConnection();
      try {
        const value = await work(connection);
        connection.release();
        return value;
      } catch (error) {
        connection.destroy();
        throw error;
      }
    },

    /** Faults make calls fail. Notes an error that no fault accounts for. */
    tolerate(error: unknown): void {
      const expected =
        error instanceof TickrowError
          ? EXPECTED.includes(error.code) || LOCK_ERRORS.includes(error.errno!)
          : error instanceof Error && ('errno' in error || 'fatal' in error);
      if (!expected) note({ is: 'surprise', what: String((error as Error).stack) });
    },
  };
}
