// Which tab the page opens on.

import { isFreshVisit, recall, remember } from "./memory.js";

let hasOpened = false;

/** @param {string[]} tabs */
export function firstTab(tabs) {
  const linked = new URLSearchParams(location.search).get("tab");
  const isLink = isFreshVisit() && (location.search || location.hash);
  const wanted = isLink ? linked : (recall("tab") ?? linked);
  const tab = tabs.includes(wanted) ? wanted : tabs[0];
  hasOpened = true;
  selected(tab);
  return tab;
}

/** Remembers the tab, but ignores the selection that Gradio makes by itself at start-up. @param {string} tab */
export function selected(tab) {
  if (hasOpened) remember("tab", tab);
}
