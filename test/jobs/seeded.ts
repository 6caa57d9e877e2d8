/** fast-check's parameters. `SEED` and `RUNS_FACTOR` widen the search. */
export const runs = (numRuns: number) => ({
  seed: Number(process.env.SEED ?? 20270101),
  numRuns: numRuns * Number(process.env.RUNS_FACTOR ?? 1),
});
