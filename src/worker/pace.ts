/** However dear a read gets, it is repeated seldom enough to take at most a twentieth of the database's time. */
const SPACING = 20;
export const LONGEST_SPACING = 5000;

/** How often a read can be afforded. */
export class Pace {
  /** In milliseconds. */
  spacing = 0;
  #lastCost = 0;

  /** Takes the database's own time for one read. The lower of two counts, so that one hiccup slows nothing. */
  took(cost: number): void {
    this.spacing = Math.min(SPACING * Math.max(0, Math.min(cost, this.#lastCost)), LONGEST_SPACING);
    this.#lastCost = cost;
  }
}
