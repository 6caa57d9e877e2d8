declare module 'knex/lib/dialects/mysql2/index.js' {
  const Client: new (config: import('knex').Knex.Config) => import('knex').Knex.Client;
  export = Client;
}

declare module 'knex/lib/knex-builder/make-knex.js' {
  const makeKnex: (client: import('knex').Knex.Client) => import('knex').Knex;
  export = makeKnex;
}
