// Limits repeated work to a small share of CPU time, because a live race may be running on the same cores.

const MOST_MS = 1200; // the longest gap between runs, however slow they are: a frozen live view looks broken

export class Throttle {
  #timer = 0;
  #due = 0;
  #cost = 0;
  #work;
  #leastMs;
  #share;

  /**
   * @param {() => unknown} work  timed until its promise, if it gives one, is settled
   * @param {{leastMs?: number, share: number}} pace  minimum gap between runs, and maximum fraction of time in them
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
    // Using the lower of the last two times ignores a one-off delay, such as a garbage collection.
    const earlier = this.#cost;
    this.#cost = performance.now() - started;
    this.#due = started + Math.max(this.#leastMs, Math.min(Math.min(earlier, this.#cost) / this.#share, MOST_MS));
  }

  cancel() {
    clearTimeout(this.#timer);
    this.#timer = 0;
  }
}
