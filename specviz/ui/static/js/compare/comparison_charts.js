// The charts that explain a ranking.

import { Chart, colour, hovers, plainText, rule } from "../lib/chart.js";
import { el, fill } from "../lib/dom.js";
import { fixed, percent, times } from "../lib/figures.js";
import { marksOf } from "./drafter_marks.js";

/** @typedef {import("./compared.js").Row} Row */

const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "star"];
const RAYS = [0.5, 1, 1.5, 2, 3, 5];

export class ComparisonCharts {
  /** @type {Chart[]} */
  #charts = [];
  #keys = el("p.sv-keys");
  #node = el(".sv-trio", this.#keys);
  #view;
  #play;

  /**
   * @param {{compared: import("./compared.js").Compared | null, choice: import("./compared.js").Choice}} view
   * @param {(draft: string) => void} play
   */
  constructor(view, play) {
    this.#view = view;
    this.#play = play;
  }

  /** The charts are created on first use, since Plotly is a large download. */
  drawn() {
    if (!this.#charts.length) {
      const onclick = (/** @type {any} */ { data }) => data.meta && this.#play(data.meta[0]);
      this.#charts = [
        new Chart("Acceptance length as requests go by", () => this.#learning(), { onclick }),
        new Chart("Speed-up against draft length", () => this.#byLength(), { onclick }),
        new Chart("What a pass yields, against what it costs", () => this.#tradeOff(), { onclick }),
        new Chart("Acceptance by position in the draft", () => this.#byPosition(), { onclick }),
      ];
      for (const { node } of this.#charts) this.#node.appendChild(node).classList.add("sv-card");
    }
    const { compared, choice } = this.#view;
    fill(
      this.#keys,
      compared?.rows(choice).map((row) => marksOf(compared, row.draft).key()),
    );
    this.#charts[0].node.hidden = !compared?.whole.rows.some((row) => row.by_requests_seen.length > 1);
    for (const chart of this.#charts) chart.draw();
    return this.#node;
  }

  /** @param {number | null} length */
  #rows(length = this.#view.choice.length) {
    return this.#view.compared?.rows({ ...this.#view.choice, length }).filter((row) => row.speedup !== null) ?? [];
  }

  /** A drafter keeps its colour and its symbol in every chart. @param {Row} row @param {string[]} labels @param {any} rest */
  #trace(row, labels, { open = false, ...rest }) {
    const marks = marksOf(/** @type {import("./compared.js").Compared} */ (this.#view.compared), row.draft);
    const color = colour(marks.colour);
    return {
      meta: [row.draft],
      name: plainText(marks.name),
      ...hovers(labels, { named: true }),
      line: { color, width: 2 },
      marker: {
        color,
        size: 10,
        symbol: `${SYMBOLS[marks.place]}${open ? "-open" : ""}`,
        line: { width: open ? 2 : 0 },
      },
      ...rest,
      ...(rest.error_y && { error_y: { ...rest.error_y, color } }),
    };
  }

  #learning() {
    const line = (/** @type {Row} */ row) => {
      /** @type {[seen: number, tokens: number][]} */
      const points = row.by_requests_seen;
      const labels = points.map(([seen, tokens]) => `${fixed(tokens, 2)} tokens a pass by request ${seen}`);
      const [x, y] = [points.map(([seen]) => seen), points.map(([, tokens]) => tokens)];
      return this.#trace(row, labels, { x, y, mode: "lines+markers" });
    };
    return {
      data: this.#view.compared?.rows({ ...this.#view.choice, length: null }).map(line) ?? [],
      x: { title: "requests seen", rangemode: "tozero" },
      y: { title: "tokens a pass", rangemode: "tozero" },
      keys: [["each point covers the requests since the last", "muted", "dots"]],
    };
  }

  #byLength() {
    /** @param {Row} row @param {boolean} raced */
    const series = (row, raced) => {
      const points = Object.entries(raced ? row.measured : row.predicted);
      const labels = points.map(([at, gain]) => `${times(gain)} ${raced ? "raced" : "predicted"} at ${at}`);
      const [x, y] = [points.map(([at]) => +at), points.map(([, gain]) => gain)];
      const bounds = x.map((at) => row.intervals[at]);
      return this.#trace(row, labels, {
        x,
        y,
        ...(raced ? { mode: "markers", error_y: bars(y, bounds) } : { mode: "lines" }),
      });
    };
    const highest = this.#rows(null).flatMap((row) => [
      row.speedup,
      ...Object.values({ ...row.predicted, ...row.measured }),
    ]);
    const at = this.#view.choice.length;
    const chosen = at === null ? [] : [{ ...rule(0), xref: "x", yref: "paper", x0: at, x1: at, y1: 1 }];
    return {
      data: this.#rows(null).flatMap((row) => [series(row, false), series(row, true)]),
      x: { title: "draft length", tick0: 2, dtick: 2 },
      y: { title: "speed-up", ticksuffix: "×", range: [0, 1.3 * Math.max(1, ...highest)] },
      keys: [
        ["predicted", "muted"],
        ["raced, with its interval", "muted", "dots"],
      ],
      layout: { shapes: [rule(1), ...chosen] },
    };
  }

  /** Speed-up is exactly y / x, however seldom a drafter drafts, so its contours are lines through the origin. */
  #tradeOff() {
    const rows = this.#rows();
    const right = 1.15 * Math.max(1.5, ...rows.map((row) => row.step_cost));
    const top = 1.25 * Math.max(1.5, ...rows.map((row) => row.tokens_per_pass));
    const ends = RAYS.map((gain) => ({ gain, x: Math.min(right, top / gain), y: Math.min(top, right * gain) }));
    const point = (/** @type {Row} */ row) => {
      const { tokens_per_pass: tokens, step_cost: cost, speedup, speedup_interval: bounds, raced } = row;
      const label = `${fixed(tokens, 2)} tokens ÷ cost ${fixed(cost, 2)} = ${times(speedup)}, ${raced ? "raced" : "predicted"}`;
      const error_y = bars([tokens], [bounds?.map((/** @type {number} */ bound) => bound * cost)]);
      return this.#trace(row, [label], { x: [cost], y: [tokens], mode: "markers", error_y, open: !raced });
    };
    const ray = (/** @type {typeof ends[0]} */ { gain, x, y }) => ({
      ...{ type: "line", layer: "below", x0: 0, y0: 0, x1: x, y1: y },
      line: { color: colour(gain === 1 ? "muted" : "edge"), width: gain === 1 ? 2 : 1 },
    });
    const name = (/** @type {typeof ends[0]} */ { gain, x, y }) => ({
      ...{ x: 0.93 * x, y: 0.93 * y, text: `${gain}×`, showarrow: false, bgcolor: colour("card") },
    });
    return {
      data: rows.map(point),
      x: { title: "cost of a pass, in plain passes", range: [0, right], showgrid: false },
      y: { title: "tokens a pass", range: [0, top], showgrid: false },
      keys: [["equal speed-up; hollow marks are predicted", "edge"]],
      layout: { shapes: ends.map(ray), annotations: ends.map(name) },
    };
  }

  #byPosition() {
    const line = (/** @type {Row} */ row) => {
      /** @type {number[]} */
      const y = row.acceptance_by_position;
      const labels = y.map((share, index) => `guess ${index + 1} accepted in ${percent(share)} of drafts`);
      return this.#trace(row, labels, { x: y.map((_, index) => index + 1), y, mode: "lines+markers" });
    };
    return {
      data: this.#view.compared?.rows({ ...this.#view.choice, length: null }).map(line) ?? [],
      x: { title: "position of the guess", dtick: 1 },
      y: { title: "drafts in which it was accepted", range: [0, 1.05], tickformat: ".0%" },
    };
  }
}

/** @param {number[]} values @param {(number[] | undefined)[]} bounds */
const bars = (values, bounds) => ({
  type: "data",
  symmetric: false,
  thickness: 1.5,
  array: values.map((value, index) => (bounds[index]?.[1] ?? value) - value),
  arrayminus: values.map((value, index) => value - (bounds[index]?.[0] ?? value)),
});
