// Rejected and discarded draft tokens, drawn above the line of text. They are in a separate layer, because even an
// out-of-flow box can add a line-break opportunity, which would make the two panes wrap differently.

import { el } from "../lib/dom.js";

const GAP = 5; // px between marks
const ELLIPSIS = 10; // px

/**
 * Places one line's marks, each as near its `x` as the others allow.
 * @param {{x: number, need: number}[]} marks from left to right
 * @param {number} width of the line
 * @returns {{left: number, room: number}[]} where `room` is the most that a mark may fill
 */
export function spread(marks, width) {
  const squeeze = Math.min(1, width / marks.reduce((sum, { need }) => sum + need + GAP, 0));
  const sizes = marks.map(({ need }) => (need + GAP) * squeeze);
  let edge = 0;
  const places = marks.map(({ x }, index) => {
    const left = Math.max(x, edge);
    edge = left + sizes[index];
    return { left, room: 0 };
  });
  edge = width;
  for (let index = places.length - 1; index >= 0; index--) {
    const left = Math.min(places[index].left, edge - sizes[index]);
    places[index] = { left, room: edge - left - GAP * squeeze };
    edge = left;
  }
  return places;
}

/**
 * The box of a token's first letter, since the space before it may hang at the end of the line above.
 * @param {HTMLElement} token
 */
function firstLetter(token) {
  const at = (token.textContent ?? "").search(/[^ ]/);
  if (at <= 0 || !token.firstChild) return token.getClientRects()[0];
  const range = new Range();
  range.setStart(token.firstChild, at);
  range.setEndAfter(token.firstChild);
  return [...range.getClientRects()].find(({ width }) => width) ?? token.getClientRects()[0];
}

export class ProofMarks {
  /** @type {HTMLElement} */
  node = el(".sv-proof");
  /** @type {{node: HTMLElement, misses: HTMLElement[], anchor: HTMLElement, widths?: number[]}[]} */
  #marks = [];
  #lineHeight = 0;

  clear() {
    this.#marks = [];
    this.node.replaceChildren();
  }

  /**
   * @param {HTMLElement[]} misses the rejected draft token, and those discarded after it
   * @param {HTMLElement} anchor the correction
   * @returns {HTMLElement}
   */
  add(misses, anchor) {
    const node = this.node.appendChild(el(".sv-misses.is-ahead", misses));
    this.#marks.push({ node, misses, anchor });
    return node;
  }

  /**
   * All reads come before all writes, to force only one layout.
   * @param {number} lineHeight
   */
  place(lineHeight) {
    const frame = this.node.getBoundingClientRect();
    if (!frame.width) return;
    if (lineHeight !== this.#lineHeight) this.#forgetWidths();
    this.#lineHeight = lineHeight;
    /** @type {Map<number, {x: number, need: number, node: HTMLElement, misses: HTMLElement[], widths: number[]}[]>} */
    const lines = new Map();
    for (const mark of this.#marks) {
      const box = firstLetter(mark.anchor) ?? frame;
      mark.widths ??= mark.misses.map((miss) => miss.offsetWidth + 1);
      const line = Math.floor((box.top + box.height / 2 - frame.top) / lineHeight);
      const need = mark.widths[0] + (mark.misses.length > 1 ? ELLIPSIS : 0);
      lines.set(line, [...(lines.get(line) ?? []), { ...mark, widths: mark.widths, x: box.left - frame.left, need }]);
    }
    for (const [line, marks] of lines) {
      marks.sort((one, other) => one.x - other.x);
      // On a crowded line, show only the rejected tokens, with no ellipsis for the discarded ones.
      const isCrowded = marks.reduce((sum, { need }) => sum + need + GAP, 0) > frame.width;
      if (isCrowded) for (const mark of marks) mark.need = mark.widths[0];
      spread(marks, frame.width).forEach(({ left, room }, index) => {
        const { node, misses, widths } = marks[index];
        node.style.cssText = `top:${line * lineHeight}px;left:${left}px;max-width:${room}px`;
        const cut = widths.reduce((sum, width) => sum + width) > room;
        let free = cut ? room - ELLIPSIS : room;
        misses.forEach((miss, position) => {
          free -= widths[position];
          miss.hidden = position > 0 && free < 0;
        });
        node.classList.toggle("is-cut", cut && misses.length > 1 && room >= widths[0] + ELLIPSIS - 1);
      });
    }
  }

  #forgetWidths() {
    for (const mark of this.#marks) {
      mark.widths = undefined;
      mark.node.style.maxWidth = "";
      for (const miss of mark.misses) miss.hidden = false;
    }
  }
}
