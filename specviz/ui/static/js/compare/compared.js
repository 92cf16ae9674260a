// Wraps a comparison's view from ui/views/comparison.py, and filters it by the visitor's `Choice`.

/**
 * @typedef {{verdict: string, caveats: string[], savings: string | null, draft: string | null, recipes: Recipe[], so_far?: string[]}} Advice
 * @typedef {{engine: string, code: string | null, note: string | null}} Recipe
 * @typedef {Record<string, any>} Row  see analysis/comparison/ranking.py
 * @typedef {Advice & Record<string, any> & {rows: Row[], category: string | null}} Slice  see analysis/comparison/report.py
 * @typedef {[prompt: number | null, text: string]} Events  opaque: only Python reads the text
 * @typedef {{header: string, prompts: string, events: Events[], state: any, figures: string, races?: Record<string, string>}} View
 * @typedef {{category: string | null, length: number | null, removed: Set<string>}} Choice  null length: each row's own
 */

export class Compared {
  #view;
  #figures = "";
  /** @type {{slices: Slice[], titles: Record<string, string>, columns: string[], form: Record<string, any>, words: any}} */
  figures = { slices: [], titles: {}, columns: [], form: {}, words: {} };

  /** @param {View} view */
  constructor(view) {
    /** @type {{prompt: string, category?: string, messages?: object[]}[]} */
    this.prompts = JSON.parse(view.prompts);
    /** Run views by prompt. Only an exported page has them (and no events); the app fetches them from the server. */
    this.races = view.races;
    this.#view = view;
    this.take(view);
  }

  /** Updates this from a newer view of the same comparison. @param {View} view */
  take(view) {
    if (view.figures !== this.#figures) this.figures = JSON.parse(view.figures);
    [this.#view, this.#figures] = [view, view.figures];
  }

  get state() {
    return this.#view.state;
  }

  get whole() {
    return this.figures.slices[0];
  }

  /** The drafters' names, in the order in which they were chosen. @returns {string[]} */
  get drafts() {
    return this.state.drafts;
  }

  /** The indexes of the prompts that have a race to look at. @returns {number[]} */
  get playable() {
    return this.races ? Object.keys(this.races).map(Number) : this.state.answered;
  }

  /** @param {Choice} choice */
  slice({ category }) {
    return this.figures.slices.find((slice) => slice.category === category) ?? this.whole;
  }

  /**
   * Ranked best first at each row's own draft length. Choosing a length changes the figures, but not the order.
   * @param {Choice} choice @returns {Row[]}
   */
  rows(choice) {
    const { length, removed } = choice;
    const left = this.slice(choice).rows.filter((row) => !removed.has(row.draft));
    return length === null ? left : left.map((row) => ({ ...row, ...row.by_length[length] }));
  }

  /**
   * The decision among the drafters not removed. Null if the best was removed while measuring is under way.
   * @param {Choice} choice @returns {Advice | null}
   */
  advice(choice) {
    const slice = this.slice(choice);
    const draft = slice.preference.find((/** @type {string} */ name) => !choice.removed.has(name));
    const best = slice.rows.find((row) => row.draft === draft);
    if (!best?.advice) return draft === slice.preference[0] ? slice : null;
    /** @type {string[]} */
    const tied = best.advice.draft ? best.tied_with : [];
    const tie = tied.filter((other) => !choice.removed.has(other)).map((other) => best.ties[other]);
    return { ...best.advice, caveats: [...tie, ...best.advice.caveats] };
  }

  /** The event log as text, for Python to reduce: see record/comparison_events.py. */
  log(prompts = this.#view.prompts, events = this.#view.events) {
    return `${this.#view.header.slice(0, -1)},"prompts":${prompts},"events":[${events.map(([, text]) => text)}]}`;
  }

  /** The part of the log that one prompt's races need. The whole log can be megabytes. @param {number} index */
  logOf(index) {
    const prompts = [...Array(index).fill({ prompt: "" }), this.prompts[index]];
    const events = this.#view.events.filter(([prompt]) => prompt === null || prompt === index);
    return this.log(JSON.stringify(prompts), events);
  }
}
