// Labelled bars on one scale. They are plain elements, so they scale with the type and print sharply.

import { el } from "../lib/dom.js";
import { counted, span } from "../lib/figures.js";
import { LANE_TITLES } from "../player/race.js";

/** @import {Race} from "../player/types.js" */
/** @typedef {{name: string, value: string, blocks: [size: number, kind: string][]}} Bar */

/** @param {Bar[]} rows */
export function bars(rows) {
  const longest = Math.max(...rows.map(({ blocks }) => blocks.reduce((sum, [size]) => sum + size, 0)));
  return el(
    ".sv-bars",
    rows.map(({ name, value, blocks }) => [
      el("span", name),
      el(
        "span.sv-blocks-row",
        blocks.map(([size, kind]) => el(`i.for-${kind}`, { style: `width:${(100 * size) / longest}%` })),
      ),
      el("b", value),
    ]),
  );
}

/**
 * How long each lane took over the whole answer.
 * @param {Race} race
 */
export function laneBars(race) {
  /** @type {(lane: "plain" | "speculative") => Bar} */
  const row = (lane) => {
    const { points } = race.lanes[lane];
    const time = points.at(-1)?.time ?? 0;
    const took = race.untimed
      ? counted(points.length, "pass", "passes")
      : `${race.predicted ? "about " : ""}${span(time)}`;
    return { name: LANE_TITLES[lane], value: took, blocks: [[time, lane]] };
  };
  return bars([row("plain"), row("speculative")]);
}
