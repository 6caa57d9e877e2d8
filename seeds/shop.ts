import type { Knex } from 'knex';

const PRICES_IN_CENTS = { kettle: 3900, teapot: 2400, mug: 850, 'green tea': 620, 'black tea': 540 };

/** The demo's data: a shop's orders, and two empty tables that the handlers write. It may be run again. */
export async function seed(knex: Knex): Promise<void> {
  for (const table of ['demo_orders', 'demo_starts', 'demo_reports']) await knex.schema.dropTableIfExists(table);

  await knex.schema.createTable('demo_orders', (table) => {
    table.increments();
    table.string('product').notNullable();
    table.integer('cents').notNullable();
    table.boolean('invoiced').notNullable().defaultTo(false);
  });
  // A period is not unique in these two, so that a second run of one would show.
  await knex.schema.createTable('demo_starts', (table) => {
    table.increments();
    table.bigInteger('period').notNullable().comment('Unix time in seconds');
    table.string('server').notNullable();
  });
  await knex.schema.createTable('demo_reports', (table) => {
    table.increments();
    table.bigInteger('period').notNullable().comment('Unix time in seconds');
    table.integer('uninvoiced_orders').notNullable();
  });

  const orders = Object.entries(PRICES_IN_CENTS).flatMap(([product, price]) =>
    Array.from({ length: 20 }, (_, index) => ({ product, cents: price * (1 + (index % 3)) })),
  );
  await knex('demo_orders').insert(orders);
}
