// Picks a log of earlier answers for suffix decoding. It is sent with each job, because the server stores nothing.

import { button, el, fill } from "../lib/dom.js";
import { counted } from "../lib/figures.js";
import { newId, recall, remember } from "../page/memory.js";
import * as savedRuns from "../page/saved_runs.js";
import { parsingControls } from "./prompt_picker.js";

/** @typedef {{name: string, data: string, column?: string, encoding?: string}} Log */

// A log is too large for sessionStorage, so it goes in IndexedDB with the saved runs, and only its id is remembered.
const KIND = "history";

export class HistoryPicker {
  /** @type {Log | undefined} */
  file;
  #chosen = el("span.sv-choices");
  #unread = el(".sv-unread-log");
  #turn = 0; // counts requests, so that a stale reply is ignored
  #host;

  /** @param {import("../page/host.js").Host} host */
  constructor(host) {
    this.#host = host;
    const label = el("span.sv-quiet", "Earlier answers, for suffix decoding to start from");
    const open = host.fileButton("Open a log", (file) => this.#open(file));
    this.node = el("div", el(".sv-choices", label, open, this.#chosen), this.#unread);
  }

  /** Restores the log that was open before a reload. */
  async restore() {
    const id = recall(KIND);
    const kept = id && (await savedRuns.load(id).catch(() => null));
    if (kept && !this.#turn) this.#use(JSON.parse(kept.text), kept.entry.title);
  }

  /** A log that cannot be read leaves the last one in use. @param {Log | Promise<Log>} source */
  async #open(source) {
    const turn = ++this.#turn;
    const alert = (/** @type {string} */ text) => el("p.sv-error", { role: "alert" }, text);
    try {
      const file = await source;
      const parsed = await this.#host.ask("history", { file });
      if (turn !== this.#turn) return;
      if (parsed.fault) {
        const controls = parsingControls(file, parsed, ({ target }) =>
          this.#open({ ...file, [target.name]: target.value }),
        );
        fill(this.#unread, alert(parsed.fault), el(".sv-picker", controls));
        return;
      }
      const title = `${counted(parsed.answers, "answer")} from ${file.name}`;
      this.#use(file, title);
      await store(file, title).catch(() => fill(this.#unread, "This browser would not keep the log past a reload."));
    } catch (error) {
      if (turn === this.#turn) fill(this.#unread, alert(/** @type {Error} */ (error).message));
    }
  }

  /** @param {Log} file @param {string} title */
  #use(file, title) {
    const forget = () => {
      this.file = undefined;
      fill(this.#chosen);
      removeStored().catch(() => {});
    };
    this.file = file;
    fill(this.#unread);
    fill(this.#chosen, title, button("Forget them", forget));
  }
}

async function removeStored() {
  remember(KIND, null);
  for (const { id } of await savedRuns.list(KIND)) await savedRuns.remove(id);
}

/** @param {Log} file @param {string} title */
async function store(file, title) {
  await removeStored();
  const entry = { id: newId(), kind: KIND, title, detail: "", origin: "Opened file", partial: false, time: Date.now() };
  await savedRuns.keep(entry, JSON.stringify(file));
  remember(KIND, entry.id);
}
