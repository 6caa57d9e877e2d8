const LARGEST_BATCH = 1000;
/** Below this, halving a batch so that two overlap costs more in round trips than it gains. */
const SMALLEST_HALF = 50;

/** How a server with this many slots splits them among exchanges, and how many connections its engine then needs. */
export function batchingFor(concurrency: number) {
  const exchanges = Math.min(4, Math.max(2, Math.ceil(concurrency / LARGEST_BATCH)));
  const size = Math.min(LARGEST_BATCH, Math.max(SMALLEST_HALF, Math.ceil(concurrency / exchanges)));
  // Exchanges of a thousand jobs hold their connections for long, so the other loops get one more.
  return { exchanges, size, connections: exchanges === 2 ? 2 : exchanges + 1 };
}
