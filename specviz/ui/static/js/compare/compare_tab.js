// Mounts the Compare drafts tab: its pickers, examples, file buttons and comparison view.

import { el, fill } from "../lib/dom.js";
import { examples, foldButton } from "../page/buttons.js";
import { changedSettings } from "../page/changed_settings.js";
import { inAddress, linkedView } from "../page/copy_link.js";
import { isFreshVisit } from "../page/memory.js";
import { yourRuns } from "../page/your_runs.js";
import { saving } from "./saving.js";
import { Workspace } from "./workspace.js";

/** @type {[name: string, title: string][]} */
const RECORDINGS = [
  ["comparison", "Varied work"],
  ["tickets", "Similar tickets"],
];

/** @param {HTMLElement} root @param {import("../page/host.js").Host} host */
export async function mount(root, host) {
  const workspace = new Workspace(root, host, await host.ask("drafters"));
  const { results, status, view, form } = workspace;
  /** @param {string} name */
  const showRecording = (name) =>
    results.show({ recording: name }, async () => ({
      view: await host.ask("recorded_comparison", { name }),
      origin: "Recording",
    }));
  /** @param {string} link */
  const openLink = (link) =>
    results.show({ link }, async () => ({ view: await linkedView("comparison", link), origin: "Shared comparison" }));

  const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
  const slot = (/** @type {string} */ name) => byId(`sv-compare-${name}`).querySelector(".sv");
  const files = saving(host, results, view, status);
  const more = [
    foldButton("More settings", byId("sv-compare-settings")),
    foldButton("Save or open", files),
    yourRuns(results),
  ];
  fill(slot("drafters"), workspace.drafters.node);
  fill(slot("prompts"), workspace.prompts.node);
  fill(slot("history"), workspace.history.node);
  fill(slot("bar"), el(".sv-bar-row", el(".sv-choices", more), examples(RECORDINGS, results, showRecording)));
  fill(
    root,
    files,
    changedSettings(form, ["target"]),
    workspace.undo.node,
    workspace.sizes.node,
    status.node,
    view.node,
  );

  addEventListener("hashchange", () => {
    const link = inAddress("comparison");
    if (link !== null) openLink(link);
  });
  async function openAtFirst() {
    const linked = { link: inAddress("comparison"), recording: new URLSearchParams(location.search).get("comparison") };
    const followsLink = (linked.link ?? linked.recording) !== null && (isFreshVisit() || !results.remembered);
    if (!followsLink && ((await workspace.restore()) || results.source)) return;
    const { link, recording } = followsLink ? linked : (results.remembered ?? {});
    await (link != null ? openLink(link) : showRecording(recording ?? RECORDINGS[0][0]));
  }
  const opened = openAtFirst();
  form.listen({ compare: (values) => workspace.compare(values), sizes: (values) => workspace.checkSizes(values) });
  await opened;
}
