// Fills a form from a result, with an Undo button that restores what the visitor had typed.

import { button, el, setText } from "../lib/dom.js";

/** @typedef {import("./form.js").Values} Values */

/** @type {(one: unknown, other: unknown) => boolean} */
const same = (one, other) => String(one ?? "").trim() === String(other ?? "").trim();

export class UndoFill {
  #text = el("span");
  node = el(
    "p.sv-changed",
    { hidden: true },
    this.#text,
    button("Undo", () => this.#form.fill(this.#restorable)),
  );
  /** The values that results put in the form. @type {Values} */
  #filled = {};
  /** The visitor's own values, which the results replaced. @type {Values} */
  #replaced = {};
  #form;

  /** @param {import("./form.js").Form} form */
  constructor(form) {
    this.#form = form;
    form.addEventListener("change", () => this.#draw());
  }

  /** @param {() => void} fill @param {Values} [kept]  values that came from an earlier result, and so need no Undo */
  around(fill, kept = {}) {
    const { fields, values: before } = this.#form;
    const replaced = this.#restorable;
    fill();
    for (const [name, value] of Object.entries(this.#form.values)) {
      if (same(value, before[name])) continue;
      const isTyped = ![fields[name].value, this.#filled[name], kept[name]].some((each) => same(each, before[name]));
      if (isTyped) replaced[name] = before[name];
      this.#filled[name] = value;
    }
    this.#replaced = replaced;
    this.#draw();
  }

  /** Leaves out the fields that the visitor has changed since, so that Undo never overwrites newer typing. */
  get #restorable() {
    const { values } = this.#form;
    return Object.fromEntries(
      Object.entries(this.#replaced).filter(
        ([name, value]) => same(values[name], this.#filled[name]) && !same(values[name], value),
      ),
    );
  }

  #draw() {
    const names = Object.keys(this.#restorable);
    const what = !names.includes("prompt")
      ? "settings were"
      : names.length > 1
        ? "prompt and settings were"
        : "prompt was";
    setText(this.#text, `Your ${what} replaced.`);
    this.node.hidden = !names.length;
  }
}
