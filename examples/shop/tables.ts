import type { Knex } from 'knex';

const TABLES = {
  products: 'sku VARCHAR(40) PRIMARY KEY, cents INT NOT NULL, stock INT NOT NULL',
  orders: `id INT AUTO_INCREMENT PRIMARY KEY, tenant VARCHAR(40) NOT NULL, email VARCHAR(254) NOT NULL,
    sku VARCHAR(40) NOT NULL, cents INT NOT NULL, placed_at DATETIME(3) NOT NULL, KEY (placed_at)`,
  reports: 'period DATETIME(3) PRIMARY KEY, orders INT NOT NULL, cents INT NOT NULL',
};

/** Stands in for the shop's own migrations. Tickrow makes its tables by itself. */
export async function createTables(db: Knex): Promise<void> {
  for (const [name, columns] of Object.entries(TABLES)) await db.raw(`CREATE TABLE IF NOT EXISTS ${name} (${columns})`);
  await db('products').insert({ sku: 'teapot', cents: 2400, stock: 2 }).onConflict().ignore();
}
