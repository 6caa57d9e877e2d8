import { TickrowError } from '../../model/errors.ts';
import type { Connection } from './connection.ts';
import type { Changes, Transaction } from './session.ts';
import { sql, type Sql } from './sql.ts';
import type { Tables } from './tables.ts';

const BEGIN = sql`BEGIN`;
const COMMIT = sql`COMMIT`;
const ROLLBACK = sql`ROLLBACK`;

/** A round trip is closed at this size, to stay well under any `max_allowed_packet`. */
const TRIP_CHARACTERS = 1 << 20;

interface Trip {
  statements: Sql[];
  characters: number;
  results?: Promise<unknown[]>;
}

/** Gathers statements into as few round trips as their order allows. BEGIN rides with the first. */
class Pipeline implements Transaction {
  readonly idStep: number;
  #trip: Trip = { statements: [BEGIN], characters: 0 };
  #ended = false;
  #previous: Promise<unknown[]> = Promise.resolve([]);

  constructor(
    private readonly connection: Connection,
    readonly tables: Tables,
  ) {
    this.idStep = connection.facts.idStep;
  }

  later(statement: Sql): void {
    if (this.#trip.characters > 0 && this.#trip.characters + statement.text.length > TRIP_CHARACTERS) {
      this.#book().catch(() => {}); // The next trip fails with the same error.
      this.#trip = { statements: [], characters: 0 };
    }
    this.#trip.statements.push(statement);
    this.#trip.characters += statement.text.length;
  }

  rows<Row>(statement: Sql): Promise<Row[]> {
    return this.#send(statement) as Promise<Row[]>;
  }

  run(statement: Sql): Promise<Changes> {
    return this.#send(statement) as Promise<Changes>;
  }

  async rollBack(): Promise<void> {
    // Work that was running beside whatever failed must send nothing more on a connection that is about to be reused.
    this.#ended = true;
    await this.#previous.catch(() => {});
    await this.connection.send([ROLLBACK]).catch(() => this.connection.destroy());
  }

  #send(statement: Sql): Promise<unknown> {
    this.later(statement);
    const index = this.#trip.statements.length - 1;
    return this.#book().then((results) => results[index]);
  }

  #book(): Promise<unknown[]> {
    const trip = this.#trip;
    return (trip.results ??= this.#previous =
      this.#previous.then(() => {
        if (this.#ended) throw new TickrowError('DATABASE_ERROR', 'The transaction has been rolled back');
        if (this.#trip === trip) this.#trip = { statements: [], characters: 0 };
        return this.connection.send(trip.statements);
      }));
  }
}

export async function transact<T>(connection: Connection, tables: Tables, work: (tx: Transaction) => Promise<T>) {
  const pipeline = new Pipeline(connection, tables);
  try {
    const value = await work(pipeline);
    await pipeline.run(COMMIT);
    return value;
  } catch (error) {
    await pipeline.rollBack();
    throw error;
  }
}
