// The "Your runs" button, and the list that it opens. The button appears with the first result.

import { button, el, fill } from "../lib/dom.js";
import * as savedRuns from "./saved_runs.js";

/** @param {import("./results.js").Results} results */
export function yourRuns(results) {
  const rows = el("ul");
  const dialog = /** @type {HTMLDialogElement} */ (
    el(
      "dialog.sv-runs.sv-card",
      { "aria-label": "Your runs", closedby: "any" },
      el(
        "header",
        el("h2", "Your runs"),
        button("Close", () => dialog.close()),
      ),
      el("p.sv-quiet", `The latest ${savedRuns.MOST_KEPT} are kept in this browser, and nowhere else.`),
      rows,
    )
  );
  const entries = () => savedRuns.list(results.kind).catch(() => []);
  const opener = button("Your runs", open, { hidden: true, "aria-haspopup": "dialog" });

  async function open() {
    fill(rows, (await entries()).map(row));
    dialog.showModal();
  }

  /** @param {savedRuns.Entry} entry */
  function row({ id, title, detail, origin, partial, time }) {
    const node = el("li");
    const when = new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    const state = id === results.growing ? "under way" : partial && "stopped before the end";
    const show = () => {
      dialog.close();
      results.openKept(id);
    };
    const save = async () => {
      const kept = await savedRuns.load(id);
      if (kept) results.save(kept.text);
    };
    // A deleted row keeps its place and height, so that a second click cannot fall on the next one.
    const remove = async () => {
      const kept = await savedRuns.load(id);
      await savedRuns.remove(id);
      if (!kept) return;
      const undo = () => savedRuns.keep(kept.entry, kept.text).then(draw);
      node.style.minHeight = `${node.offsetHeight}px`;
      const undoer = button("Undo", undo);
      fill(node, el("p.sv-quiet", "Deleted. ", undoer));
      undoer.focus();
    };
    const facts = [origin, state, detail, when].filter(Boolean).join(" · ");
    const draw = () =>
      fill(
        node,
        el("button.sv-run", { type: "button", onclick: show }, el("b", { dir: "auto" }, title), el("span", facts)),
        button("Download", save),
        id !== results.growing && button("Delete", remove),
      );
    return draw();
  }

  const count = async () => {
    opener.hidden = !(await entries()).length;
  };
  savedRuns.changes.addEventListener("change", count);
  count();
  return el("span.sv-runs-holder", opener, dialog);
}
