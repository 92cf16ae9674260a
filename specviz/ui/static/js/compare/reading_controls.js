// The controls that settle how a file is read: see `unreadable` in ui/server/prompt_choice.py.

import { el } from "../lib/dom.js";

/**
 * @param {{column?: string, encoding?: string}} choice
 * @param {{columns?: string[], encodings?: string[], settled_by?: string | null}} reading
 * @param {(event: {target: HTMLInputElement}) => void} onchange
 */
export function readingControls(choice, { columns = [], encodings = [], settled_by: settledBy }, onchange) {
  /** @param {"column" | "encoding"} name @param {string} label @param {string[]} values @param {string} unset */
  const select = (name, label, values, unset) => {
    const chosen = choice[name] ?? "";
    const options = [...new Set(["", chosen, ...values])].map((value) =>
      el("option", { value, selected: value === chosen }, value || unset),
    );
    return el("label", label, el("select", { name, onchange }, options));
  };
  return [
    (columns.length > 1 || choice.column || (settledBy && columns.length > 0)) &&
      select("column", "Column", columns, "automatic"),
    (choice.encoding || settledBy === "encoding") && select("encoding", "Encoding", encodings, "utf-8"),
  ];
}
