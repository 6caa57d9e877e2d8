import { isBefore, type Position } from '../store/claims/position.ts';

const later = (a: Position | undefined, b: Position) => (a && isBefore(b, a) ? a : b);

/** Where the next claim of a task starts to scan. Without a position it starts at the head. */
export class Cursor {
  position?: Position;
  /** How far this server's committed claims have got. Up to `position`, jobs may only look pending. */
  #committed?: Position;
  #rewinds = 0;

  /** A job was added that may be behind it. */
  added(lane: number, backdated: boolean): void {
    if (backdated || lane < (this.position?.lane ?? lane)) this.#rewind(undefined);
  }

  /** Call as a claim begins. What comes back moves the cursor on, unless it has been moved back meanwhile. */
  beginClaim() {
    const rewinds = this.#rewinds;
    return (reached: Position | undefined, committed: boolean) => {
      if (!reached || rewinds !== this.#rewinds) return;
      this.position = later(this.position, reached);
      if (committed) this.#committed = later(this.#committed, reached);
    };
  }

  /** Call as a probe begins. What comes back takes the head that it saw: a job that was passed over, or a short cut. */
  beginProbe() {
    const [rewinds, committed] = [this.#rewinds, this.#committed];
    return (head: Position, claiming: boolean) => {
      const passedOver = claiming ? committed : this.position;
      if (passedOver && isBefore(head, passedOver) && this.position && isBefore(head, this.position)) {
        this.#rewind(head);
      } else if (rewinds === this.#rewinds) this.position = later(this.position, head);
    };
  }

  #rewind(to: Position | undefined): void {
    this.position = this.#committed = to;
    this.#rewinds++;
  }
}
