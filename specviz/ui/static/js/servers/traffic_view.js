// A traffic measurement: the decision, its charts and its table. Live, recorded, opened and exported ones all use it.

import { Chart, colour, hovers, plainText, rule } from "../lib/chart.js";
import { button, el, fill, table } from "../lib/dom.js";
import { counted, duration, fixed, percent, speed } from "../lib/figures.js";
import { ceiling, seriesOf } from "./traffic_series.js";

/**
 * @typedef {{saved: string, figures: string}} View  see ui/views/traffic.py
 * @typedef {{title: string, figure: string, axis: object, worded: (value: number) => string, limit?: string}} Plot
 */

/** @type {Record<string, Plot>} */
const PLOTS = {
  speedup: {
    title: "Speed-up for each user",
    figure: "speedup",
    axis: { title: "times the plain server’s speed", ticksuffix: "×" },
    worded: (value) => `${fixed(value, 2)}×`,
  },
  ttft: {
    title: "Time to the first token (TTFT)",
    figure: "first_token_seconds",
    axis: { title: "seconds" },
    worded: duration,
    limit: "max_ttft",
  },
  tpot: {
    title: "Time for each later token (TPOT)",
    figure: "tpot_seconds",
    axis: { title: "seconds" },
    worded: duration,
    limit: "max_tpot",
  },
  total: {
    title: "Total throughput",
    figure: "tokens_per_second",
    axis: { title: "tokens a second, all users" },
    worded: speed,
  },
  accepted: {
    title: "Guesses accepted",
    figure: "acceptance_rate",
    axis: { range: [0, 1.05], tickformat: ".0%" },
    worded: percent,
  },
};

