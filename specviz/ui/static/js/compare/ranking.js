// The ranking table: a row for each drafter, with its speed-up and interval drawn on a shared scale.

import { button, el, fill } from "../lib/dom.js";
import { hint } from "../lib/terms.js";
import { marksOf } from "./drafter_marks.js";

/** @typedef {import("./compared.js").Row} Row */

const HEADINGS = [
  ["Speed-up", "The plain lane’s time over this drafter’s, reading the prompt included."],
  [
    "95% interval",
    "Where the speed-up is likely to lie on more prompts like these, allowing for picking the best. The upright line is plain speed.",
  ],
  ["Acceptance length", "Tokens gained for each pass of the target. It carries over to other engines and hardware."],
  [
    "Agreement",
    "The share of the target’s tokens that it would guess. It says which guesses best, at any draft length.",
  ],
  ["Decode speed-up", "The speed-up with reading the prompt left out, since no draft shortens that."],
  ["Draft length", "The draft length: how many guesses it makes for each pass of the target."],
  ["Memory", "Its weights, beside the target’s."],
  ["Basis", "Raced: timed against plain decoding. Predicted: worked out from its score and the measured pass costs."],
];

/** @type {Record<string, string>} */
const TONES = { faster: "is-good", slower: "is-bad", same: "is-unsure", unknown: "is-unsure" };

export class Ranking {
  #body = el("tbody");
  node = el(
    "table.sv-table.sv-ranks",
    { "aria-label": "Ranking" },
    el(
      "thead",
      el(
        "tr",
        el("th", { scope: "col" }, "Drafter"),
        HEADINGS.map(([text, meaning]) => el("th", { scope: "col" }, hint(text, meaning))),
        el("td"),
      ),
    ),
    this.#body,
  );
  #drawn = "";
  #actions;

  /** @param {{play: (draft: string) => void, remove: (draft: string) => void}} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /**
   * @param {import("./compared.js").Compared} compared @param {Row[]} rows
   * @param {{live: boolean, awaited: [draft: string, name: string][]}} state  `awaited` have been ticked, and have no row yet
   */
  draw(compared, rows, { live, awaited }) {
    // Redraw only on a change: replacing a row between mousedown and mouseup would lose the click.
    const drawn = JSON.stringify([rows.map(({ advice, by_length, ...rest }) => rest), live, awaited, compared.drafts]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    const ends = rows.flatMap((row) => [row.speedup ?? 1, ...(row.speedup_interval ?? [])]);
    // Cap the scale: few prompts give a very wide interval, which would crowd all the estimates together.
    const scale = [
      Math.min(0.8, ...ends),
      Math.min(Math.max(1.5, ...ends), 2 * Math.max(1, ...rows.map((row) => row.speedup))),
    ];
    const pending = awaited.map(([draft, name]) =>
      el(
        "tr",
        { "data-draft": draft },
        el("th", { scope: "row" }, name),
        absent("sv-quiet", compared.figures.words.awaited),
        el("td"),
      ),
    );
    fill(
      this.#body,
      rows.map((row) => this.#row(compared, row, scale, live, rows.length > 1)),
      pending,
    );
  }

  /**
   * @param {import("./compared.js").Compared} compared @param {Row} row @param {number[]} scale
   * @param {boolean} live @param {boolean} removable
   */
  #row(compared, row, scale, live, removable) {
    const { name, colour, key } = marksOf(compared, row.draft);
    const words = { ...row.words, ...(live && row.words.live) };
    const remove = (/** @type {Event} */ event) => {
      event.stopPropagation();
      this.#actions.remove(row.draft);
    };
    return el(
      "tr",
      {
        "data-draft": row.draft,
        style: `--key:var(--sv-${colour})`,
        onclick: row.error ? () => {} : () => this.#actions.play(row.draft),
      },
      el("th", { scope: "row" }, el("button", { type: "button", title: `Play a race with ${row.draft}` }, key())),
      row.speedup === null ? withoutSpeed(row, words) : figures(row, words, scale),
      el("td.sv-remove", removable && button("×", remove, { "aria-label": `Remove ${name}` })),
    );
  }
}

/** @param {string} tone @param {string} text */
const absent = (tone, text) => el(`td.sv-absent.${tone}`, { colspan: HEADINGS.length }, text);

/** For a row with no speed-up. Answers from a server give a score, but no times. @param {Row} row @param {any} words */
const withoutSpeed = ({ error, tokens_per_pass: tokens }, words) =>
  error ? absent("is-bad", error) : absent(tokens ? "sv-untimed" : "sv-quiet", words.absent);

/** @param {Row} row @param {any} words  see `_row_words` in ui/views/comparison.py @param {number[]} scale */
function figures(row, words, scale) {
  const detail = (/** @type {string} */ text, /** @type {number} */ at) => {
    const [name] = HEADINGS[at + 2];
    const content = name === "Draft length" && words.as_raced ? hint(words.as_raced[0], words.as_raced[1]) : text;
    return el("td.sv-detail", el("span.sv-cell-name", `${name} `), content);
  };
  return [
    el(`td.sv-lead.${TONES[row.outcome]}`, words.speedup, words.doubt && el("small", words.doubt)),
    el("td.sv-interval", el("div", whisker(row, scale), el("span.sv-quiet", words.interval))),
    ...words.details.map(detail),
    el("td.sv-detail", words.basis, words.error && [", ", el("span.sv-quiet", words.error)]),
  ];
}

/** @param {Row} row @param {number[]} scale */
function whisker({ speedup, speedup_interval: bounds, raced }, [low, high]) {
  const at = (/** @type {number} */ value) => `${(100 * (Math.min(value, high) - low)) / (high - low)}%`;
  return el(
    `span.sv-whisker${raced ? "" : ".is-predicted"}`,
    { "aria-hidden": "true" },
    el("i.sv-even", { style: `left:${at(1)}` }),
    bounds && el("i.sv-span", { style: `left:${at(bounds[0])};right:calc(100% - ${at(bounds[1])})` }),
    el("i.sv-estimate", { style: `left:${at(speedup)}` }),
  );
}
