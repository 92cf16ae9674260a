// A progress bar for each lane. Its length is in tokens, and each block is one pass of the target model.

import { el, setText } from "../lib/dom.js";
import { counted, span } from "../lib/figures.js";
import { term } from "../lib/terms.js";
import { LANE_TITLES } from "./race.js";
import { laneAt, runnerUp } from "./standing.js";

/** @import {LaneName, Point, Race} from "./types.js" */

const SVG = "http://www.w3.org/2000/svg";

/**
 * An SVG path with a block for each pass, in a box that is `distance` wide and 1 high.
 * @param {Point[]} points
 * @param {number} distance
 */
export function passBlocks(points, distance) {
  const gap = Math.min(0.3, distance / 300);
  return points.map(({ tokens, gained }) => `M${tokens - gained} 0h${gained - gap}v1h${gap - gained}z`).join("");
}

class Track {
  #svg = document.createElementNS(SVG, "svg");
  #path = this.#svg.appendChild(document.createElementNS(SVG, "path"));
  #behind = el("span");
  #time = el("b");
  #count = el("span");
  #distance = 1;

  /** @param {LaneName} lane */
  constructor(lane) {
    this.lane = lane;
    this.#svg.setAttribute("preserveAspectRatio", "none");
    this.#svg.setAttribute("aria-hidden", "true");
    const course = el(".sv-course", this.#svg, el(".sv-behind", this.#behind), el(".sv-finish"));
    const result = el("p.sv-result", this.#time, " ", this.#count);
    /** @type {HTMLElement} */
    this.node = el(
      `.sv-track.for-${lane}`,
      { "data-track": lane },
      el("b.sv-runner", term(lane, LANE_TITLES[lane])),
      course,
      result,
    );
  }

  /**
   * @param {Race} race
   * @param {number} distance
   */
  draw(race, distance) {
    const { lane, node } = this;
    this.#distance = distance;
    this.#svg.setAttribute("viewBox", `0 0 ${distance} 1`);
    const [end, second] = [laneAt(race, lane, Infinity), runnerUp(race)];
    const unbroken = `M0 0h${end.tokens}v1H0z`;
    this.#path.setAttribute("d", race.hidesPasses(lane) ? unbroken : passBlocks(race.lanes[lane].points, distance));
    const behind = second?.lane === lane ? second : null;
    node.style.setProperty("--finish", `${end.finished ? end.tokens / distance : 1}`);
    node.style.setProperty("--beaten", `${behind ? behind.tokens / distance : 1}`);
    setText(this.#behind, behind ? `${span(behind.seconds)} behind` : "");
  }

  /**
   * @param {Race} race
   * @param {number} time
   * @param {boolean} live
   */
  show(race, time, live) {
    const { point, passes, tokens, finished } = laneAt(race, this.lane, time);
    const stopped = !live && !finished && time >= race.seconds;
    this.node.style.setProperty("--run", `${tokens / this.#distance}`);
    this.node.classList.toggle("is-finished", finished);
    setText(this.#time, finished ? (race.untimed ? "" : span(point?.time ?? 0)) : stopped ? "Stopped" : "");
    const reported = race.hidesPasses(this.lane) ? race.lanes[this.lane].steps[passes - 1]?.totals?.passes : passes;
    const inPasses = typeof reported === "number" ? ` in ${counted(reported, "pass", "passes")}` : "";
    setText(this.#count, counted(tokens, "token") + inPasses);
  }
}

export class Tracks {
  /** @type {Race | undefined} */
  #race;
  #live = false;
  #tracks = [new Track("plain"), new Track("speculative")];
  node = el(
    ".sv-tracks",
    this.#tracks.map((track) => track.node),
  );

  /**
   * Also to be called when a live race has grown or ended.
   * @param {Race} race
   */
  load(race, live = false) {
    [this.#race, this.#live] = [race, live];
    this.node.classList.toggle("is-live", live);
    const ends = this.#tracks.map(({ lane }) => laneAt(race, lane, Infinity));
    // Until a lane has finished, the final length is unknown, so scale to the token limit.
    const limit = ends.some(({ finished }) => finished) ? 1 : race.settings.max_new_tokens;
    const distance = Math.max(limit, ...ends.map(({ tokens }) => tokens));
    for (const track of this.#tracks) track.draw(race, distance);
  }

  /** @param {number} time */
  show(time) {
    if (this.#race) for (const track of this.#tracks) track.show(this.#race, time, this.#live);
  }
}
