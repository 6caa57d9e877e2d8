import { isIPv6, SocketAddress } from 'node:net';
import { z } from 'zod';
import { duration, type Duration } from './duration.ts';
import { exactText, name } from './name.ts';

/** Pins a task to the servers that have any one of these host names, IP addresses or tags. */
export interface RunOn {
  hosts?: string | readonly string[];
  tags?: string | readonly string[];
  /** Any server with the handler may run it once no such server has been alive for this long. */
  failoverAfter?: Duration;
}

/** One name or several, trimmed and in lower case, since hosts and tags often come from the environment. */
export const looseNames = (each: z.ZodString = name) =>
  z.preprocess(
    (value) => (typeof value === 'string' ? value.split(',').filter((part) => part.trim()) : value),
    z.array(z.string().trim().toLowerCase().pipe(each)).max(100),
  );

/** As the operating system writes it. */
const shortest = (host: string) => (isIPv6(host) ? new SocketAddress({ address: host, family: 'ipv6' }).address : host);

export const runOn = z
  .strictObject({
    hosts: looseNames(exactText(255)).default([]),
    tags: looseNames().default([]),
    failoverAfter: duration.optional(),
  })
  .refine(({ hosts, tags }) => hosts.length + tags.length > 0, 'needs at least one host or tag');

export type Pin = z.output<typeof runOn>;

/** `server.hosts` holds its host names and addresses, in lower case. */
export function matchesPin(pin: Pin, server: { hosts: readonly string[]; tags: readonly string[] }): boolean {
  return (
    pin.hosts.some((host) => server.hosts.includes(shortest(host))) || pin.tags.some((tag) => server.tags.includes(tag))
  );
}
