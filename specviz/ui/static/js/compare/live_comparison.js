// Receives a streamed comparison: see ui/server/live_comparison.py.

import { Compared } from "./compared.js";
import { marksOf, withShortNames } from "./drafter_marks.js";
import { askAbout } from "./saving.js";

export const OWN = "Your comparison";

/** @param {Compared} compared @returns {import("../page/results.js").Description} */
export function describe(compared) {
  const { state, drafts, whole } = compared;
  return {
    title: `${state.target} with ${drafts.map((draft) => marksOf(compared, draft).name).join(", ")}`,
    detail: [state.finished && withShortNames(compared, whole.verdict), state.detail].filter(Boolean).join(" · "),
    partial: !state.finished,
    document: compared.log(),
  };
}

/**
 * @param {object} values @param {import("./comparison.js").ComparisonView} view
 * @param {(compared: Compared, live: boolean) => void} show
 * @param {(text: string) => void} note
 * @param {number} known  how many prompts are already displayed; the stream is not shown until it has as many
 * @returns {import("../page/results.js").Live}
 */
export function liveComparison(values, view, show, note, known) {
  /** @type {Compared} */
  let compared;

  /**
   * Fetches final figures after a stop, because streamed figures lag behind the events. If the server is unreachable,
   * the last ones stay.
   */
  async function refigure() {
    const fresh = await askAbout("comparison", compared.log()).catch(() => null);
    if (!fresh) return;
    compared.take(fresh);
    if (view.compared === compared) view.grew(OWN, false);
  }

  return {
    kind: "compare",
    doing: "Comparing",
    origin: OWN,
    values,
    take(streamed) {
      compared ??= new Compared(streamed);
      compared.take(streamed);
      if (streamed.reused && !known) note(streamed.reused);
      return compared.state.finished || compared.whole.prompts >= known;
    },
    draw({ fresh, live }) {
      if (fresh) show(compared, live);
      else view.grew(live ? "Live" : OWN, live);
      if (!live && !compared.state.finished) refigure();
    },
    describe: () => describe(compared),
  };
}
