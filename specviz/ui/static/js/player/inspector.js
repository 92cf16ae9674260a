// The pass inspector: a step's staircase, and its time beside the plain passes that it replaced.

import { button, el, fill } from "../lib/dom.js";
import { counted, duration } from "../lib/figures.js";
import { isGuess, isUnknown } from "../lib/format.js";
import { explained } from "../lib/terms.js";
import { whatWasRead } from "./prompt.js";
import { staircase } from "./staircase.js";

export class Inspector {
  #shown = null;

  constructor(onopen, onclose) {
    this.onopen = onopen;
    this.title = el("h2");
    this.body = el(".sv-inspection");
    this.timing = el(".sv-timing");
    this.read = el("div");
    const move = (by) => () => this.#shown && onopen(this.#shown.lane, this.#shown.index + by);
    this.watch = button("Watch it happen", move(0));
    const controls = [button("Earlier", move(-1)), button("Later", move(1)), this.watch, button("Close", onclose)];
    this.node = el("section.sv-inspector.sv-card", { "data-inspector": true, hidden: true }, el("header", this.title, controls), this.body, this.read);
  }

  show(race, lane, index, { animate = false, live = false } = {}) {
    const shown = this.#shown;
    const step = race.lanes[lane].steps[index];
    const caughtUp = step && race.lanes.plain.points.at(-1)?.tokens >= race.lanes[lane].points[index].tokens;
    this.#shown = { race, lane, index, step, caughtUp, live };
    if (shown?.race !== race) fill(this.read, whatWasRead(race));
    const same = shown?.race === race && shown.step === step;
    const isChunk = race.hidesPasses(lane);
    if (step && !isChunk && !(same && shown.caughtUp === caughtUp && shown.live === live)) fill(this.timing, timing(race, lane, index, live));
    if (same && !animate) return;
    this.watch.hidden = isChunk;
    this.body.classList.toggle("is-animated", animate);
    const guesses = step.tokens.filter(isGuess).length;
    const { gained } = race.lanes[lane].points[index];
    if (isChunk) {
      this.title.textContent = `Chunk ${index + 1} of the ${lane} lane: ${counted(gained, "token")} after ${duration(step.target_seconds)}`;
      const words = "This server does not say which tokens were guessed, or where a pass ends. It sent this in one piece:";
      return fill(this.body, el("div.sv-chunk", el("p", explained(words)), el("p.sv-passage", { dir: "auto" }, race.text(lane, index, index + 1))));
    }
    this.title.textContent = `Pass ${index + 1} of the ${lane} lane: ${counted(guesses, "guess", "guesses")} in, ${counted(gained, "token")} out`;
    const story = guesses
      ? "The big model read all the guesses in a single pass, which gave its answer for every row at once. Only the comparison goes in order."
      : "With no guesses to read, a whole pass of the big model yields one token.";
    fill(
      this.body,
      el("div", step.copied && el("p.sv-copied", copiedFrom(step.copied)), el("p", explained(story), race.head.setup.served && step.tokens.some(isUnknown) && " The server does not reveal what a failed guess said."), staircase(step, race.textBefore(lane, index), { ...race.settings, served: race.head.setup.served })),
      this.timing,
    );
  }
}

function copiedFrom({ place, text, matched, answer, votes, voters }) {
  if (!place) return el("b", "Copied by suffix decoding.");
  const where = { prompt: "the prompt", answer: "earlier in this answer", history: `earlier answer ${answer}` }[place];
  const agreed = voters > 1 ? ` ${votes} of ${voters} such places agree on the first.` : "";
  return [el("b", `Copied from ${where}, `), `where the guesses followed the same ${counted(matched, "token")}: `, el("q", el("bdi", text)), `.${agreed}`];
}

function timing(race, lane, index, live) {
  if (race.untimed) return [];
  const step = race.lanes[lane].steps[index];
  const { tokens, gained } = race.lanes[lane].points[index];
  const took = step.draft_seconds + step.target_seconds;
  const comparable = lane !== "plain" && !race.hidesPasses("plain");
  const replaced = !comparable ? [] : race.lanes.plain.steps.slice(tokens - gained, tokens).map((plain) => plain.target_seconds);
  const plainTook = replaced.reduce((sum, seconds) => sum + seconds, 0);
  const block = (seconds, kind) => el(`span.${kind}`, { style: `width:${(100 * seconds) / Math.max(took, plainTook)}%` });
  const complete = replaced.length === gained;
  return [
    el("h3", race.predicted ? "Where the time would go (predicted)" : "Where the time went"),
    el("p", "This step: ", el("b", duration(took))),
    el(".sv-blocks", step.draft_seconds > 0 && block(step.draft_seconds, "for-draft"), block(step.target_seconds, `for-${lane}`)),
    el(
      "p.sv-keys",
      step.draft_seconds > 0 && el("span.sv-key", { style: "--key:var(--sv-draft)" }, `guessing ${duration(step.draft_seconds)}`),
      el("span.sv-key", { style: `--key:var(--sv-${lane})` }, `${race.head.setup.served && step.tokens.some(isGuess) ? "guessing and checking" : "one pass"} ${duration(step.target_seconds)}`),
    ),
    complete && [
      el("p", `The ${counted(gained, "plain pass", "plain passes")} it replaced: `, el("b", duration(plainTook))),
      el(".sv-blocks", replaced.map((seconds) => block(seconds, "for-plain"))),
      el("p", el("b", `${took <= plainTook ? "Saved" : "Lost"} ${duration(Math.abs(plainTook - took))}.`)),
    ],
    comparable && !complete && el("p.sv-quiet", live ? "Waiting for the plain lane to get this far." : "The plain lane did not get this far."),
    index === 0 && el("p.sv-quiet", `A first pass also reads the ${counted(race.head.prompt_tokens, "token")} of input.`),
  ];
}
