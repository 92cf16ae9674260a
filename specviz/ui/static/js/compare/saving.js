// Ways for the comparison on show to leave the page, less any drafters that were removed, and for another to come in.

import { button, el } from "../lib/dom.js";
import { download, toBase64 } from "../page/bytes.js";
import { addressWith, copyLink, holding } from "../page/copy_link.js";
import { ask } from "../page/server.js";

/** The server keeps nothing, so a question about a comparison brings it along. @param {string} what @param {object} document */
export const askAbout = async (what, document, details = {}) =>
  ask(what, { data: await toBase64(new Blob([JSON.stringify(document)])), ...details });

/**
 * @param {import("../page/host.js").Host} host @param {import("../page/results.js").Results} results
 * @param {import("./comparison.js").ComparisonView} view @param {import("../page/status.js").Status} status
 */
export function saving(host, results, view, status) {
  /** @param {(document: object) => unknown} action */
  const withDocument = (action) => () => {
    const document = view.compared?.document(view.choice.removed);
    return document ? status.attempt(() => action(document)) : status.note("There is no comparison yet.");
  };
  const save = withDocument((document) => download("specviz-comparison.json", JSON.stringify(document)));
  const exportCsv = withDocument(async (document) => {
    const shown = { category: view.compared?.slice(view.choice).category, length: view.choice.length };
    download("specviz-comparison.csv", await askAbout("comparison_csv", document, shown));
  });
  const exportPage = withDocument(async (document) => {
    const origin = results.source?.recording ? "Recording" : "Exported comparison";
    const comparison = await askAbout("comparison_export", document);
    download("specviz-comparison.html", await host.offlinePage({ comparison, origin }));
  });
  /** Without its races' steps it keeps every figure, and they are rebuilt from the scores. @param {object} document */
  async function link(document) {
    const [recording, address] = [results.source?.recording, addressWith({ tab: "compare" })];
    if (recording && !view.choice.removed.size) return { link: addressWith({ tab: "compare", comparison: recording }) };
    const whole = await holding(address, "comparison", document);
    if (whole) return { link: whole };
    const lacks =
      "To fit, it leaves out the steps of the races: every figure stays, but the races play as reconstructed.";
    return { link: await holding(address, "comparison", await askAbout("comparison_without_steps", document)), lacks };
  }
  const [copy, byHand] = copyLink("comparison", status, exportPage, async () =>
    view.compared ? link(view.compared.document(view.choice.removed)) : undefined,
  );
  return el(
    ".sv-choices.sv-folded",
    { id: "sv-compare-files" },
    copy,
    button("Export HTML", exportPage),
    button("Export CSV", exportCsv),
    button("Download", save),
    host.fileButton("Open a comparison", (file) => results.openFile(file)),
    byHand,
  );
}
