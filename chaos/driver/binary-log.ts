import { readFile, truncate } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';

const MAGIC_BYTES = 4;
const HEADER = { bytes: 19, typeAt: 4, sizeAt: 9 };
/** MariaDB's event types. A GTID opens a transaction. In row format, an XID or a query closes it. */
const [QUERY, XID, GTID] = [2, 16, 162];

/**
 * Cuts a half-written transaction off the newest binary log of a MariaDB that was killed. MySQL does this itself as it
 * recovers. MariaDB rolls the transaction back but leaves its events, and a replica that reads them stops for good.
 */
export async function trimBinaryLog(indexPath: string): Promise<void> {
  const newest = (await readFile(indexPath, 'utf8')).trim().split('\n').at(-1)!;
  const path = resolve(dirname(indexPath), newest);
  const log = await readFile(path);
  let whole = MAGIC_BYTES;
  let inTransaction = false;
  for (let at = whole; at + HEADER.bytes <= log.length;) {
    const type = log[at + HEADER.typeAt];
    at += log.readUInt32LE(at + HEADER.sizeAt);
    inTransaction = type === GTID || (inTransaction && type !== XID && type !== QUERY);
    if (!inTransaction && at <= log.length) whole = at;
  }
  await truncate(path, whole);
}
