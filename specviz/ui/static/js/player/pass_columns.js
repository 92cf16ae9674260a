// A pass as columns, one for each position: the draft token there, and the target model's token.

import { isGuess, labelOf } from "../lib/format.js";

/** @typedef {import("../explain/cases.js").Token & {pick?: string}} Token */
/** @typedef {{draft?: string, answer?: string, outcome: string}} Column */

/**
 * At most `most` columns. A longer pass drops discarded tokens first, then leading ones, whose text is in `before`.
 * @param {Token[]} tokens
 * @param {number} most
 */
export function columnsOf(tokens, most) {
  const drafts = tokens.filter(isGuess);
  const own = tokens.find((token) => !isGuess(token));
  /** @type {Column[]} */
  const columns = drafts.map((token) => ({
    draft: labelOf(token),
    answer: answerTo(token, own),
    outcome: token.outcome,
  }));
  if (own?.outcome === "bonus") columns.push({ answer: labelOf(own), outcome: "bonus" });
  const decided = columns.filter(({ outcome }) => outcome !== "discarded").length;
  const from = Math.max(0, decided - most);
  return {
    before: drafts
      .slice(0, from)
      .map(({ text }) => text)
      .join(""),
    columns: columns.slice(from, from + most),
    drafted: drafts.length,
  };
}

/**
 * @param {Token} draft
 * @param {Token | undefined} own
 */
function answerTo(draft, own) {
  if (draft.outcome === "discarded") return undefined;
  if (draft.outcome === "rejected") return own && labelOf(own);
  return (draft.forgiven && (draft.pick ?? draft.target_top?.[0]?.[0])) || labelOf(draft);
}
