import type { ConnectionOptions, SslOptions } from 'mysql2';
import { TickrowError } from '../../model/errors.ts';
import { tryJson } from '../../model/json.ts';

const EXAMPLE = 'mysql://user:password@host:3306/schema';

// What the modes of MySQL's own client mean. PREFERRED cannot be had from mysql2, so it errs toward encryption.
const TLS_MODES: [words: RegExp, options: SslOptions | undefined][] = [
  [/^(false|0|off|disabled?)$/, undefined],
  [/^(true|1|on|strict|verifyidentity|verifyfull)$/, { verifyIdentity: true }],
  [/^verifyca$/, {}],
  [/^(prefer|preferred|required?|acceptinvalidcerts|skipverify)$/, { rejectUnauthorized: false }],
];

/** Never quote the URL in `problem`: it holds the password. */
export function refuse(problem: string): never {
  throw new TickrowError('INVALID_ARGUMENT', `database: ${problem}`);
}

const squash = (text: string) => text.toLowerCase().replace(/[\s_-]/g, '');

const readJson = (text: string): unknown => tryJson(text) ?? text;

/** Reads TLS options that are given as text. `name` is for the error. */
export function readTls(name: string, text: string): SslOptions | string | undefined {
  const mode = TLS_MODES.find(([words]) => words.test(squash(text)));
  if (mode) return mode[1];
  const options = readJson(text);
  if ((options && typeof options === 'object') || options === 'Amazon RDS') return options;
  return refuse(`${name} must be true, false, a mode such as VERIFY_IDENTITY, or mysql2's ssl options as JSON`);
}

function decode(text: string): string {
  // A lone % in a password is nearly always meant as itself.
  const escaped = text.replace(/%(?![\da-f]{2})/gi, '%25');
  try {
    return decodeURIComponent(escaped);
  } catch {
    return refuse('the URL is not percent-encoded: write % as %25');
  }
}

/** Reads a URL as mysql2, Prisma and hosting consoles write it. */
export function readUrl(text: string): ConnectionOptions {
  const bare = text.trim().replace(/^(["'])(.*)\1$/, '$2');
  // Beside a socket, the host is often left out.
  const url = URL.parse(bare.replace(/^([^/]*\/\/[^/]*@)(?=\/[^@]*$)/, '$1localhost'));
  if (!url || url.hash || url.pathname.includes('@') || (!url.pathname && url.search.includes('@'))) {
    refuse(`expected a URL such as ${EXAMPLE}, with # / ? and % in the password percent-encoded`);
  }
  if (!/^(mysql2?|mariadb):$/.test(url.protocol)) refuse(`expected a URL such as ${EXAMPLE}`);
  const options: Record<string, unknown> = {};
  for (const [name, value] of url.searchParams) {
    if (/^(ssl|tls|usessl|sslmode|sslaccept)$/.test(squash(name))) options.ssl = readTls(`the URL's ${name}`, value);
    else if (/^(unix)?socket(path)?$/.test(squash(name))) options.socketPath = value;
    else if (/ssl|tls/i.test(name)) refuse(`the URL's ${name} is not supported: pass mysql2 options with ssl instead`);
    else options[name] = /^(user|password)/.test(name) ? value : readJson(value);
  }
  const parts = {
    host: decode(url.hostname.replace(/^\[|\]$/g, '')),
    port: Number(url.port),
    user: decode(url.username),
    password: decode(url.password),
    database: decode(url.pathname.replace(/^\/|\/$/g, '')),
  };
  return { ...options, ...Object.fromEntries(Object.entries(parts).filter(([, value]) => value)) };
}
