// How a drafter is named and coloured, the same way in every table and chart.

import { el } from "../lib/dom.js";
import { HYBRID, shortName } from "../lib/format.js";

/**
 * The last part of a model's name, or the full name if another model has the same last part.
 * @param {string} draft @param {string[]} all @param {Record<string, string>} titles
 */
export function drafterName(draft, all, titles) {
  const twins = all.filter((other) => other !== draft && shortName(other) === shortName(draft));
  return twins.length ? draft : shortName(draft, titles);
}

/** @param {import("./compared.js").Compared} compared @param {string} draft */
export function marksOf(compared, draft) {
  const place = Math.max(0, compared.drafts.indexOf(draft));
  const [name, colour] = [drafterName(draft, compared.drafts, compared.figures.titles), `drafter-${place + 1}`];
  const key = () => el("span.sv-key.is-dots", { style: `--key:var(--sv-${colour})` }, name);
  return { name, colour, place, key };
}

/**
 * Shortens the full model names in a sentence from the server.
 * @param {import("./compared.js").Compared} compared @param {string} sentence
 */
export function withShortNames(compared, sentence) {
  const models = compared.drafts.map((draft) => (draft.startsWith(HYBRID) ? draft.slice(HYBRID.length) : draft));
  const longestFirst = models.toSorted((a, b) => b.length - a.length).filter((model) => model.includes("/"));
  const short = (/** @type {string} */ model) => drafterName(model, models, compared.figures.titles);
  return longestFirst.reduce((text, model) => text.replaceAll(model, () => short(model)), sentence);
}
