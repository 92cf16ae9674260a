// The Copy link button, and opening the links that it makes.

import { button, el } from "../lib/dom.js";
import { toBase64 } from "./bytes.js";
import { LONGEST_LINK, packed, unpacked } from "./link.js";
import { ask } from "./server.js";

/** @typedef {"run" | "comparison"} Kind */

/** @param {Record<string, string>} query */
export const addressWith = (query) =>
  `${location.origin}${location.pathname}${Object.keys(query).length ? `?${new URLSearchParams(query)}` : ""}`;

/**
 * A link with `document` in its fragment, or null if it would be too long.
 * @param {string} address @param {Kind} kind @param {object} document
 */
export async function linkContaining(address, kind, document) {
  const { fragment, fits } = await packed(document);
  const link = `${address}#${kind}=${fragment}`;
  return fits && link.length <= LONGEST_LINK ? link : null;
}

/** @param {Kind} kind */
export const inAddress = (kind) => new URLSearchParams(location.hash.slice(1)).get(kind);

/**
 * The view of the result in a link. The server validates it like an uploaded file.
 * @param {Kind} kind @param {string} fragment
 */
export const linkedView = async (kind, fragment) => ask(kind, { data: await toBase64(await unpacked(fragment)) });

/**
 * The button, and the box that shows the link where it cannot be copied.
 * @param {Kind} kind @param {import("./status.js").Status} status @param {() => unknown} exportPage
 * @param {() => Promise<{link: string | null, lacks?: string} | undefined>} make  undefined if there is no result
 */
export function copyLink(kind, status, exportPage, make) {
  const byHand = el("input", { type: "text", readonly: true, hidden: true, "aria-label": "Link" });
  async function copy() {
    byHand.hidden = true;
    const made = await make();
    if (!made) return status.note(`There is no ${kind} yet.`);
    const { link, lacks } = made;
    /** @param {string} text */
    const tell = (text) => (lacks ? status.note(`${text} ${lacks}`, ["Export HTML", exportPage]) : status.note(text));
    if (!link)
      return status.note(`This ${kind} is too long for a link. Send its export instead.`, ["Export HTML", exportPage]);
    const holds = kind === "run" ? "this run’s prompt" : "this comparison’s prompts";
    try {
      await navigator.clipboard.writeText(link);
      tell(link.includes("#") ? `Link copied. It holds ${holds} and answers.` : "Link copied.");
    } catch {
      // Over plain HTTP there is no clipboard to write to.
      Object.assign(byHand, { hidden: false, value: link }).select();
      tell("This browser would not copy the link. It is selected above, for you to copy.");
    }
  }
  return [button("Copy link", () => status.attempt(copy)), byHand];
}
