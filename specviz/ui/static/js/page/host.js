// Mounts a tab's script in its Gradio component (see ui/browser.py). `Host` is the API that the script gets.

import { button, el, fill } from "../lib/dom.js";
import { megabytes } from "../lib/figures.js";
import { toBase64 } from "./bytes.js";
import { Form } from "./form.js";
import { jobs } from "./jobs.js";
import { ask, SignedOut } from "./server.js";

/** @type {Promise<any> | null} */
let catalogue = null;

addEventListener("pagehide", () => jobs.stop());

/** Shows an error if mounting fails. @param {string} script @param {HTMLElement} root @param {() => void} redraw */
export async function connect(script, root, redraw) {
  // Browsers cache a failed module import, so only a reload can retry it.
  let retry = () => location.reload();
  try {
    const { mount } = await import(`../${script}`).catch(() => {
      throw new Error("Part of this page did not arrive. Check your connection, and try again.");
    });
    retry = () => void connect(script, root, redraw);
    catalogue ??= ask("catalogue");
    await mount(root, new Host(await catalogue, redraw));
  } catch (error) {
    catalogue = null;
    const nextAction =
      error instanceof SignedOut ? button("Sign in again", () => location.reload()) : button("Try again", retry);
    fill(root, el(".sv-error", { role: "alert" }, el("span", /** @type {Error} */ (error).message), nextAction));
  }
}

export class Host {
  ask = ask;
  #redraw;

  /** @param {any} catalogue  what the server offers @param {() => void} redraw */
  constructor(catalogue, redraw) {
    this.catalogue = catalogue;
    this.#redraw = redraw;
  }

  /** Works only in the script whose component was passed to `forms.connect`. @param {string} tab */
  form(tab) {
    return new Form(tab, this.catalogue.forms[tab], this.#redraw);
  }

  /**
   * A button that asks for a file.
   * @param {string} label @param {(file: Promise<{name: string, data: string}>) => unknown} onfile
   */
  fileButton(label, onfile) {
    const input = /** @type {HTMLInputElement} */ (el("input", { type: "file", hidden: true, "aria-label": label }));
    input.addEventListener("change", () => {
      const file = input.files?.[0];
      if (file) onfile(this.#read(file));
      input.value = ""; // so that choosing the same file again counts as a change
    });
    return [button(label, () => input.click()), input];
  }

  /** The offline page for some data: the same as ui/export.py makes. @param {object} data */
  async offlinePage(data) {
    const text = JSON.stringify(data).replace(/</g, "\\u003c"); // before the await: a live result changes
    const { page, slot } = await ask("template");
    return /** @type {string} */ (page).replace(slot, () => text);
  }

  /** @param {File} file */
  async #read(file) {
    const limit = this.catalogue.upload_bytes;
    if (file.size > limit) throw new Error(`The file is too large: the limit is ${megabytes(limit)}.`);
    return { name: file.name, data: await toBase64(file) };
  }
}
