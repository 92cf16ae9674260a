// Chooses prompts, and shows them as the server reads them: see ui/server/prompt_choice.py.

import { button, el, fill, table } from "../lib/dom.js";
import { counted, whole } from "../lib/figures.js";
import { recall, remember } from "../page/memory.js";
import { readingControls } from "./reading_controls.js";

/**
 * @typedef {Partial<Record<"suite" | "text" | "name" | "data" | "column" | "encoding" | "limit", string>>} Choice
 * @typedef {{category: string | null, turns: Turn[], messages: number, tools: number}} Listed
 * @typedef {[role: string, text: string, charactersLeftOut: number]} Turn
 */

const TYPING_MS = 300;

export class PromptPicker {
  /** Whether these are the prompts of the comparison that was last run or opened. */
  isCompared = false;
  /** @type {Promise<Choice>} */
  choice = Promise.resolve({});
  #reading = el(".sv-as-read");
  #pasted = el("textarea", { rows: 1, dir: "auto" });
  /** What was in the paste box when other prompts were chosen. */
  #replaced = "";
  #undo = el(
    "p.sv-changed",
    { hidden: true },
    "Your pasted prompts were replaced.",
    button("Undo", () => this.#paste(this.#replaced)),
  );
  #suites;
  #turn = 0;
  #timer = 0;
  #isListed = false;
  #host;
  #memory;

  /** @param {import("../page/host.js").Host} host @param {string} tab */
  constructor(host, tab) {
    this.#host = host;
    this.#memory = `${tab} prompts`;
    /** @type {string[]} */
    const suites = host.catalogue.suites;
    const options = suites.map((name) => el("option", { value: name }, `${name} suite`));
    this.#suites = el("select", options, el("option", { value: "", hidden: true }, "your own"));
    this.#suites.addEventListener("change", () => this.#choose({ suite: this.#suites.value }));
    this.#pasted.addEventListener("input", () => this.#paste(this.#pasted.value));
    const row = el(
      ".sv-picker",
      el("label", "Prompts", this.#suites),
      el("label.sv-wide", "Or paste your own, one a line", this.#pasted),
      host.fileButton("Or open a file", (file) => this.#choose(file)),
    );
    this.node = el("div", row, this.#undo, this.#reading);
    const kept = recall(this.#memory);
    /** Whether a choice came back from before a reload. A large file does not. */
    this.restored = kept !== null;
    if (kept && !kept.name) this.#pasted.value = kept.text ?? "";
    this.isCompared = this.restored && recall(`${this.#memory} compared`);
    this.#choose(kept ?? { suite: suites[0] }, 0, this.isCompared);
  }

  /** @param {boolean} isCompared */
  markCompared(isCompared) {
    this.isCompared = isCompared;
    remember(`${this.#memory} compared`, isCompared);
  }

  /** Those of a saved comparison. @param {object[]} prompts */
  adopt(prompts) {
    this.#choose({ text: JSON.stringify(prompts), name: "the comparison" }, 0, true);
  }

  /** @param {string} text */
  #paste(text) {
    this.#choose(text.trim() ? { text } : { suite: this.#host.catalogue.suites[0] }, TYPING_MS, false, true);
    if (this.#pasted.value !== text) this.#pasted.value = text;
  }

  /** The paste box holds text only while that is what will run. @param {Choice | Promise<Choice>} source */
  #choose(source, delay = 0, isCompared = false, isPasted = "text" in source && !source.name) {
    if (isPasted) this.#replaced = "";
    else if (this.#pasted.value.trim()) [this.#replaced, this.#pasted.value] = [this.#pasted.value, ""];
    this.#undo.hidden = !this.#replaced;
    const turn = ++this.#turn;
    this.markCompared(isCompared);
    this.choice = Promise.resolve(source); // a file that cannot be read is never stood in for by the last choice
    this.#suites.value = "suite" in source ? source.suite : "";
    const show = async () => {
      try {
        const choice = await this.choice;
        if (turn !== this.#turn) return;
        remember(this.#memory, choice);
        const reading = await this.#host.ask("prompts", { choice });
        if (turn === this.#turn) this.#draw(choice, reading);
      } catch (error) {
        const retry = button("Try again", show);
        const failure = el(".sv-error", { role: "alert" }, el("span", /** @type {Error} */ (error).message), retry);
        if (turn === this.#turn) fill(this.#reading, failure);
      }
    };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(show, delay);
  }

  /** @param {Choice} choice @param {any} reading */
  #draw(choice, reading) {
    const focused = this.#reading.contains(document.activeElement) && document.activeElement?.getAttribute("name");
    const controls = el(".sv-picker", this.#controls(choice, reading));
    if (reading.fault) fill(this.#reading, el("p.sv-error", { role: "alert" }, reading.fault), controls);
    else {
      const { count, most, notes } = reading;
      const over = count > most && `This server compares up to ${whole(most)}: set “Use at most”.`;
      const told = [over, ...notes].filter(Boolean).join(" ");
      fill(this.#reading, this.#list(choice, reading), told && el("p.sv-notes", told), controls);
    }
    if (focused) this.#reading.querySelector(`[name=${focused}]`)?.focus();
  }

  /** @param {Choice} choice @param {any} reading */
  #controls(choice, reading) {
    const change = (/** @type {{target: HTMLInputElement}} */ { target }) =>
      this.#choose({ ...choice, [target.name]: target.value });
    const limit = { type: "text", inputmode: "numeric", name: "limit", size: 5, placeholder: "all", onchange: change };
    const isOwn = !choice.suite && !(choice.text && choice.name);
    return [
      isOwn && readingControls(choice, reading, change),
      (reading.in_file > 6 || choice.limit) &&
        el("label", "Use at most", el("input", { ...limit, value: choice.limit })),
    ];
  }

  /** @param {Choice} choice @param {{count: number, in_file: number, conversations: number, first: Listed[]}} reading */
  #list(choice, { count, in_file: inFile, conversations, first }) {
    const turn = (/** @type {Turn} */ [role, text, more]) =>
      el(
        "p",
        role && el("b", `${role} `),
        el("bdi", text),
        more > 0 && el("span.sv-quiet", `… and ${counted(more, "more character")}`),
      );
    const rows = first.map(({ category, turns, messages, tools }, index) => {
      const parts = [messages && counted(messages, "message"), tools && counted(tools, "tool")].filter(Boolean);
      const size = parts.length > 0 && el("p.sv-quiet", parts.join(", "));
      return el("tr", el("td", String(index + 1)), el("td", category ?? ""), el("td", size, turns.map(turn)));
    });
    const from = choice.suite ? `the ${choice.suite} suite` : (choice.name ?? "your text");
    const what = counted(count, conversations === count ? "conversation" : "prompt");
    const spread = count < inFile ? ` of ${whole(inFile)}, spread over the categories,` : "";
    const list = el(
      "details",
      { open: this.#isListed },
      el("summary", `${what}${spread} from ${from}`),
      table("As read", ["No.", "Category", "Text"], rows),
      count > first.length && el("p.sv-quiet", `The first ${first.length} are shown.`),
    );
    list.addEventListener("toggle", () => {
      this.#isListed = list.open;
    });
    return list;
  }
}
