import { randomBytes } from 'node:crypto';
import { connect } from '../../scripts/services/mysqld.ts';
import { cleanup, type Schema } from '../support/database.ts';
import { SECRET } from './refusal.ts';

/** An account with these privileges on one schema, dropped after the test. `clause` ends its CREATE USER. */
export async function createAccount(
  schema: Pick<Schema, 'name' | 'url' | 'query'>,
  privileges: string,
  { password = SECRET, clause = '' } = {},
) {
  const user = `tickrow_${randomBytes(6).toString('hex')}`;
  await schema.query(`CREATE USER ?@'%' IDENTIFIED BY ? ${clause}`, [user, password]);
  cleanup(async () => {
    const root = await connect(schema.url);
    await root.query(`DROP USER ?@'%'`, [user]).finally(() => root.end());
  });
  await schema.query(`GRANT ${privileges} ON ??.* TO ?@'%'`, [schema.name, user]);
  return {
    user,
    url: Object.assign(new URL(schema.url), { username: user, password: encodeURIComponent(password) }).href,
  };
}
