import { PassThrough } from 'node:stream';
import { expect } from 'chai';
import * as fc from 'fast-check';
import knex from 'knex';
import mysql from 'mysql2';
import { createScheduler } from '../../src/index.ts';
import { readSettings } from '../../src/store/database/settings.ts';
import { checkSupport } from '../../src/store/database/support.ts';
import { refusal, SECRET } from './refusal.ts';

// Nothing here connects.
const read = (database: any) => readSettings(database).access();
const BASE = 'mysql://app:pw@db.example/shop';
const ACCESS = { host: 'db.example', user: 'app', password: 'pw', database: 'shop' };
const STRICT = { rejectUnauthorized: true, verifyIdentity: true };

describe('reading the database option', () => {
  for (const [url, more] of Object.entries({
    [BASE]: {},
    [` "${BASE}/"\n`]: {},
    'MariaDB://app:pw@db.example:3307/shop': { port: 3307 },
    'mysql2://app:p@ss:100%@db.example/shop': { password: 'p@ss:100%' },
    'mysql://app:pw@[2001:db8::1]/shop': { host: '2001:db8::1' },
    'mysql://db.example/shop?user=app&password=007': { password: '007' },
    [`${BASE}?connection_limit=5&charset=latin1`]: {},
    [`${BASE}?ssl=false`]: {},
    [`${BASE}?ssl=true`]: { ssl: STRICT },
    [`${BASE}?ssl-mode=VERIFY_IDENTITY`]: { ssl: STRICT },
    [`${BASE}?sslaccept=strict`]: { ssl: STRICT },
    [`${BASE}?sslmode=verify-ca`]: { ssl: { rejectUnauthorized: true } },
    [`${BASE}?ssl-mode=REQUIRED`]: { ssl: { rejectUnauthorized: false } },
    [`${BASE}?ssl={"minVersion":"TLSv1.3"}`]: { ssl: { minVersion: 'TLSv1.3', rejectUnauthorized: true } },
    [`${BASE}?sslaccept=strict&sslmode=require`]: { ssl: STRICT },
    [`${BASE}?sslmode=require&sslaccept=strict`]: { ssl: STRICT },
    [`${BASE}?socket=/run/mysqld/mysqld.sock`]: { socketPath: '/run/mysqld/mysqld.sock' },
  })) {
    it(`reads ${url.trim()}`, async () => expect(await read(url)).to.deep.equal({ ...ACCESS, ...more }));
  }

  it('reads a socket URL that has no host, as hosting consoles write it', async () => {
    const access = await read('mysql://app:pw@/shop?unix_socket=/cloudsql/a:b:c');
    expect(access).to.include({ user: 'app', password: 'pw', database: 'shop', socketPath: '/cloudsql/a:b:c' });
  });

  it('gives back any user, password and schema that are percent-encoded', async () => {
    const text = fc.string({ unit: 'grapheme', minLength: 1 });
    const property = fc.property(text, text, text, async (user, password, name) => {
      const database = `s${name}`;
      const url = `mysql://${encodeURIComponent(user)}:${encodeURIComponent(password)}@db.example/${encodeURIComponent(database)}`;
      expect(await read(url)).to.include({ user, password, database });
    });
    await fc.assert(property, { seed: 3306, numRuns: 300 });
  });

  it("fetches MySQL's public key unasked only on loopback", async () => {
    expect(await read('mysql://app@127.0.0.1/shop')).to.include({ allowPublicKeyRetrieval: true });
    expect(await read(BASE)).to.not.have.property('allowPublicKeyRetrieval');
  });

  const options = { ...ACCESS, password: SECRET };
  for (const [what, database, message] of [
    ['an unset variable', undefined, /Is DATABASE_URL set/],
    ['another kind of database', `postgres://app:${SECRET}@db.example/shop`, /expected a URL such as mysql:/],
    ['a # in the password', `mysql://app:${SECRET}#1@db.example/shop`, /percent-encoded/],
    ['a / in the password', `mysql://app:12/${SECRET}@db.example/shop`, /percent-encoded/],
    ['a ? in the password', `mysql://app:12?ssl${SECRET}@db.example/shop`, /percent-encoded/],
    ['no schema', `mysql://app:${SECRET}@db.example`, /no schema is named/],
    ['an unknown TLS mode', `${BASE}?ssl=${SECRET}`, /ssl must be/],
    ['ssl=null', `${BASE}?ssl=null`, /ssl must be/],
    ['a TLS parameter that would be ignored', `${BASE}?tls-version=TLSv1.3`, /tls-version is not supported/],
    ['a certificate file that is missing', `${BASE}?sslcert=absent.pem`, /cannot read .*sslcert \(ENOENT\)/],
    [
      'TLS both on and off',
      { uri: `${BASE}?ssl-mode=DISABLED`, ssl: {} },
      /ssl-mode turns TLS off, and ssl turns it on/,
    ],
    [
      'a check both asked for and waived',
      { uri: `${BASE}?sslaccept=strict`, ssl: { rejectUnauthorized: false } },
      /disagree on whether to check/,
    ],
    ["Prisma's client identity", `${BASE}?sslidentity=a.p12&sslpassword=${SECRET}`, /pass \{ uri, ssl: \{ cert, key/],
    ['a misspelt option', { ...options, username: 'app' }, /unknown option "username"/],
    ['a port that is no number', { ...options, port: 'tcp://db:3306' }, /port/],
    ['a password that is no text', { ...options, password: 12345 }, /password/],
    ['ssl as text from the environment', { ...options, ssl: 'yes please' }, /ssl/],
    ['one stream for all connections', { ...options, stream: new PassThrough() }, /stream: expected a function/],
    ['a pool cluster', mysql.createPoolCluster(), /expected a URL, mysql2 options/],
    ['a knex instance for another database', knex({ client: 'pg' }), /for postgresql, not MySQL/],
  ] as const) {
    it(`refuses ${what} at the call`, async () => {
      const error = await refusal(() => createScheduler({ database: database as any }));
      expect(error.code).to.equal('INVALID_ARGUMENT');
      expect(error.message).to.match(message);
    });
  }

  it('takes a port and a TLS mode as the text that the environment gives', async () => {
    const access = await read({ ...ACCESS, port: '3307', ssl: 'true' });
    expect(access).to.deep.equal({ ...ACCESS, port: 3307, ssl: STRICT });
    expect(await read({ ...ACCESS, port: '', ssl: null })).to.deep.equal(ACCESS);
  });

  it("adds the ssl option to the URL's checks, in place of its files", async () => {
    const ssl = { ca: 'A', cert: 'B', key: 'C' };
    const uri = `${BASE}?sslaccept=strict&sslcert=absent.pem&sslidentity=a.p12&sslpassword=x`;
    expect((await read({ uri, ssl })).ssl).to.deep.equal({ ...ssl, ...STRICT });
    const rds = (await read({ uri: `${BASE}?ssl=true`, ssl: 'Amazon RDS' })).ssl;
    expect(rds).to.include(STRICT).and.have.property('ca');
  });

  it("keeps the TLS mode of knex's URL", async () => {
    const database = knex({ client: 'mysql2', connection: `${BASE}?ssl-mode=VERIFY_IDENTITY` });
    expect((await read(database)).ssl).to.deep.equal(STRICT);
  });

  it('refuses by name what only resembles MySQL', () => {
    expect(() => checkSupport({ version: '8.0.11-TiDB-v8.5.6' })).to.throw('TiDB');
    expect(() => checkSupport({ version: '8.0.40-Vitess' })).to.throw('Vitess');
    expect(() => checkSupport({ version: '8.0.36-28.1', strictMode: 'ENFORCING' })).to.throw('XtraDB');
    expect(() => checkSupport({ version: '8.0.36-28.1', strictMode: 'MASTER' })).to.not.throw();
  });

  it('knows which servers are recent enough', () => {
    const check = (version: string) => () => checkSupport({ version, logsStatements: 0 });
    for (const version of [
      '8.0.20',
      '8.0.35-27',
      '8.4.0-commercial',
      '9.1.0',
      '5.5.5-10.6.0-MariaDB',
      '11.4.2-MariaDB-log',
    ])
      expect(check(version)).to.not.throw();
    for (const version of ['5.7.44-log', '8.0.19', '8.0.9', '10.5.27-MariaDB', '5.5.5-10.3.39-MariaDB'])
      expect(check(version)).to.throw('Tickrow needs MySQL 8.0.20 or MariaDB 10.6');
  });
});
