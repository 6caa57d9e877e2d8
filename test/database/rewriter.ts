import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort, LOOPBACK } from '../../scripts/services/service.ts';
import { cleanup, optionsOf } from '../support/database.ts';

const COM_QUERY = 3;

/** Gets the statements of one request, and gives those to send. `inTransaction` is as the request arrives. */
type Rewrite = (sql: string, inTransaction: boolean) => string;

/** A proxy that changes requests on their way, to make a real database act as another would. It needs no TLS in use. */
export async function startRewriter(target: { url: string }, rewrite: Rewrite) {
  const sockets = new Set<Socket>();
  const { host, port: upstream } = optionsOf(target.url);

  function accept(client: Socket) {
    const server = connect({ host, port: upstream, noDelay: true });
    for (const socket of [client, server]) sockets.add(socket.on('error', () => {}));
    server.pipe(client);
    client.on('close', () => server.destroySoon());
    server.on('close', () => client.destroySoon());

    let inTransaction = false;
    function rewritten(packet: Buffer) {
      if (packet[3] !== 0 || packet[4] !== COM_QUERY) return packet;
      // MySQL 8 has two bytes for query attributes before the text.
      const textAt = packet[5] === 0 ? 7 : 5;
      const sql = rewrite(packet.toString('utf8', textAt), inTransaction);
      const boundary = sql.match(/\b(BEGIN|COMMIT|ROLLBACK)\b/g)?.at(-1);
      if (boundary) inTransaction = boundary === 'BEGIN';
      const changed = Buffer.concat([packet.subarray(0, textAt), Buffer.from(sql)]);
      changed.writeUIntLE(changed.length - 4, 0, 3);
      return changed;
    }

    let unread = Buffer.alloc(0);
    client.on('data', (chunk: Buffer) => {
      unread = Buffer.concat([unread, chunk]);
      while (unread.length >= 4 && unread.length >= 4 + unread.readUIntLE(0, 3)) {
        const end = 4 + unread.readUIntLE(0, 3);
        server.write(rewritten(unread.subarray(0, end)));
        unread = unread.subarray(end);
      }
    });
  }

  const port = await freePort();
  const listener = createServer({ noDelay: true }, accept).listen(port, LOOPBACK);
  await once(listener, 'listening');
  cleanup(() => {
    sockets.forEach((socket) => socket.destroy());
    return once(listener.close(), 'close');
  });
  return { url: Object.assign(new URL(target.url), { host: `${LOOPBACK}:${port}` }).href };
}
