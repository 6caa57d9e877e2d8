const REUSED_FOR = 2000;
/** A read that covers fewer rows than this costs next to nothing, so a small installation always sees the present. */
const COSTLY_ROWS = 5000;

export interface Reused<Value> {
  (): Promise<Value>;
  /** Makes the next call read afresh. */
  forget: () => void;
}

/** Lets callers share a read that is under way, and a costly one for two seconds more, so many cost as one. */
export function reuse<Value>(read: () => Promise<Value>, rowsOf: (value: Value) => number): Reused<Value> {
  let latest: { value: Promise<Value>; until: number } | undefined;
  function get() {
    if (latest && performance.now() < latest.until) return latest.value;
    const mine = (latest = { value: read(), until: Infinity });
    mine.value.then(
      (value) => (mine.until = rowsOf(value) < COSTLY_ROWS ? 0 : performance.now() + REUSED_FOR),
      () => (mine.until = 0),
    );
    return mine.value;
  }
  return Object.assign(get, { forget: () => void (latest = undefined) });
}
