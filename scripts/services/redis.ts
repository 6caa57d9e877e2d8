import { once } from 'node:events';
import { connect } from 'node:net';
import { dockerAnswers, startContainer } from './container.ts';
import { unpackProgram } from './debian.ts';
import { startLocal, temporaryFolder } from './local.ts';
import { findInstalled, type Program } from './program.ts';
import { freePort, LOOPBACK, type Service } from './service.ts';

/** A Redis server of one's own. */
export interface PrivateRedis extends Service {
  url: string;
}

/** Starts a Redis that keeps nothing over a restart, unless `flags` has `--appendonly yes`. */
export async function startPrivateRedis({ flags = [] }: { flags?: string[] } = {}): Promise<PrivateRedis> {
  const port = await freePort();
  const service = await start(port, ['--save', '', ...flags]);
  return { ...service, url: `redis://${LOOPBACK}:${port}` };
}

async function start(port: number, flags: string[]): Promise<Service> {
  const probe = () => ping(port);
  async function startProgram(program: Program) {
    const folder = await temporaryFolder('redis');
    const args = ['--bind', LOOPBACK, '--port', String(port), '--dir', folder.path, ...flags];
    return startLocal({ program, args, port, probe, removeData: folder.remove });
  }

  const installed = await findInstalled('redis-server', 'valkey-server');
  if (installed) return startProgram(installed);
  if (await dockerAnswers()) return startContainer({ image: 'redis:7', command: flags, innerPort: 6379, port, probe });
  const unpacked = await unpackProgram('redis', ['redis-server', 'redis-tools'], 'usr/bin/redis-server');
  if (unpacked) return startProgram(unpacked);
  throw new Error('No Redis was found. Put redis-server on the PATH (macOS: brew install redis), or start Docker.');
}

async function ping(port: number): Promise<void> {
  const socket = connect(port, LOOPBACK);
  try {
    socket.write('PING\r\n');
    const answer = String(await once(socket, 'data', { signal: AbortSignal.timeout(2000) }));
    if (!/^(\+PONG|-NOAUTH)/.test(answer)) throw new Error(`Redis answered ${answer}`);
  } finally {
    socket.destroy();
  }
}
