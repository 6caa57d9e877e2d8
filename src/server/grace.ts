import { settlesWithin } from '../runtime/wait.ts';

/** The time that a stop gives running handlers. A later stop may shorten it. */
export class Grace {
  #endsAt: number;
  #onShortened?: () => void;

  constructor(ms: number) {
    this.#endsAt = performance.now() + ms;
  }

  get left(): number {
    return Math.max(0, this.#endsAt - performance.now());
  }

  shorten(ms: number): void {
    if (ms >= this.left) return;
    this.#endsAt = performance.now() + ms;
    this.#onShortened?.();
  }

  /** Whether `work` settled before it ended. */
  async covers(work: Promise<unknown>): Promise<boolean> {
    const endsAt = this.#endsAt;
    const shortened = new Promise<void>((resolve) => (this.#onShortened = resolve));
    const settled = await settlesWithin(this.left, Promise.race([work, shortened]));
    return endsAt === this.#endsAt ? settled : this.covers(work);
  }
}
