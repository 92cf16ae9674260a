// The scene on what speculation would save and cost. The figures come from analysis/savings.py.

import { el } from "../lib/dom.js";
import { gigabytes } from "../lib/figures.js";
import { bars, laneBars } from "./bars.js";

/** @typedef {{value: string, caption: string, basis: string, tone: string}} Saving */

/** @type {Record<string, string>} */
const TITLES = {
  good: "What it would save, and what it costs",
  neutral: "Here it makes no difference",
  bad: "Here it would cost more than it saves",
};

/** @type {import("./presenter.js").Scene} */
export function savings(race) {
  const found = race.reading.savings;
  if (!found) {
    const unfinished = "Savings are worked out from a race that both lanes finished. This one has only got this far.";
    const lead = race.reading.verdict.reason ?? unfinished;
    const title = race.untimed ? race.reading.verdict.headline : "No savings to claim yet";
    return { title, lead, body: el(".sv-so-far-card.sv-card", laneBars(race)), from: race };
  }
  /** @type {Saving[]} */
  const figures = found.figures;
  return {
    title: figures[0].basis === "unknown" ? "What it saves is not known yet" : TITLES[figures[0].tone],
    lead: found.sentence,
    body: [
      el(
        ".sv-savings",
        figures.map(({ value, caption, basis, tone }) =>
          el(
            ".sv-card",
            el(`b.is-${tone}`, value),
            el("p", caption),
            basis !== "unknown" && el("span.sv-basis", basis),
          ),
        ),
      ),
      el(".sv-card.sv-weighed", el("h3", "Waiting for one answer"), laneBars(race), memory(race.head.setup)),
    ],
    from: race,
  };
}

/** @param {{target_bytes?: number, draft_bytes?: number}} setup */
function memory({ target_bytes: big, draft_bytes: small = 0 }) {
  if (!big) return null;
  const rows = bars([
    { name: "Plain", value: gigabytes(big), blocks: [[big, "plain"]] },
    {
      name: "Speculative",
      value: gigabytes(big + small),
      blocks: [
        [big, "speculative"],
        [small, "draft"],
      ],
    },
  ]);
  return [el("h3", "Memory for the models’ weights"), rows];
}
