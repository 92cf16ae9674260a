// The scene on where speculation is slower: with a poor drafter, and on a busy server.

import { el } from "../lib/dom.js";
import { times, whole } from "../lib/figures.js";
import { laneBars } from "./bars.js";

/** @import {Race} from "../player/types.js" */
/** @typedef {[users: number, speedup: number]} Gain */

const MOST_BATCHES = 6;

/** @param {Gain} batch */
const isGone = ([users, gain]) => users > 1 && gain <= 1;

/** @type {import("./presenter.js").Scene} */
export function losses(race, recordings) {
  const lost = race.reading.outcome === "slower" ? race : recordings.losing;
  const batched = race.reading.savings?.gains.some(isGone) ? race : recordings.typical;
  /** @param {Race} shown */
  const source = (shown) => `${shown === race ? "this race" : "a recording"}: ${shown.label}`;
  return {
    title: "It does not always win",
    lead: "Guessing costs time too. It pays only if the guesses are cheap, mostly right, and checked on idle hardware.",
    body: el(
      ".sv-losses",
      el(
        ".sv-card",
        el("h3", "When guessing costs too much"),
        el("p.sv-loss.is-bad", lost.reading.verdict.headline),
        laneBars(lost),
        el("p", lost.reading.verdict.reason),
        el("p.sv-basis", `${lost.head.reconstructed ? "Predicted for" : "Measured in"} ${source(lost)}.`),
      ),
      el(
        ".sv-card",
        el("h3", "When the server is busy"),
        batchChart(batched.reading.savings.gains),
        el(
          "p.sv-basis",
          `Decode speed-up, ${batched.reading.savings.figures[3].basis} in ${source(batched)}. A server’s engine has its own limit.`,
        ),
      ),
    ),
    from: race,
  };
}

/**
 * A bar chart of speed-up at 1, 2, 4… users and at the first count with no gain, with a line at 1×.
 * @param {Gain[]} all
 */
function batchChart(all) {
  const gone = all.findIndex(isGone);
  const doublings = all.slice(0, gone).filter(([users]) => Number.isInteger(Math.log2(users)));
  const shown = [...doublings.slice(0, MOST_BATCHES - 1), ...all.slice(gone).slice(0, 1)];
  const top = Math.max(1, ...shown.map(([, gain]) => gain));
  return el(
    ".sv-batch",
    el(
      ".sv-batch-columns",
      shown.map(([users, gain]) =>
        el(
          `.is-${gain > 1 ? "good" : "bad"}`,
          { style: `height:${(100 * gain) / top}%` },
          el("b", times(gain)),
          el("span", whole(users)),
        ),
      ),
      el(".sv-no-gain", { style: `bottom:${100 / top}%` }, el("span", "no gain")),
    ),
    el("p", "users at once"),
  );
}
