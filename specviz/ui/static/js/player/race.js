// A run as the server describes it (see ui/views/run.py), with the look-ups that drawing needs.

import { recoverBytes } from "../lib/bytes.js";
import { inText, shortName } from "../lib/format.js";

export const LANES = ["plain", "speculative"];
export const LANE_TITLES = { plain: "Plain", speculative: "Speculative" };

export class Race {
  #recorded;
  #retimed = null;

  constructor({ head, lanes, reading }) {
    this.head = head;
    this.#recorded = lanes ?? { plain: { steps: [], points: [] }, speculative: { steps: [], points: [] } };
    this.reading = reading;
    for (const lane of LANES) recoverBytes(this.#recorded[lane].steps.flatMap((step) => step.tokens).filter(inText));
  }

  /** A busy race is shown with the times that the server puts in place of its own. */
  get lanes() {
    const times = this.reading?.retimed;
    if (!times) return this.#recorded;
    const retime = (lane) => ({ steps: this.#recorded[lane].steps.map((step, at) => ({ ...step, ...times[lane].seconds[at] })), points: times[lane].points });
    this.#retimed ??= { plain: retime("plain"), speculative: retime("speculative") };
    return this.#retimed;
  }

  /** Whether its times are worked out, and not measured. */
  get predicted() {
    return Boolean(this.head.reconstructed) || this.reading.clock === "estimated";
  }

  /** Whether its clock only counts passes, so that no time may be shown. */
  get untimed() {
    return this.reading.clock === "passes";
  }

  get settings() {
    return this.head.settings;
  }

  get seconds() {
    return Math.max(...LANES.map((lane) => this.lanes[lane].points.at(-1)?.time ?? 0));
  }

  get stopped() {
    return LANES.some((lane) => this.reading.ends[lane].stop_reason === "stopped");
  }

  get label() {
    const { settings, setup } = this.head;
    const precision = setup.quantization === "none" || setup.served ? "" : ` (${setup.quantization})`;
    return `${shortName(settings.target)}${precision} with ${shortName(settings.draft, this.reading.titles)}, on ${setup.hardware}`;
  }

  /** Whether the lane's steps are a server's chunks, which say nothing of passes or guesses. */
  hidesPasses(lane) {
    return this.lanes[lane].steps.at(-1)?.tokens[0].outcome === "unreported";
  }

  add(lane, step, point) {
    this.#recorded[lane].steps.push(step);
    this.#recorded[lane].points.push(point);
  }

  /** How many of the lane's steps had finished by `time`. */
  stepsBy(lane, time) {
    const { points } = this.lanes[lane];
    let [low, high] = [0, points.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (points[middle].time <= time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  text(lane, from = 0, to = undefined) {
    const tokens = this.lanes[lane].steps.slice(from, to).flatMap((step) => step.tokens);
    return tokens.filter(inText).map((token) => token.text).join("");
  }

  /** The last few words before a step. */
  textBefore(lane, index) {
    return this.text(lane, Math.max(0, index - 12), index);
  }

  view() {
    return { head: this.head, lanes: this.#recorded, reading: this.reading };
  }

  /** The saved-run format. */
  document() {
    const lanes = LANES.map((lane) => [lane, { steps: this.#recorded[lane].steps, ...this.reading.ends[lane] }]);
    return { ...this.head, ...Object.fromEntries(lanes) };
  }
}

/** The race on the Race tab, which the explanation draws its figures from. */
export const current = {
  race: null,
  changes: new EventTarget(),
  set(race) {
    this.race = race;
    this.changes.dispatchEvent(new Event("change"));
  },
};
