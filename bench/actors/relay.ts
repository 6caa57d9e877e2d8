// A network between a client and a server on this machine. It delays answers, counts round trips and can record.
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { now } from '../harness/clock.ts';

let trips = 0;
let recording: Map<Socket, Buffer[]> | undefined;

// Node's timers can be a millisecond out, so the thread itself sleeps, in short steps.
const pause = new Int32Array(new SharedArrayBuffer(4));
const held: { due: number; to: Socket; data: Buffer }[] = [];

function deliver() {
  while (held[0] && held[0].due <= now()) {
    const { to, data } = held.shift()!;
    to.write(data);
  }
  if (!held[0]) return;
  Atomics.wait(pause, 0, 0, Math.min(held[0].due - now(), 0.25));
  setImmediate(deliver);
}

/** Gives the URL that leads to `target` with `delay` ms added to each round trip. */
export async function listen(target: string, delay: number): Promise<string> {
  const url = new URL(target);
  const upstream = { host: url.hostname, port: Number(url.port || 3306), noDelay: true };
  const relay = createServer({ noDelay: true }, (client) => {
    const server = connect(upstream);
    let answered = true;
    client.on('data', (data) => {
      if (answered) trips++;
      answered = false;
      if (recording) (recording.get(client) ?? recording.set(client, []).get(client)!).push(data);
      server.write(data);
    });
    server.on('data', (data) => {
      answered = true;
      if (held.push({ due: now() + delay, to: client, data }) === 1) deliver();
    });
    client.on('error', () => {}).on('close', () => server.destroy());
    server.on('error', () => {}).on('close', () => client.destroy());
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  url.host = `127.0.0.1:${(relay.address() as AddressInfo).port}`;
  return url.href;
}

export const roundTrips = () => trips;

/** Keeps what clients send from now on. Call it before they connect. */
export const record = () => void (recording = new Map());

/** All that each client has sent. */
export const recorded = () => [...recording!.values()].map((chunks) => Buffer.concat(chunks));
