// What suffix decoding starts from in a race: the visitor's own earlier answers, which only their browser holds.

import { inText } from "../lib/format.js";
import * as savedRuns from "../page/saved_runs.js";

/** @typedef {[prompt: string | object[], answer: string]} Answered */

const MOST_CHARACTERS = 200_000; // well inside what a public server takes

/** Oldest first. A prompt is a text, or a whole conversation's messages. @returns {Promise<Answered[]>} */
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
