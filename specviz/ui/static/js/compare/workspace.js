// Keeps the form, the displayed comparison and the job consistent. While the form still matches the visitor's own
// comparison, the drafter checkboxes edit that comparison: ticking one adds a row, and clearing one hides its row.

import { asFieldValue } from "../page/form.js";
import { jobs } from "../page/jobs.js";
import { Results } from "../page/results.js";
import { Status } from "../page/status.js";
import { UndoFill } from "../page/undo_fill.js";
import { Compared } from "./compared.js";
import { ComparisonView } from "./comparison.js";
import { DrafterPicker } from "./drafter_picker.js";
import { HistoryPicker } from "./history_picker.js";
import { describe, liveComparison, OWN } from "./live_comparison.js";
import { PromptPicker } from "./prompt_picker.js";
import { askAbout, downloadSaved } from "./saving.js";
import { Sizes } from "./sizes.js";

/** @typedef {import("../page/form.js").Values} Values */

export class Workspace {
  sizes = new Sizes();
  /** This tab's job, until it first shows a result. If `known` > 0, it extends the displayed comparison.
   * @type {{values: Values, known: number, onshow: () => void} | null} */
  #pending = null;
  #isRestoring = false;
  #isRevising = false;

  /**
   * @param {HTMLElement} root @param {import("../page/host.js").Host} host
   * @param {import("./drafter_picker.js").Offered} offered
   */
  constructor(root, host, offered) {
    this.drafters = new DrafterPicker(
      offered,
      () => this.#draftersChanged(),
      (reason) => this.status.note(reason),
    );
    this.form = host.form("compare");
    this.undo = new UndoFill(this.form);
    this.status = new Status(root, "compare");
    this.prompts = new PromptPicker(host, "compare");
    this.history = new HistoryPicker(host);
    this.view = new ComparisonView({
      fetchRaces: (log, lengths) => askAbout("comparison_races", log, { lengths }),
      ontoggle: (draft, wanted) => this.#toggled(draft, wanted),
      carryOn: () => (this.results.source?.kept ? () => this.#extend(this.view.drafts) : null),
    });
    this.results = new Results({
      tab: "compare",
      kind: "comparison",
      status: this.status,
      describe: (opened) => describe(new Compared(opened)),
      draw: (opened, origin, source) => this.#opened(new Compared(opened), origin, Boolean(source.kept)),
      save: (log) => downloadSaved(log, this.status),
    });
    jobs.addEventListener("change", () => {
      if (jobs.busy) return;
      if (this.#pending) this.view.expect([]);
      this.#pending = null;
      this.#finishWithoutAdded();
    });
  }

  /** Restores the comparison that was displayed before a reload. @returns {Promise<boolean>} whether there was one */
  async restore() {
    await this.history.restore();
    this.#isRestoring = true;
    const found = await this.results.restoreKept();
    this.#isRestoring = false;
    return found;
  }

  /** @param {Values} values */
  compare(values) {
    const { choice } = this.prompts;
    const onshow = () => this.prompts.markCompared(this.prompts.choice === choice);
    return this.#withChoices(values, (all) => this.#run(all, 0, onshow));
  }

  /** @param {Values} values */
  checkSizes(values) {
    return this.#withChoices(values, (all) => this.sizes.check(all));
  }

  /** @param {Values} values @param {(values: Values) => void} start */
  #withChoices(values, start) {
    return this.status.attempt(async () => {
      start({ ...values, drafts: this.drafters.ticked, prompts: await this.prompts.choice });
    });
  }

  /** @param {Compared} compared @param {string} origin @param {boolean} isOwn */
  #opened(compared, origin, isOwn) {
    const { removed } = this.view.choice;
    this.view.load(compared, origin, { extended: this.#isRevising });
    if (this.#isRevising) return this.view.keepOnly(compared.drafts.filter((draft) => !removed.has(draft)));
    // A reload restores the form as the visitor left it, except for a prompt file that was too large to store.
    if (isOwn && !(this.#isRestoring && this.form.restored)) this.#fillForm(compared);
    else if (isOwn && !this.prompts.restored) this.prompts.adopt(compared.prompts);
    if (this.#isOfForm()) this.view.keepOnly(this.drafters.ticked);
  }

  /** @param {Compared} compared */
  #fillForm(compared) {
    const ran = compared.figures.form;
    this.undo.around(() => this.form.fill({ ...ran, seed: ran.temperature > 0 ? ran.seed : "" }));
    this.drafters.set(compared.drafts);
    this.prompts.adopt(compared.prompts);
  }

  /** The form values that the displayed comparison was run with. @returns {Values} */
  #asRun() {
    const ran = this.view.compared?.figures.form ?? {};
    return Object.fromEntries(Object.entries(ran).filter(([name]) => Object.hasOwn(this.form.fields, name)));
  }

  /** Whether the displayed comparison is the visitor's own and, apart from its drafters, still matches the form. */
  #isOfForm() {
    if (!this.results.source?.kept || !this.prompts.isCompared) return false;
    const { fields, values } = this.form;
    return Object.entries(this.#asRun()).every(
      ([name, ran]) =>
        (name === "seed" && !values.seed) || String(asFieldValue(fields[name], ran)) === String(values[name]),
    );
  }

  /** @param {string} draft @param {boolean} wanted */
  #toggled(draft, wanted) {
    const others = this.drafters.ticked.filter((other) => other !== draft);
    if (this.#isOfForm()) this.drafters.set(wanted ? [...others, draft] : others);
    this.#finishWithoutAdded();
  }

  /** If drafters were added to a finished comparison, then stopped and removed, marks it as finished again. */
  async #finishWithoutAdded() {
    const { compared } = this.view;
    const isDue = () =>
      this.view.compared === compared &&
      !(jobs.busy && jobs.job?.kind === "compare") &&
      this.view.drafts.every((draft) => compared?.state.finished_for.includes(draft));
    if (!compared || compared.state.finished || !isDue()) return;
    const finished = await askAbout("comparison_as_finished", compared.log()).catch(() => null);
    if (!finished || !isDue()) return;
    this.#isRevising = true;
    this.results.revise(finished); // draws synchronously, while #isRevising is set
    this.#isRevising = false;
  }

  #draftersChanged() {
    const [{ ticked }, pending] = [this.drafters, this.#pending];
    const lacks = (/** @type {string[]} */ drafts) => ticked.some((draft) => !drafts.includes(draft));
    if (pending && !pending.known) {
      if (lacks(pending.values.drafts)) this.#run({ ...pending.values, drafts: ticked }, 0, pending.onshow);
    } else if (this.#isOfForm() && this.view.compared) {
      const { drafts } = this.view.compared;
      const isAsked = pending && !lacks(pending.values.drafts) && this.view.awaited.every((d) => ticked.includes(d));
      this.view.keepOnly(ticked);
      if (isAsked) return;
      if (lacks(drafts)) this.#extend(ticked);
      else if (pending) jobs.stop();
      else this.#finishWithoutAdded();
    }
  }

  /** Extends the displayed comparison, keeping everything that it has measured. @param {string[]} drafts */
  #extend(drafts) {
    const compared = /** @type {Compared} */ (this.view.compared);
    this.#run({ drafts, earlier: compared.log() }, Math.max(1, compared.whole.prompts), () => {});
    this.view.expect(drafts.filter((draft) => !compared.drafts.includes(draft)));
  }

  /** @param {Values} values @param {number} known @param {() => void} onshow  called when it is first displayed */
  #run(values, known, onshow) {
    let isFirst = true;
    /** @param {Compared} compared @param {boolean} live */
    const show = (compared, live) => {
      this.#pending = null;
      this.view.load(compared, live ? "Live" : OWN, { live, extended: isFirst && known > 0 });
      if (isFirst) onshow();
      else this.#fillForm(compared); // the visitor has come back to it from another result
      isFirst = false;
      if (this.#isOfForm()) this.view.keepOnly(this.drafters.ticked);
    };
    const note = (/** @type {string} */ text) => this.status.note(text);
    this.sizes.hide();
    this.results.run(liveComparison({ ...values, history: this.history.file }, this.view, show, note, known));
    this.#pending = { values, known, onshow };
  }
}
