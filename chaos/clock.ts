/** Milliseconds on the machine's monotonic clock, which all processes share and no injected skew touches. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;
