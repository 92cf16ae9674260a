// One prompt of a comparison in detail: a drafter's race in the player, and the answer marked up for each drafter.

import { button, el, fill, reveal } from "../lib/dom.js";
import { whole } from "../lib/figures.js";
import { chip, inText, marked } from "../lib/format.js";
import { Player } from "../player/player.js";
import { Race } from "../player/race.js";
import { marksOf } from "./drafter_marks.js";

/**
 * @typedef {import("./compared.js").Compared} Compared
 * @typedef {(log: string, lengths: Record<string, unknown>) => Promise<Record<string, any>>} Fetch  run views, by drafter
 */

const SETTLE_MS = 150; // debounce, so that dragging the slider fetches one race and not sixteen
const LONGEST_CATEGORY = 100; // LONGEST_NAME in analysis/comparison/evidence.py

export class CloserLook {
  #pickers = ["Prompt to play", "Prompt to look at"].map((label) => el("select", { "aria-label": label }));
  #title = el("h2");
  #remark = el("p.sv-quiet", { role: "status" });
  #playerHolder = el("div");
  #close = button("Close", () => this.#stop());
  stage = el(
    "section.sv-replay",
    { hidden: true },
    el("header", this.#title, this.#pickers[0], this.#close),
    this.#remark,
    this.#playerHolder,
  );
  #stack = el(".sv-stack");
  #legend = el(
    "p.sv-quiet",
    "Guesses that were ",
    marked("accepted"),
    ", and the target’s ",
    marked("correction"),
    " of each miss.",
  );
  #texts = el(".sv-card.sv-closer", el("header", this.#legend, this.#pickers[1]), this.#stack);
  /** @type {Player | null} */
  #player = null;
  /** The drafter in the player. @type {string | null} */
  #playing = null;
  /** The run view that is loaded in the player. @type {unknown} */
  #loaded = null;
  #prompt = 0;
  #listed = "";
  #turn = 0; // counts requests, so that a stale reply is ignored
  #timer = 0;
  /** @type {{key: string, views: Promise<Record<string, any>>} | null} */
  #fetched = null;
  #view;
  #fetch;

  /** @param {{compared: Compared | null, choice: import("./compared.js").Choice}} view @param {Fetch} [fetch] */
  constructor(view, fetch) {
    this.#view = view;
    this.#fetch = fetch;
    for (const picker of this.#pickers) {
      picker.addEventListener("change", () => {
        this.#prompt = +picker.value;
        this.#show();
      });
    }
  }

