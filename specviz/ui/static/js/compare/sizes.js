// Each model's size and memory needs, read from its config before anything is downloaded.

import { button, el, fill, table } from "../lib/dom.js";
import { gigabytes, millions } from "../lib/figures.js";
import { jobs } from "../page/jobs.js";

/**
 * @typedef {object} Preview
 * @property {string} name
 * @property {number} parameters
 * @property {number} weight_bytes
 * @property {boolean} fits
 * @property {boolean | null} same_tokenizer
 * @property {string | null} error
 */

export class Sizes {
  node = el(".sv-card.sv-sizes", { hidden: true });

  /** The form values of a size check that is waiting for the current job to end. @type {object | null} */
  #waiting = null;

  constructor() {
    // Wait a microtask: when one job replaces another, it starts just after the "change" that ends the old one.
    jobs.addEventListener("change", () =>
      queueMicrotask(() => {
        if (!this.#waiting || jobs.busy) return;
        if (jobs.job?.error)
          this.hide(); // a new job would clear the error
        else this.check(this.#waiting);
      }),
    );
  }

  /** Waits for any other kind of job to end, instead of stopping it. @param {object} values */
  check(values) {
    this.hide();
    const close = button("Close", () => this.hide(), { "aria-label": "Close the sizes" });
    if (jobs.busy && jobs.job?.kind !== "sizes") {
      this.#waiting = values;
      fill(this.node, el("p", "The sizes will be checked when the job under way has ended."), close).hidden = false;
      return;
    }
    const onview = (/** @type {Preview[]} */ previews) => {
      const sizes = table("Sizes", ["Model", "Parameters", "Memory", "Fits", "Tokenizer"], previews.map(row));
      fill(this.node, sizes, close).hidden = false;
    };
    jobs.start({ kind: "sizes", tab: "compare", doing: "Checking sizes", values, onview });
  }

  hide() {
    this.#waiting = null;
    this.node.hidden = true;
  }
}

/** @param {Preview} preview @param {number} index */
function row({ name, parameters, weight_bytes: bytes, fits, same_tokenizer: same, error }, index) {
  const drafters = same === null ? "needs none" : same ? "the target’s" : "another: drafts through text";
  const size = parameters ? millions(parameters) : "no model";
  const facts = [size, gigabytes(bytes), fits ? "yes" : "no", index === 0 ? "(the target)" : drafters];
  const cells = error ? el("td.is-bad", { colspan: 4 }, error) : facts.map((fact) => el("td", fact));
  return el("tr", el("th", { scope: "row" }, name), cells);
}
