// The scene with both answers side by side, and the accepted draft tokens highlighted.

import { el } from "../lib/dom.js";
import { counted, whole } from "../lib/figures.js";
import { inText, marked } from "../lib/format.js";
import { LANE_TITLES } from "../player/race.js";

/** @import {Race} from "../player/types.js" */
/** @typedef {import("../explain/cases.js").Token & {id: number}} Token */

/** @type {(race: Race, lane: "plain" | "speculative") => Token[]} */
const textOf = (race, lane) =>
  race.lanes[lane].steps.flatMap((/** @type {{tokens: Token[]}} */ step) => step.tokens).filter(inText);

/** @type {import("./presenter.js").Scene} */
export function sameText(race) {
  const [plain, speculative] = [textOf(race, "plain"), textOf(race, "speculative")];
  const { verdict, difference } = race.reading;
  const figure = verdict.figures.find((/** @type {{name: string}} */ { name }) => name === "text");
  const own = [verdict.reason, ...race.reading.ends.plain.notes, ...race.reading.ends.speculative.notes];
  const accepted = speculative.filter(({ outcome }) => outcome === "accepted").length;
  const share = `${whole(accepted)} of the ${counted(speculative.length, "token")} began as `;
  /** @type {(lane: "plain" | "speculative", tokens: Token[]) => HTMLElement} */
  const answer = (lane, tokens) =>
    el(
      `.sv-answer-card.sv-card.for-${lane}`,
      el("h3", LANE_TITLES[lane], " ", el("span", race.reading.lanes[lane])),
      el(
        ".sv-fitted",
        el(
          "p",
          { dir: "auto" },
          tokens.map(({ text, outcome }, index) => {
            const node = outcome === "accepted" ? marked(outcome, text) : el("span", text);
            node.classList.toggle("is-parting", index === difference?.index);
            return node;
          }),
        ),
      ),
    );
  return {
    title: `${figure.value}, ${figure.caption}`,
    lead: difference
      ? [
          "The outline marks where they part. ",
          race.reading.lenience_notes[0] ?? verdict.notes.findLast((/** @type {string} */ note) => !own.includes(note)),
        ]
      : [
          "The big model has the last word on every token. ",
          accepted ? ["Here ", share, marked("accepted", "guesses"), "."] : "",
        ],
    body: el(
      ".sv-answers",
      answer("plain", plain),
      el(`.sv-equals.is-${figure.tone}`, { "aria-hidden": "true" }, difference || figure.tone === "bad" ? "≠" : "="),
      answer("speculative", speculative),
    ),
    from: race,
  };
}

/**
 * Sets the largest font size at which all the texts under `root` fit. If none does, truncates them at a whole line.
 * @param {HTMLElement} root
 */
export function fitTexts(root) {
  const texts = [.../** @type {NodeListOf<HTMLElement>} */ (root.querySelectorAll(".sv-fitted > p"))];
  /** @param {HTMLElement} text */
  const room = (text) => text.parentElement?.clientHeight ?? 0;
  for (const size of [2.3, 2, 1.75, 1.5, 1.3, 1.15, 1, 0.85]) {
    for (const text of texts) text.style.cssText = `font-size:${size}em`;
    if (texts.every((text) => text.offsetHeight <= room(text))) return;
  }
  for (const text of texts) {
    const lines = Math.floor(room(text) / Number.parseFloat(getComputedStyle(text).lineHeight));
    text.style.setProperty("--lines", String(Math.max(lines, 1)));
  }
}
