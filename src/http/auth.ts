import { createHash, timingSafeEqual } from 'node:crypto';
import { z } from 'zod';
import { aFunction } from '../model/validate.ts';
import type { Logger } from '../runtime/logger.ts';
import { Refusal } from './problem.ts';

export type AdminRole = 'admin' | 'read-only';

/** `metrics` opens only the routes that a monitor needs. */
const ROLES = ['admin', 'read-only', 'metrics'] as const;
type Role = (typeof ROLES)[number];

/** A role, or a role with the `user` that the log names. Nothing, `null` or `false` refuses the request. */
export type AdminGrant = Role | { role: Role; user?: string | number } | false | null | undefined;

type Decide<HostRequest> = (request: HostRequest) => AdminGrant | Promise<AdminGrant>;

interface Tokens {
  /** Opens everything. */
  token?: string | undefined;
  /** Reads everything, payloads included, and changes nothing. */
  readOnlyToken?: string | undefined;
  /** Opens `api/metrics`, `api/health` and `api/ready`, and nothing else. */
  metricsToken?: string | undefined;
}

/** Bearer tokens, of which at least one is needed, or a function of the request. */
export type AdminAuth<HostRequest = Request> = Tokens | Decide<HostRequest>;

export interface Identity {
  role: Role;
  user?: string;
}

/** An identity that a route has admitted. */
export interface Caller extends Identity {
  role: AdminRole;
}

type Authenticate = (request: Request, hostRequest: unknown) => Promise<Identity>;

const secret = z
  .string('expected text')
  .trim()
  .min(1, { error: 'must not be empty', abort: true })
  .regex(/^[ -~]{1,4096}$/, 'expected up to 4,096 ASCII characters, as a header can carry');

const tokens = z
  .strictObject({ token: secret.optional(), readOnlyToken: secret.optional(), metricsToken: secret.optional() })
  .refine((given) => Object.values(given).some(Boolean), {
    error: 'the token is missing. Is its environment variable set?',
    abort: true,
  })
  .refine((given) => {
    const texts = Object.values(given).filter(Boolean);
    return new Set(texts).size === texts.length;
  }, 'the tokens must differ');

const REQUIRED = "expected { token }, or a function of the request that returns 'admin', 'read-only' or nothing";

export const authOption = z
  .custom((value) => Object(value) === value, REQUIRED)
  .pipe(z.union([tokens, aFunction<Decide<unknown>>()]));

const role = z
  .string()
  .overwrite((text) =>
    text
      .trim()
      .toLowerCase()
      .replace(/^read[ _]?only$/, 'read-only'),
  )
  .pipe(z.enum(ROLES));

const grant = z.union([
  role.transform((role) => ({ role })),
  z.object({ role, user: z.union([z.string(), z.number().transform(String)]).optional() }),
]);

// Digests all have the same length, so the time that a comparison takes does not reveal the token's length.
const digest = (text: string) => createHash('sha256').update(text).digest();

function byToken({ token, readOnlyToken, metricsToken }: z.output<typeof tokens>): Authenticate {
  const byRole = { admin: token, 'read-only': readOnlyToken, metrics: metricsToken };
  const known = ROLES.flatMap((role) => (byRole[role] === undefined ? [] : [{ role, digest: digest(byRole[role]) }]));
  return async ({ headers }) => {
    const given = /^Bearer +(\S.*)$/i.exec(headers.get('Authorization') ?? '')?.[1];
    if (given === undefined) throw new Refusal('UNAUTHORIZED', 'Send the token as "Authorization: Bearer TOKEN"');
    const offered = digest(given);
    const [match] = known.filter(({ digest }) => timingSafeEqual(digest, offered));
    if (!match) throw new Refusal('UNAUTHORIZED', 'The token is wrong');
    return { role: match.role };
  };
}

function byFunction(decide: Decide<unknown>, log: Logger): Authenticate {
  return async (_request, hostRequest) => {
    let granted: unknown;
    try {
      granted = await decide(hostRequest);
    } catch (err) {
      log.error({ err }, 'The admin auth function threw');
      throw new Refusal('AUTH_UNAVAILABLE', 'The application could not check who you are. Its log has the cause');
    }
    if (!granted) throw new Refusal('FORBIDDEN', 'The application denied access. Are you signed in?');
    // Not even `true` is guessed at: it could mean any role.
    const { data } = grant.safeParse(granted);
    if (data) return data;
    const fault = "The admin auth function must return 'admin', 'read-only', 'metrics', { role, user } or nothing";
    log.error({ returned: typeof granted }, fault);
    throw new Refusal('FORBIDDEN', fault);
  };
}

/** The function that it returns rejects with a `Refusal` unless the caller has a role. */
export const createAuthenticate = (auth: z.output<typeof authOption>, log: Logger) =>
  typeof auth === 'function' ? byFunction(auth, log) : byToken(auth);
