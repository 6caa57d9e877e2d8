import type { StandardSchemaV1 } from '@standard-schema/spec';
import { TickrowError } from './errors.ts';
import { encodePayload, showPath } from './json.ts';
import { lacksFields, withoutStrippedFields } from './stripped-fields.ts';
import type { Task } from './task.ts';

/**
 * Checks a payload, and returns the JSON to store for it, or null for none. Fields that the task's schema strips are
 * left out. It is synchronous unless the schema is not, or strips something.
 */
export function payloadToStore(task: Task, payload: unknown, what = 'payload'): string | null | Promise<string | null> {
  const json = encodePayload(payload, what);
  const { schema } = task.settings;
  if (!schema) return json;
  const strip = ({ value }: { value: unknown }) =>
    json !== null && lacksFields(payload, value) ? withoutStrippedFields(schema, json) : json;
  const checked = checkPayload(task, payload, what);
  return checked instanceof Promise ? checked.then(strip) : strip(checked);
}

/** Returns the schema's output for a payload. It is synchronous unless the schema is not. */
export function checkPayload({ name, settings }: Task, payload: unknown, what = 'payload'): Checked {
  return settings.schema
    ? checkSchema(settings.schema, payload, what, `The payload does not fit task ${name}`)
    : { value: payload };
}

/** Returns the output of a `job.waitFor`'s schema for the data that it received. */
export async function checkNotificationData(schema: StandardSchemaV1, step: string, data: unknown): Promise<unknown> {
  const problem = `The notification does not fit step ${JSON.stringify(step)}`;
  const advice = 'A notification never changes, so correct the schema and retry the job';
  return (await checkSchema(schema, data, 'data', `${problem}. ${advice}`)).value;
}

type Checked = { value: unknown } | Promise<{ value: unknown }>;

/** Throws `INVALID_PAYLOAD` with `problem`, and the paths from `what`. */
function checkSchema(schema: StandardSchemaV1, payload: unknown, what: string, problem: string): Checked {
  const accept = (result: StandardSchemaV1.Result<unknown>) => {
    if (!result.issues) return result;
    const problems = result.issues.slice(0, 5).map(({ path = [], message }) => {
      const keys = path.map((step) => (typeof step === 'object' ? step.key : step));
      return `${showPath(what, keys)}: ${withoutValue(message, payload, keys).slice(0, 300)}`;
    });
    throw new TickrowError('INVALID_PAYLOAD', `${problem}: ${problems.join('; ')}`);
  };
  const result = schema['~standard'].validate(payload);
  return 'then' in result ? Promise.resolve(result).then(accept) : accept(result);
}

// Valibot and ArkType quote the value that they refused, and payloads stay out of errors.
function withoutValue(message: string, payload: unknown, keys: PropertyKey[]): string {
  const value = keys.reduce((outer, key) => (outer as Record<PropertyKey, unknown> | undefined)?.[key], payload);
  const text = typeof value === 'string' || typeof value === 'number' ? String(value) : '';
  // What they quote may have been transformed on its way, so it is also found by their wording.
  const quoted = message
    .replace(/(\breceived:? |\(was )(".*"|-?\d[\d.e+-]*)/is, '$1…')
    .replaceAll(JSON.stringify(text), '"…"');
  return text.length > 3 ? quoted.replaceAll(text, '…') : quoted;
}
