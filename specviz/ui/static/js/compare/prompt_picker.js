// Chooses prompts, and shows them as the server reads them: see ui/server/prompt_choice.py.

import { button, el, fill, table } from "../lib/dom.js";
import { counted, whole } from "../lib/figures.js";
import { recall, remember } from "../page/memory.js";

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
  #preview = el(".sv-as-read");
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
  #turn = 0; // counts requests, so that a stale reply is ignored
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
    this.node = el("div", row, this.#undo, this.#preview);
    const kept = recall(this.#memory);
    /** Whether a choice was restored after a reload. A large file cannot be. */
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

  /** Selects the prompts of a saved comparison. @param {object[]} prompts */
  adopt(prompts) {
    this.#choose({ text: JSON.stringify(prompts), name: "the comparison" }, 0, true);
  }

  /** @param {string} text */
  #paste(text) {
    this.#choose(text.trim() ? { text } : { suite: this.#host.catalogue.suites[0] }, TYPING_MS, false, true);
    if (this.#pasted.value !== text) this.#pasted.value = text;
  }

  /** Choosing a suite or a file empties the paste box, with an Undo. @param {Choice | Promise<Choice>} source */
  #choose(source, delay = 0, isCompared = false, isPasted = "text" in source && !source.name) {
    if (isPasted) this.#replaced = "";
    else if (this.#pasted.value.trim()) [this.#replaced, this.#pasted.value] = [this.#pasted.value, ""];
    this.#undo.hidden = !this.#replaced;
    const turn = ++this.#turn;
    this.markCompared(isCompared);
    this.choice = Promise.resolve(source); // an unreadable file must fail the job, not reuse the last choice
    this.#suites.value = "suite" in source ? source.suite : "";
    const show = async () => {
      try {
        const choice = await this.choice;
        if (turn !== this.#turn) return;
        remember(this.#memory, choice);
        const parsed = await this.#host.ask("prompts", { choice });
        if (turn === this.#turn) this.#draw(choice, parsed);
      } catch (error) {
        const retry = button("Try again", show);
        const failure = el(".sv-error", { role: "alert" }, el("span", /** @type {Error} */ (error).message), retry);
        if (turn === this.#turn) fill(this.#preview, failure);
      }
    };
    clearTimeout(this.#timer);
    this.#timer = setTimeout(show, delay);
  }

  /** @param {Choice} choice @param {any} parsed */
  #draw(choice, parsed) {
    const focused = this.#preview.contains(document.activeElement) && document.activeElement?.getAttribute("name");
    const controls = el(".sv-picker", this.#controls(choice, parsed));
    if (parsed.fault) fill(this.#preview, el("p.sv-error", { role: "alert" }, parsed.fault), controls);
    else {
      const { count, most, notes } = parsed;
      const over = count > most && `This server compares up to ${whole(most)}: set “Use at most”.`;
      const remarks = [over, ...notes].filter(Boolean).join(" ");
      fill(this.#preview, this.#list(choice, parsed), remarks && el("p.sv-notes", remarks), controls);
    }
    if (focused) this.#preview.querySelector(`[name=${focused}]`)?.focus();
  }

  /** @param {Choice} choice @param {any} parsed */
  #controls(choice, parsed) {
    const change = (/** @type {{target: HTMLInputElement}} */ { target }) =>
      this.#choose({ ...choice, [target.name]: target.value });
    const limit = { type: "text", inputmode: "numeric", name: "limit", size: 5, placeholder: "all", onchange: change };
    const isOwn = !choice.suite && !(choice.text && choice.name);
    return [
      isOwn && parsingControls(choice, parsed, change),
      (parsed.in_file > 6 || choice.limit) &&
        el("label", "Use at most", el("input", { ...limit, value: choice.limit })),
    ];
  }

  /** @param {Choice} choice @param {{count: number, in_file: number, conversations: number, first: Listed[]}} parsed */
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

/**
 * Column and encoding selectors for an uploaded file: see `unreadable` in ui/server/prompt_choice.py.
 * @param {{column?: string, encoding?: string}} choice
 * @param {{columns?: string[], encodings?: string[], settled_by?: string | null}} parsed
 * @param {(event: {target: HTMLInputElement}) => void} onchange
 */
export function parsingControls(choice, { columns = [], encodings = [], settled_by: settledBy }, onchange) {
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
