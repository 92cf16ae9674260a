// Mounts the Race tab: its player, examples, file buttons, links, live races and the presenter.

import { button, el, fill } from "../lib/dom.js";
import { examples, foldButton } from "../page/buttons.js";
import { changedSettings } from "../page/changed_settings.js";
import { inAddress, linkedView } from "../page/copy_link.js";
import { isFreshVisit } from "../page/memory.js";
import { Results } from "../page/results.js";
import { Status } from "../page/status.js";
import { yourRuns } from "../page/your_runs.js";
import { Race } from "../player/race.js";
import { present } from "../present/presenter.js";
import { describe, liveRace, ownAnswers } from "./live_race.js";
import { sharing } from "./sharing.js";
import { Stage } from "./stage.js";

// On auto, drafting soon stops for a prompt with low acceptance, and the audience would see no draft tokens.
const PRESENTER_DRAFT_LENGTH = "4";

/** @param {HTMLElement} root @param {import("../page/host.js").Host} host */
export async function mount(root, host) {
  const form = host.form("race");
  const status = new Status(root, "race");
  const anchor = (/** @type {[string, string]} */ [text, href]) =>
    el("a", { href, target: "_blank", rel: "noopener" }, text);
  const stage = new Stage(form, status, el("nav", { "aria-label": "More" }, host.catalogue.links.map(anchor)));
  const results = new Results({
    tab: "race",
    kind: "run",
    status,
    describe: (view) => describe(new Race(view)),
    draw: (view, origin, source) => stage.show(new Race(view), origin, source),
  });

  /** @param {string} name */
  const playRecording = (name) =>
    results.show({ recording: name }, async () => ({
      view: await host.ask("recording", { name }),
      origin: "Recording",
    }));
  /** @param {string} link */
  const openLink = (link) =>
    results.show({ link }, async () => ({ view: await linkedView("run", link), origin: "Shared run" }));
  /** @param {import("../page/form.js").Values} values */
  async function race(values) {
    const history = values.draft?.startsWith("suffix") ? await ownAnswers() : undefined;
    results.run(liveRace({ ...values, history }, stage, (raced, origin, live) => stage.show(raced, origin, {}, live)));
  }

  const choices = examples(host.catalogue.examples, results, playRecording);
  const files = sharing(host, results, stage, status);
  const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
  const presenter = presenting(host, (prompt) => {
    stage.fillForm({ prompt });
    const { values } = form;
    race(values.draft_length === "auto" ? { ...values, draft_length: PRESENTER_DRAFT_LENGTH } : values);
  });
  const more = [
    foldButton("More settings", byId("sv-race-settings")),
    foldButton("Save or share", files),
    yourRuns(results),
    button("Present", presenter.open),
  ];
  fill(byId("sv-race-bar").querySelector(".sv"), el(".sv-bar-row", choices, el(".sv-choices", more)), files);
  fill(root, changedSettings(form, ["prompt"]), status.node, stage.node);

  addEventListener("hashchange", () => {
    const link = inAddress("run");
    if (link !== null) openLink(link);
  });

  async function openAtFirst() {
    const query = Object.fromEntries(new URLSearchParams(location.search));
    const hasSettings = Object.keys(query).some((name) => Object.hasOwn(form.fields, name));
    const isLink = inAddress("run") !== null || "recording" in query || hasSettings;
    const followsLink = isLink && (isFreshVisit() || !form.restored);
    const [[first]] = host.catalogue.examples;
    const { link, recording = first } = followsLink
      ? { recording: query.recording, link: inAddress("run") }
      : (results.remembered ?? {});
    await stage.opening(followsLink || !(form.restored || form.touched), async () => {
      if (!followsLink && (await results.restoreKept())) return;
      if (link != null) await openLink(link);
      // If a link gives only a prompt, play no recording: it would be mistaken for that prompt's race.
      else if (followsLink ? !("prompt" in query) || "recording" in query : results.remembered || !form.restored)
        await playRecording(recording);
    });
    if (followsLink && hasSettings) stage.fillForm(query);
  }

  const opened = openAtFirst();
  form.listen({ race });
  await opened;
  presenter.openIfAsked();
}

/**
 * Opens the presenter, and keeps `?present=1` in the URL while it is open.
 * @param {import("../page/host.js").Host} host @param {(prompt: string) => void} raceLive
 */
function presenting(host, raceLive) {
  function open() {
    markUrl(true);
    present({ recording: (name) => host.ask("recording", { name }), raceLive, onclose: () => markUrl(false) });
  }
  return { open, openIfAsked: () => new URLSearchParams(location.search).get("present") === "1" && open() };
}

/** So that a reload in the middle of a talk returns to the talk. @param {boolean} isPresenting */
function markUrl(isPresenting) {
  const address = new URL(location.href);
  if (isPresenting) address.searchParams.set("present", "1");
  else address.searchParams.delete("present");
  history.replaceState(history.state, "", address);
}
