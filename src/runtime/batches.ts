const CHARACTERS_PER_BATCH = 512 * 1024;

/** Splits items into batches of at most `count`, and of about half a MiB of text unless one item alone is larger. */
export function batches<Item>(items: readonly Item[], count: number, lengthOf?: (item: Item) => number): Item[][] {
  const all: Item[][] = [];
  let batch: Item[] = [];
  let characters = 0;
  for (const item of items) {
    const length = lengthOf?.(item) ?? 0;
    if (batch.length === count || (batch.length > 0 && characters + length > CHARACTERS_PER_BATCH)) {
      all.push(batch);
      batch = [];
      characters = 0;
    }
    batch.push(item);
    characters += length;
  }
  if (batch.length) all.push(batch);
  return all;
}