export class TrafficView {
  /** @type {View | null} */
  view = null;
  /** @type {any} */
  figures = null;
  #source = el("p.sv-measured");
  #decision = el(".sv-pays", { "data-verdict": true });
  #table = el("div");
  #charts = [
    this.#chart(PLOTS.speedup),
    new Chart("Total throughput against each user’s speed", () => this.figures && this.#tradeOff()),
    ...[PLOTS.ttft, PLOTS.tpot, PLOTS.total, PLOTS.accepted].map((plot) => this.#chart(plot)),
  ];
  node = el(
    ".sv-traffic",
    { hidden: true },
    this.#source,
    this.#decision,
    el(
      ".sv-traffic-charts",
      this.#charts.slice(0, 4).map((chart) => chart.node),
    ),
    el(
      "p.sv-quiet",
      "Bars are 95% intervals: for speed-up, of all points together. A number by a point is its users. Speeds include the prompt.",
    ),
    el(
      "details.sv-card",
      el("summary", "All the figures"),
      this.#table,
      el(
        ".sv-traffic-charts",
        this.#charts.slice(4).map((chart) => chart.node),
      ),
    ),
  );
  #onextend;

  /** @param {() => void} [onextend]  measures a speculating server against the displayed measurement */
  constructor(onextend) {
    this.#onextend = onextend;
  }

  /** @param {View} view @param {string} origin  such as "Recording" */
  load(view, origin, live = false) {
    this.view = { ...view };
    this.figures = JSON.parse(view.figures);
    const { decisions, findings, caveats, setting, date, servers, extendable, finished } = this.figures;
    this.node.hidden = false;
    fill(
      this.#source,
      el("b.sv-badge", origin),
      !live && !finished && el("b.sv-tag.is-bad", "Stopped"),
      el("span", `${setting} ${date}.`),
    );
    /** @param {{headline: string, detail: string, pays_up_to: number | null}} decision */
    const decided = ({ headline, detail, pays_up_to }) => [
      el(pays_up_to && !live ? "h2.is-good" : "h2", live ? `So far: ${headline}` : headline),
      el("p", detail),
    ];
    const remarks = live ? [] : caveats.map((/** @type {string} */ caveat) => el("p.sv-quiet", caveat));
    const found = live ? [] : findings.map((/** @type {string} */ finding) => el("p.sv-finding", finding));
    const next = this.figures.sitting_unfinished
      ? "Measure the speculating server again"
      : `Measure ${servers.length > 1 ? "another" : "the"} speculating server against this`;
    const extend = extendable && !live && this.#onextend && el("p", button(next, this.#onextend));
    fill(this.#decision, decisions.map(decided), found, extend || null, remarks);
    /** @param {string} label @param {[headings: string[], lines: string[][]]} content */
    const tabled = (label, [headings, lines]) =>
      lines.length > 0 &&
      table(
        label,
        headings,
        lines.map((cells) =>
          el(
            "tr",
            cells.map((cell) => el("td", cell)),
          ),
        ),
      );
    fill(
      this.#table,
      tabled("Each server at each number of users", this.figures.table),
      tabled("Speed-up by prompt length", this.figures.by_prompt_length),
    );
    this.#charts[0].node.hidden = servers.length < 2;
    for (const chart of this.#charts) {
      chart.node.classList.add("sv-card");
      chart.draw();
    }
  }

  /** @param {Plot} plot */
  #chart(plot) {
    return new Chart(plot.title, () => this.figures && this.#plotted(plot));
  }

  /** Up and to the right is better. Each point is labelled with its number of users. */
  #tradeOff() {
    const all = seriesOf(this.figures.rows, "tokens_per_second");
    const data = all.map(({ rows, y, colour: name }) => ({
      x: rows.map((row) => row.user_tokens_per_second),
      y,
      text: rows.map((row) => String(row.users)),
      mode: "lines+markers+text",
      textposition: "top right",
      textfont: { color: colour(name) },
      line: { color: colour(name), width: 2.5 },
      marker: { size: 8 },
      ...hovers(
        rows.map(
          (row) =>
            `${row.server}, ${counted(row.users, "user")}: ${speed(row.tokens_per_second)} in all, ${speed(row.user_tokens_per_second)} each`,
        ),
      ),
    }));
    const [right, top] = [data.flatMap(({ x }) => x), data.flatMap(({ y }) => y)].map(
      (values) => 1.15 * Math.max(0, ...values) || 1,
    );
    return {
      data,
      x: { title: "tokens a second, each user", range: [0, right] },
      y: { title: "tokens a second, all users", range: [0, top] },
      keys: all.map(({ server, colour }) => [server, colour]),
    };
  }

  /** @param {Plot} plot */
  #plotted({ figure, axis, worded, limit }) {
    /** @type {import("./traffic_series.js").Row[]} */
    const rows = this.figures.rows;
    const all = seriesOf(rows, figure);
    const users = [...new Set(rows.map((row) => row.users))];
    /** @param {import("./traffic_series.js").Row} row */
    const hoverText = (row) => {
      const [low, high] = row[`${figure}_interval`] ?? [];
      const range = low < high ? `\n${worded(low)} to ${worded(high)}` : "";
      return `${row.server}, ${counted(row.users, "user")}: ${worded(row[figure])}${range}`;
    };
    const data = all.map((series) => {
      const [tint, isBaseline] = [colour(series.colour), figure === "speedup" && series.rows[0].plain];
      const bars = { array: series.above, arrayminus: series.below, color: tint, thickness: 1.5, width: 5 };
      return {
        name: plainText(series.server),
        x: series.x,
        y: series.y,
        mode: isBaseline ? "lines" : "lines+markers",
        line: { color: tint, width: 2.5, dash: isBaseline ? "dot" : "solid" },
        marker: { size: 8 },
        error_y: { ...bars, visible: series.above.some(Boolean) },
        ...hovers(series.rows.map(hoverText)),
      };
    });
    const tails = limit ? seriesOf(rows, `${figure}_p95`) : [];
    const tail = (/** @type {import("./traffic_series.js").Series} */ { server, x, y, colour: name }) => ({
      ...{ x, y, mode: "lines+markers", marker: { size: 4 }, line: { color: colour(name), width: 1.5, dash: "dot" } },
      ...hovers(y.map((value, at) => `${server}, ${counted(x[at], "user")}: ${worded(value)} at the 95th percentile`)),
    });
    const most = limit ? this.figures.targets[limit] / 1000 : 0;
    const top = ceiling([...all, ...tails]);
    const isNear = most > 0 && most < 3 * top;
    const none = { text: "Not reported", showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 };
    const span = [Math.log10(users[0]) - 0.08, Math.log10(users.at(-1) ?? 1) + 0.08];
    return {
      data: [...data, ...tails.map(tail)],
      x: { title: "users at once", type: "log", tickvals: users, range: span },
      y: { range: [0, isNear ? Math.max(top, 1.1 * most) : top], ...axis },
      keys: limit
        ? [["median", "muted"], ["p95", "muted", "dotted"], ...(isNear ? [["limit", "bad"]] : [])]
        : all.map(({ server, colour }) => [server, colour]),
      layout: {
        annotations: all.length ? [] : [none],
        shapes: isNear ? [{ ...rule(most), line: { color: colour("bad"), width: 1.5 } }] : [],
      },
    };
  }
}
