import { fileURLToPath } from 'node:url';
import knex, { type Knex } from 'knex';

/** The demo application's own connection to its tables. */
export const openShop = (url: string): Knex => knex({ client: 'mysql2', connection: { uri: url } });

export async function loadSeeds(shop: Knex): Promise<void> {
  await shop.seed.run({ directory: fileURLToPath(new URL('../seeds', import.meta.url)), loadExtensions: ['.ts'] });
}
