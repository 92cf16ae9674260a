// A live race may share its cores with this page, so what the page repeats meanwhile gets only a small share of one.

const MOST_MS = 1200; // between two runs, however slow they are: a live view that stands still looks broken

export class Throttle {
  #timer = 0;
  #due = 0;
  #cost = 0;
  #work;
  #leastMs;
  #share;

  /**
   * @param {() => unknown} work  timed until its promise, if it gives one, is settled
   * @param {{leastMs?: number, share: number}} pace  the least time between runs, and the most of the time they take
   */
  constructor(work, { leastMs = 0, share }) {
    this.#work = work;
    this.#leastMs = leastMs;
    this.#share = share;
  }

  /** Runs the work once, when it is next due. */
  soon() {
    this.#timer ||= setTimeout(() => this.now(), this.#due - performance.now());
  }

  async now() {
    this.cancel();
    const started = performance.now();
    await this.#work();
    // One slow run alone is a hiccup, such as a garbage collection.
    const earlier = this.#cost;
    this.#cost = performance.now() - started;
    this.#due = started + Math.max(this.#leastMs, Math.min(Math.min(earlier, this.#cost) / this.#share, MOST_MS));
  }

  cancel() {
    clearTimeout(this.#timer);
    this.#timer = 0;
  }
}
