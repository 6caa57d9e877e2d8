import { promisify } from 'node:util';
import express, { type Request, type Response } from 'express';
import { Refusal } from './problem.ts';

/** Room for the largest payload with every letter escaped, as some JSON writers do. */
const LARGEST_BODY = '16mb';
const JSON_TYPES = ['json', '+json'];

const readBytes = promisify<Request, Response>(express.raw({ type: () => true, limit: LARGEST_BODY }));

/** A name that is given twice has an array. The host's `query parser` setting plays no part. */
export function readQuery({ url }: Request): object {
  const parameters = new URLSearchParams(/\?.*/s.exec(url)?.[0]);
  const entries = [...new Set(parameters.keys())].map((name) => {
    const values = parameters.getAll(name);
    return [name, values.length === 1 ? values[0] : values] as const;
  });
  return Object.fromEntries(entries);
}

function parse(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    // The parser's own error would quote the payload.
    throw new Refusal('INVALID_ARGUMENT', 'The body is not valid JSON in UTF-8');
  }
}

/** The JSON body, or an empty object if there is none. A parser of the host's may have read it already. */
export async function readBody(request: Request, response: Response): Promise<unknown> {
  if (!request.get('Transfer-Encoding') && !Number(request.get('Content-Length'))) return {};
  if (!request.readableEnded) {
    await readBytes(request, response).catch(({ status }: { status?: number }) => {
      if (status === 413) throw new Refusal('TOO_LARGE', 'The body is over 16 MiB');
      throw new Refusal('INVALID_ARGUMENT', 'The body is cut short, or its Content-Encoding cannot be read');
    });
  }
  const body: unknown = typeof request.body === 'string' ? Buffer.from(request.body) : request.body;
  if (Buffer.isBuffer(body) && body.length === 0) return {};
  if (!request.is(JSON_TYPES)) {
    throw new Refusal('INVALID_ARGUMENT', 'Send the body as JSON, with "Content-Type: application/json"');
  }
  return Buffer.isBuffer(body) ? parse(body) : body;
}
