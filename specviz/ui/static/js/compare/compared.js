// A comparison as the server describes it (see ui/views/comparison.py), and the part of it that a reader has chosen.

/**
 * @typedef {{verdict: string, caveats: string[], savings: string | null, draft: string | null, recipes: Recipe[]}} Advice
 * @typedef {{engine: string, code: string | null, note: string | null}} Recipe
 * @typedef {Record<string, any>} Row  see analysis/ranking.py
 * @typedef {Advice & Record<string, any> & {rows: Row[], category: string | null}} Slice  see analysis/report.py
 * @typedef {{head: string, prompts: string, parts: string[], figures: string, races?: Record<string, string>, stream?: string}} View
 * @typedef {{category: string | null, length: number | null, removed: Set<string>}} Choice  a null length is each row's own
 */

const GROWING = ["answers", "scores", "results", "skipped"];

export class Compared {
  /** @type {Record<string, any[]>} */
  #lists = Object.fromEntries(GROWING.map((name) => [name, []]));
  #parts = 0;
  #stream = "";
  #figures = "";
  /** @type {any} */
  head;
  /** @type {{slices: Slice[], titles: Record<string, string>, columns: string[], form: Record<string, any>}} */
  figures = { slices: [], titles: {}, columns: [], form: {} };

  /** @param {View} view */
  constructor(view) {
    /** @type {{prompt: string, category?: string, messages?: object[]}[]} */
    this.prompts = JSON.parse(view.prompts);
    /** Only an exported page has these, by prompt. Elsewhere the server is asked. */
    this.races = view.races;
    this.take(view);
  }

  /** A later view of the same comparison. @param {View} view */
  take(view) {
    // A job that is asked for again, as when its token has expired, sends its parts from the beginning.
    if (view.stream && view.stream !== this.#stream) {
      [this.#stream, this.#parts] = [view.stream, 0];
      for (const name of GROWING) this.#lists[name] = [];
    }
    for (; this.#parts < view.parts.length; this.#parts++) {
      const part = JSON.parse(view.parts[this.#parts]);
      for (const name of GROWING) for (const item of part[name]) this.#lists[name].push(item);
    }
    this.head = JSON.parse(view.head);
    if (view.figures !== this.#figures) this.figures = JSON.parse(view.figures);
    this.#figures = view.figures;
  }

  get whole() {
    return this.figures.slices[0];
  }

  /** In the order in which they were chosen. @returns {string[]} */
  get drafts() {
    return this.head.candidates.map((/** @type {{name: string}} */ { name }) => name);
  }

  /** The indexes of the prompts that have a race to look at. @returns {number[]} */
  get playable() {
    return this.races ? Object.keys(this.races).map(Number) : this.#lists.answers.map(({ prompt }) => prompt);
  }

  /** @param {Choice} choice */
  slice({ category }) {
    return this.figures.slices.find((slice) => slice.category === category) ?? this.whole;
  }

  /** Best first at their own lengths: the slider moves figures, and never rows. @param {Choice} choice @returns {Row[]} */
  rows(choice) {
    const { length, removed } = choice;
    const left = this.slice(choice).rows.filter((row) => !removed.has(row.draft));
    if (length === null) return left;
    const absent = { draft_length: length, speedup: null, speedup_interval: null, tokens_per_pass: null, raced: false };
    return left.map((row) => ({ ...row, ...(row.by_length[length] ?? absent) }));
  }

  /** Null while it is being measured, if the best row was removed. @param {Choice} choice @returns {Advice | null} */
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

  /**
   * The saved-comparison format. Without some drafters it still gives the rest the figures that are on show: it counts
   * those that were tried, and leaves out a prompt that they had not finished.
   * @param {Set<string>} [removed]
   */
  document(removed = new Set()) {
    const gone = this.whole.rows.filter(({ draft, error }) => removed.has(draft) && !error);
    const finished = gone
      .filter((row) => row.scored)
      .map((row) => new Set(this.#lists.scores.filter(({ draft }) => draft === row.draft).map(({ prompt }) => prompt)));
    const lists = Object.fromEntries(
      GROWING.map((name) => [name, this.#lists[name].filter(({ draft }) => !removed.has(draft))]),
    );
    lists.scores = lists.scores.filter(({ prompt }) => finished.every((prompts) => prompts.has(prompt)));
    const candidates = this.head.candidates.filter((/** @type {{name: string}} */ { name }) => !removed.has(name));
    const tried = gone.length ? { removed: (this.head.removed ?? 0) + gone.length } : {};
    return { ...this.head, ...lists, ...tried, candidates, prompts: this.prompts };
  }

  /** The same for one prompt alone, which is all that the server needs to play it. @param {number} index */
  documentOf(index) {
    const own = (/** @type {string} */ name) =>
      this.#lists[name].filter(({ prompt }) => prompt === index).map((item) => ({ ...item, prompt: 0 }));
    const lists = GROWING.map((name) => [name, own(name)]);
    return { ...this.head, ...Object.fromEntries(lists), prompts: [this.prompts[index]] };
  }
}
