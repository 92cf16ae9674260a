// A measurement's rows, as the points of a chart. See analysis/traffic/rows.py.

/**
 * @typedef {{server: string, plain: boolean, users: number} & Record<string, any>} Row
 * @typedef {{server: string, colour: string, rows: Row[], x: number[], y: number[], above: number[], below: number[]}} Series
 */

// These avoid the colours of token outcomes, such as accepted and rejected.
const COLOURS = ["plain", "speculative", "draft", "series-3", "ink"];

/**
 * A line for each server that has the figure. A server keeps its colour whichever others are left out.
 * @param {Row[]} rows @param {string} figure @returns {Series[]}
 */
export function seriesOf(rows, figure) {
  const servers = [...new Set(rows.map((row) => row.server))];
  const all = servers.map((server, place) => {
    const own = rows.filter((row) => row.server === server && row[figure] !== null);
    const intervals = own.map((row) => row[`${figure}_interval`] ?? [row[figure], row[figure]]);
    return {
      server,
      colour: COLOURS[place],
      rows: own,
      x: own.map((row) => row.users),
      y: own.map((row) => row[figure]),
      above: own.map((row, index) => intervals[index][1] - row[figure]),
      below: own.map((row, index) => row[figure] - intervals[index][0]),
    };
  });
  return all.filter((series) => series.rows.length);
}

/**
 * The top of an axis that starts at zero. An interval from two rounds can be very wide, so the axis is capped.
 * @param {Series[]} all
 */
export function ceiling(all) {
  const highest = Math.max(0, ...all.flatMap(({ y }) => y));
  const reach = Math.max(0, ...all.flatMap(({ y, above }) => y.map((value, index) => value + above[index])));
  return 1.08 * Math.min(reach, 1.5 * highest) || 1;
}