  reset() {
    [this.#prompt, this.#listed, this.#fetched] = [0, "", null];
    this.#stop();
    fill(this.#stack);
  }

  /** @param {string} draft @param {string} [category]  if given, plays that category's first prompt */
  async play(draft, category) {
    if (category !== undefined) this.#prompt = this.#promptsIn(category)[0] ?? this.#prompt;
    this.#playing = draft;
    this.stage.hidden = false;
    await this.#show(true);
  }

  /** Call this when the draft length, the category or the drafters change. */
  follow() {
    if (this.#playing && this.#view.choice.removed.has(this.#playing)) this.#stop();
    clearTimeout(this.#timer);
    if (this.#playing) this.#timer = setTimeout(() => this.#show(), SETTLE_MS);
  }

  texts() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#show(), SETTLE_MS);
    return this.#texts;
  }

  get #areTextsShown() {
    return this.#texts.checkVisibility();
  }

  #stop() {
    this.#player?.destroy();
    [this.#player, this.#playing, this.stage.hidden] = [null, null, true];
  }

  /** @param {string | null} category */
  #promptsIn(category) {
    const { playable, prompts } = /** @type {Compared} */ (this.#view.compared);
    const name = (/** @type {number} */ index) =>
      [...(prompts[index].category ?? "no category")].slice(0, LONGEST_CATEGORY).join("");
    return playable.filter((index) => category === null || name(index) === category);
  }

  /** @param {Compared} compared */
  #listPrompts(compared) {
    const own = this.#promptsIn(this.#view.choice.category);
    const indexes = own.length ? own : compared.playable;
    if (!indexes.includes(this.#prompt)) this.#prompt = indexes[0] ?? 0;
    const option = (/** @type {number} */ index) => {
      const { prompt, category } = compared.prompts[index];
      const flags = [category?.slice(0, 30), compared.whole.looping.includes(index) && "answer loops"].filter(Boolean);
      return el(
        "option",
        { value: index },
        `${index + 1}. ${flags.map((flag) => `[${flag}] `).join("")}${prompt.slice(0, 90)}`,
      );
    };
    for (const picker of this.#pickers) {
      if (this.#listed !== String(indexes)) fill(picker, indexes.map(option));
      picker.value = String(this.#prompt);
    }
    this.#listed = String(indexes);
  }

  /** @param {Compared} compared */
  #races(compared) {
    const rows = compared.rows(this.#view.choice).filter((row) => this.#areTextsShown || row.draft === this.#playing);
    const lengths = Object.fromEntries(rows.map((row) => [row.draft, row.draft_length]));
    if (compared.races || !this.#fetch) return JSON.parse(compared.races?.[this.#prompt] ?? "{}");
    const log = compared.logOf(this.#prompt);
    const key = JSON.stringify([this.#prompt, lengths, log.length]);
    if (this.#fetched?.key !== key) this.#fetched = { key, views: this.#fetch(log, lengths) };
    return this.#fetched.views;
  }

  /** If calls overlap, only the latest is drawn. @param {boolean} [afresh]  restarts even a race that is playing */
  async #show(afresh = false) {
    const { compared } = this.#view;
    if (!compared) return;
    const turn = ++this.#turn;
    this.#listPrompts(compared);
    try {
      const views = await this.#races(compared);
      if (turn !== this.#turn || compared !== this.#view.compared) return;
      if (this.#areTextsShown) this.#drawTexts(compared, views);
      if (this.#playing) this.#drawRace(compared, this.#playing, views[this.#playing], afresh);
    } catch (error) {
      if (turn !== this.#turn) return;
      this.#fetched = null;
      const failure = () =>
        el(".sv-error", { role: "alert" }, el("span", /** @type {Error} */ (error).message), retry());
      const retry = () => button("Try again", () => this.#show(true));
      this.#player?.destroy();
      this.#player = null;
      fill(this.#playing ? this.#playerHolder : this.#stack, failure());
    }
  }

  /** @param {Compared} compared @param {string} draft @param {any} view @param {boolean} afresh */
  #drawRace(compared, draft, view, afresh) {
    const length = view?.head.settings.draft_length;
    fill(this.#title, marksOf(compared, draft).key(), view && ` at a draft length of ${length}`);
    const wanted = this.#view.choice.length;
    const isOther = view && wanted !== null && wanted !== length;
    const absent = "There is no race to play for this drafter, prompt and length.";
    fill(this.#remark, !view && absent, isOther && "An exported page holds each drafter’s races at one length.");
    if (!view) {
      this.#player?.destroy();
      this.#player = null;
    } else if (afresh || this.#loaded !== view || !this.#player) {
      this.#loaded = view;
      this.#player ??= new Player();
      fill(this.#playerHolder, this.#player.node);
      this.#player.load(new Race(view), "From the comparison");
    }
    if (afresh) reveal(this.stage);
  }

  /** @param {Compared} compared @param {Record<string, any>} views */
  #drawTexts(compared, views) {
    const rows = compared.rows(this.#view.choice).filter((row) => Object.hasOwn(views, row.draft));
    const line = (/** @type {import("./compared.js").Row} */ row) => {
      const { name, key } = marksOf(compared, row.draft);
      const { steps } = views[row.draft].lanes.speculative;
      const tokens = steps.flatMap((/** @type {any} */ step) => step.tokens).filter(inText);
      const sample = tokens.map((/** @type {any} */ token) => marked(token.outcome, token.text));
      const missed = row.most_missed.map((/** @type {[string, number]} */ [label, count]) =>
        el("span", chip(label, "correction"), `×${whole(count)}`),
      );
      const play = button("Play", () => this.play(row.draft), { "aria-label": `Play ${name}` });
      return el(
        "div",
        el("div", el("h3", key()), play),
        el("p.sv-sample", { dir: "auto" }, sample),
        el("div", missed.length > 0 && el("p.sv-quiet", "Missed most, over all prompts"), el("p.sv-chips", missed)),
      );
    };
    fill(this.#stack, rows.length ? rows.map(line) : el("p", "There is no text to show for this prompt and length."));
  }
}
