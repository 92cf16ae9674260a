// API keys for typed addresses. They exist only in these inputs, and are never stored or put in a link or a file.

import { el, fill } from "../lib/dom.js";

export class Keys {
  node = el(".sv-keys-asked");
  /** Inputs by address, so that a key is never sent to an address that was edited. @type {Map<string, HTMLElement>} */
  #boxes = new Map();
  #named;

  /** @param {string[]} named  the owner's servers, which have keys of their own */
  constructor(named) {
    this.#named = named;
  }

  /** @param {import("../page/form.js").Values} values */
  follow({ plain, speculative }) {
    const typed = `${plain},${speculative}`.split(",").map((text) => text.trim());
    const wanted = [...new Set(typed)].filter((text) => text && !this.#named.includes(text));
    if (wanted.join() === [...this.#boxes.keys()].join()) return;
    /** @param {string} address */
    const box = (address) =>
      el(
        "label",
        `API key for ${address}`,
        el("input", { type: "password", autocomplete: "off", placeholder: "None" }),
      );
    this.#boxes = new Map(wanted.map((address) => [address, this.#boxes.get(address) ?? box(address)]));
    fill(this.node, [...this.#boxes.values()]);
  }

  get values() {
    return Object.fromEntries([...this.#boxes].map(([address, box]) => [address, box.querySelector("input")?.value]));
  }
}
