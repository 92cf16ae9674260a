// The player beneath the form. If the Prompt box differs from the displayed race's prompt, the player shows its own.

import { el } from "../lib/dom.js";
import { UndoFill } from "../page/undo_fill.js";
import { Player } from "../player/player.js";
import { current } from "../player/race.js";

/** @typedef {import("../player/race.js").Race} Race */

export class Stage {
  #empty = el("p.sv-empty", { hidden: true }, "Press Race to run this prompt, or choose an example.");
  #other = el("p.sv-other", { hidden: true }, "The race below is of another prompt. Press Race to run yours.");
  #undo;
  #isOpening = false;
  #fillsForm = true;
  #promptAtOpening = "";
  #form;
  #status;

  /**
   * @param {import("../page/form.js").Form} form @param {import("../page/status.js").Status} status
   * @param {HTMLElement} links
   */
  constructor(form, status, links) {
    this.player = new Player({ fillsWindow: true, links: /** @type {any} */ (links) });
    this.#undo = new UndoFill(form);
    this.node = el("div", this.#undo.node, this.#empty, this.#other, this.player.node);
    form.addEventListener("change", () => this.#formChanged());
    this.#form = form;
    this.#status = status;
  }

  /** @returns {Race | null} */
  get race() {
    return this.player.race;
  }

  /**
   * While the page opens, a race is shown at its end, so that the first screen shows the result.
   * @param {boolean} fillsForm @param {() => Promise<void>} open
   */
  async opening(fillsForm, open) {
    [this.#isOpening, this.#fillsForm, this.#promptAtOpening] = [true, fillsForm, this.#form.values.prompt];
    await open();
    [this.#isOpening, this.#fillsForm] = [false, true];
    this.#empty.hidden = Boolean(this.race);
  }

  /** @param {Race} race @param {string} origin @param {import("../page/results.js").Source} source */
  show(race, origin, source, live = false) {
    const { prompt } = this.#form.values;
    const typedWhileOpening = this.#isOpening && prompt !== this.#promptAtOpening;
    // For a race started from this form, restore only the prompt, in case an example replaced it during the wait.
    const isFromForm = !Object.keys(source).length;
    if (isFromForm ? prompt === this.race?.settings.prompt : this.#fillsForm && !typedWhileOpening) {
      // An example or a race of two servers leaves the visitor's settings alone: its models may not be this server's.
      const onlyPrompt = isFromForm || source.recording || race.head.setup.served;
      const values = onlyPrompt ? { prompt: race.settings.prompt } : asFormValues(race);
      this.#undo.around(() => this.fillForm(values), { prompt: this.race?.settings.prompt });
    }
    Object.assign(race, { origin });
    this.#empty.hidden = true;
    this.player.load(race, origin, { live, finished: this.#isOpening && !live, prompt: false });
    this.#formChanged();
    current.set(race);
  }

  /** @param {boolean} live */
  grew(live) {
    const origin = live ? "Live" : "Your run";
    Object.assign(/** @type {Race} */ (this.race), { origin });
    this.player.grew(origin, live);
    if (!live) current.set(this.race);
  }

  /**
   * Fills the form, and reports any values that this server does not offer.
   * @param {import("../page/form.js").Values} values
   */
  fillForm(values) {
    const { fields } = this.#form;
    const lacking = this.#form
      .fill(values)
      .map((name) => `${fields[name].label} “${String(values[name]).slice(0, 80)}”`);
    if (lacking.length)
      this.#status.note(`This server does not offer ${lacking.join(" or ")}, so Race will use its own.`);
  }

  #formChanged() {
    const differs = Boolean(this.race) && this.race?.settings.prompt !== this.#form.values.prompt;
    this.#other.hidden = !differs;
    if (this.race) this.player.showPrompt(differs || Boolean(this.race.settings.messages));
  }
}

/** @param {Race} race */
function asFormValues({ settings }) {
  const [first] = settings.messages ?? [];
  // Sampled runs saved before draft_sampling existed used "paper".
  const rule = settings.temperature > 0 && { draft_sampling: "paper" };
  return { ...rule, ...settings, seed: settings.seed ?? "", system: first?.role === "system" ? first.content : "" };
}
