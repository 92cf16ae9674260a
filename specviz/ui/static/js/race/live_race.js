// A live race: the history that is sent with it, and the stream that comes back (see ui/server/live_race.py).

import { inText } from "../lib/format.js";
import * as savedRuns from "../page/saved_runs.js";
import { Race } from "../player/race.js";

/** @typedef {[prompt: string | object[], answer: string]} Answered */

const MOST_CHARACTERS = 200_000; // of history: well under a public server's limit

/**
 * The history for suffix decoding: the visitor's own earlier answers, oldest first, which only their browser stores. A
 * prompt is a text, or a conversation's messages.
 * @returns {Promise<Answered[]>}
 */
export async function ownAnswers() {
  /** @type {Answered[]} */
  const found = [];
  let size = 0;
  for (const { id, origin } of await savedRuns.list("run").catch(() => [])) {
    const kept = origin === "Your run" && (await savedRuns.load(id));
    if (!kept) continue;
    const { settings, speculative } = JSON.parse(kept.text);
    const tokens = speculative.steps.flatMap((/** @type {any} */ step) => step.tokens).filter(inText);
    const answer = tokens.map((/** @type {{text: string}} */ { text }) => text).join("");
    const prompt = settings.messages ?? settings.prompt;
    size += JSON.stringify(prompt).length + answer.length;
    if (size > MOST_CHARACTERS) break;
    if (answer.trim()) found.unshift([prompt, answer]);
  }
  return found;
}

/** Labels that distinguish races with the same prompt and model. @param {Race} race */
function distinctions({ head: { setup }, settings, reading }) {
  const conditions = reading.verdict.conditions.map((/** @type {{text: string}} */ { text }) => text);
  const servers = `${setup.target_path} against ${setup.draft_path}`;
  return [
    ...conditions,
    setup.served ? servers : settings.draft_length !== "auto" && `draft length ${settings.draft_length}`,
  ];
}

/** @param {Race} race @returns {import("../page/results.js").Description} */
export const describe = (race) => ({
  title: race.settings.prompt,
  detail: [!race.stopped && race.reading.verdict.headline, ...distinctions(race), race.label]
    .filter(Boolean)
    .join(" · "),
  partial: race.stopped,
  document: race.document(),
});

/**
 * @param {object} values @param {import("./stage.js").Stage} stage
 * @param {(race: Race, origin: string, live: boolean) => void} show
 * @returns {import("../page/results.js").Live}
 */
export function liveRace(values, stage, show) {
  /** @type {Race} */
  let race;
  let taken = 0;
  return {
    kind: "race",
    doing: "Racing",
    origin: "Your run",
    values,
    take({ head, reading, steps }) {
      if (!steps.length) return false; // keep showing the previous result until there is a step
      race ??= new Race({ head: JSON.parse(head), lanes: undefined, reading: null });
      race.reading = JSON.parse(reading);
      for (; taken < steps.length; taken++) {
        const [lane, step, point] = JSON.parse(steps[taken]);
        race.add(lane, step, point);
      }
      return true;
    },
    draw: ({ fresh, live }) => (fresh ? show(race, live ? "Live" : "Your run", live) : stage.grew(live)),
    describe: () => describe(race),
  };
}
