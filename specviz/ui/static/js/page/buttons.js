// Buttons that the tabs share.

import { button, el } from "../lib/dom.js";

/**
 * A button for each of a tab's recordings. The displayed recording's button is marked as pressed.
 * @param {[name: string, title: string][]} all @param {import("./results.js").Results} results
 * @param {(name: string) => unknown} onchoose
 */
export function examples(all, results, onchoose) {
  const buttons = all.map(([name, title]) =>
    el(
      "button.sv-button.sv-example",
      { type: "button", "aria-pressed": "false", onclick: () => onchoose(name) },
      title,
    ),
  );
  results.addEventListener("change", () => {
    for (const [index, [name]] of all.entries()) buttons[index].ariaPressed = name === results.source?.recording;
  });
  return el(
    ".sv-choices.sv-examples",
    { role: "group", "aria-label": "Examples" },
    el("span.sv-quiet", "Examples"),
    buttons,
  );
}

/** A button that shows and hides `part`. @param {string} label @param {HTMLElement} part  must have an id */
export function foldButton(label, part) {
  const toggle = () => node.setAttribute("aria-expanded", String(part.classList.toggle("is-unfolded")));
  const node = button(label, toggle, { "aria-expanded": "false", "aria-controls": part.id });
  return node;
}
