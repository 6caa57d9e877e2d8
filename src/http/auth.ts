import { createHash, timingSafeEqual } from 'node:crypto';
import type { Request } from 'express';
import { z } from 'zod';
import { aFunction } from '../model/validate.ts';
import type { Logger } from '../runtime/logger.ts';
import { Refusal } from './problem.ts';

export type AdminRole = 'admin' | 'read-only';

/** A role, or a role with the `user` that the log names. Nothing, `null` or `false` refuses the request. */
export type AdminGrant = AdminRole | { role: AdminRole; user?: string | number } | false | null | undefined;

type Decide = (request: Request) => AdminGrant | Promise<AdminGrant>;

/** Bearer tokens, of which at least one is needed, or a function of the request. */
export type AdminAuth = { token: string | undefined; readOnlyToken?: string } | { readOnlyToken: string } | Decide;

export interface Caller {
  role: AdminRole;
  user?: string;
}

export type Authenticate = (request: Request) => Promise<Caller>;

const secret = z
  .string('expected text')
  .trim()
  .min(1, { error: 'must not be empty', abort: true })
  .regex(/^[ -~]{1,4096}$/, 'expected up to 4,096 ASCII characters, as a header can carry');

const tokens = z
  .strictObject({ token: secret.optional(), readOnlyToken: secret.optional() })
  .refine(({ token, readOnlyToken }) => token ?? readOnlyToken, {
    error: 'the token is missing. Is its environment variable set?',
    abort: true,
  })
  .refine(({ token, readOnlyToken }) => token !== readOnlyToken, 'token and readOnlyToken must differ');

const REQUIRED = "expected { token }, or a function of the request that gives 'admin', 'read-only' or nothing";

export const authOption = z
  .custom((value) => Object(value) === value, REQUIRED)
  .pipe(z.union([tokens, aFunction<Decide>()]));

const role = z
  .string()
  .overwrite((text) =>
    text
      .trim()
      .toLowerCase()
      .replace(/^read[ _]?only$/, 'read-only'),
  )
  .pipe(z.enum(['admin', 'read-only']));

const grant = z.union([
  role.transform((role) => ({ role })),
  z.object({ role, user: z.union([z.string(), z.number().transform(String)]).optional() }),
]);

// Digests are all of one length, so a comparison does not even tell the token's.
const digest = (text: string) => createHash('sha256').update(text).digest();

function byToken({ token, readOnlyToken }: z.output<typeof tokens>): Authenticate {
  const [admin, reader] = [token, readOnlyToken].map((text) => (text === undefined ? undefined : digest(text)));
  return async ({ headers }) => {
    const given = /^Bearer +(\S.*)$/i.exec(headers.authorization ?? '')?.[1];
    if (given === undefined) throw new Refusal('UNAUTHORIZED', 'Send the token as "Authorization: Bearer TOKEN"');
    const offered = digest(given);
    const [isAdmin, isReader] = [admin, reader].map((known) => known && timingSafeEqual(known, offered));
    if (!isAdmin && !isReader) throw new Refusal('UNAUTHORIZED', 'The token is wrong');
    return { role: isAdmin ? 'admin' : 'read-only' };
  };
}

function byFunction(decide: Decide, log: Logger): Authenticate {
  return async (request) => {
    let answer: unknown;
    try {
      answer = await decide(request);
    } catch (err) {
      log.error({ err }, 'The admin router’s auth function threw');
      throw new Refusal('FORBIDDEN', 'The application could not check who you are. Its log has the cause');
    }
    if (!answer) throw new Refusal('FORBIDDEN', 'The application does not let you in. Are you signed in?');
    // Not even `true` is guessed at: it could mean either role.
    const { data } = grant.safeParse(answer);
    if (data) return data;
    const fault = "The admin router’s auth function must give 'admin', 'read-only', { role, user } or nothing";
    log.error({ gave: typeof answer }, fault);
    throw new Refusal('FORBIDDEN', fault);
  };
}

/** The function that it gives rejects with a `Refusal` unless the caller has a role. */
export const createAuthenticate = (auth: z.output<typeof authOption>, log: Logger) =>
  typeof auth === 'function' ? byFunction(auth, log) : byToken(auth);
