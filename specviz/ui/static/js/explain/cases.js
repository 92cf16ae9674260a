// Finds, in a run, a case that has something to show for each exhibit.

import { labelOf } from "../lib/format.js";
import { RULES } from "./rules.js";

/** @typedef {import("../player/types.js").Race} Race */
/** @import {Choices} from "../player/types.js" */
/** @typedef {import("../player/types.js").Token & {draft_top?: Choices}} Token */

/**
 * @param {Race} race
 * @param {"plain" | "speculative"} lane
 * @returns {Token[][]}
 */
const passesOf = (race, lane) => race.lanes[lane].steps.map((/** @type {{tokens: Token[]}} */ step) => step.tokens);

/** @param {string} label */
export const isWord = (label) => /^ \p{L}+$/u.test(label);

/** @param {Token} token */
const wasJudged = ({ outcome }) => outcome === "accepted" || outcome === "rejected";

/**
 * Whether it ran to its end on this engine, with guesses made and timed.
 * @param {Race | null} race
 */
export const canExplain = (race) =>
  race?.lanes.plain.steps.length > 8 &&
  Object.values(race?.reading.ends).every((end) => end.stop_reason !== "stopped") &&
  [race?.reading.draft_cost, race?.reading.alpha].every(Number.isFinite) &&
  !race?.head.setup.served &&
  !race?.head.reconstructed &&
  !race?.reading.retimed;

/**
 * The first of `races` in which `find` has a case.
 * @template T
 * @param {Race[]} races
 * @param {(race: Race) => T | undefined} find
 */
export function firstCase(races, find) {
  for (const race of races) {
    const found = find(race);
    if (found !== undefined) return { race, found };
  }
  throw new Error("No recording has a case for one of the exhibits.");
}

/** @param {number} index */
const ifFound = (index) => (index < 0 ? undefined : index);

/**
 * An early plain pass, where the model had a real choice of word.
 * @param {Race} race
 */
export const openChoice = (race) =>
  ifFound(
    passesOf(race, "plain").findIndex(
      ([token], index) => index > 1 && index < 12 && isWord(token.text) && (token.target_top?.[1]?.[1] ?? 0) > 0.1,
    ),
  );

/**
 * A pass whose first three guesses were the target's own top choices.
 * @param {Race} race
 */
export const threeRight = (race) =>
  ifFound(
    passesOf(race, "speculative").findIndex(
      (tokens, index) =>
        index > 0 &&
        tokens.length > 3 &&
        tokens
          .slice(0, 3)
          .every(
            (token) =>
              token.outcome === "accepted" && token.target_top?.[0]?.[0] === labelOf(token) && isWord(token.text),
          ),
    ),
  );

/**
 * Three guesses in whole words, of which the second failed, and the four words that the target wrote there.
 * @param {Race} race
 */
export function oneMiss(race) {
  const passes = passesOf(race, "speculative");
  for (const [index, tokens] of passes.entries()) {
    const from = tokens.findIndex(({ outcome }) => outcome === "rejected") - 1;
    if (from < 0 || tokens[from + 2]?.outcome !== "discarded") continue;
    const written = [tokens.slice(from), ...passes.slice(index + 1, index + 4)].flat();
    const answers = written.filter(({ outcome }) => outcome !== "rejected" && outcome !== "discarded").slice(0, 4);
    const guesses = tokens.slice(from, from + 3);
    if (answers.length < 4 || ![...guesses, ...answers.slice(0, 2)].every((token) => isWord(labelOf(token)))) continue;
    const before =
      race.textBefore("speculative", index) +
      tokens
        .slice(0, from)
        .map((token) => token.text)
        .join("");
    return { before, guesses: guesses.map(labelOf), answers: answers.map(labelOf) };
  }
  return undefined;
}

/**
 * Both models' probabilities at each judged guess. They are whole only if top-k left no more than were recorded.
 * @param {Race} race
 */
export const oddsOf = (race) =>
  passesOf(race, "speculative").flatMap((tokens, index) =>
    tokens.flatMap((token, position) => {
      if (!wasJudged(token) || !token.draft_top) return [];
      const tops = [new Map(token.target_top), new Map(token.draft_top)];
      const labels = [...new Set(tops.flatMap((top) => [...top.keys()]))];
      const [target, draft] = tops.map((top) => labels.map((label) => top.get(label) ?? 0));
      return [{ index, position, labels, target, draft }];
    }),
  );

/**
 * The position that best shows a rule at work: the models overlap, but far from wholly.
 * @param {ReturnType<typeof oddsOf>} positions
 */
export function disagreement(positions) {
  /** @param {(typeof positions)[number]} odds */
  const flaw = (odds) => Math.abs(RULES.paper.chanceOfKeeping(odds) - 0.6) + Math.max(...odds.target) / 2;
  return positions.filter(({ position }) => position === 0).sort((a, b) => flaw(a) - flaw(b))[0];
}

/**
 * Guesses that were not the target's first choice, by how likely it found them beside that choice: closest first.
 * @param {Race} race
 */
export const nearMisses = (race) =>
  passesOf(race, "speculative")
    .flatMap((tokens, index) =>
      tokens.flatMap((token, position) => {
        const [favourite, share] = token.target_top?.[0] ?? [];
        if (!share || token.target_prob === undefined || !(token.outcome === "rejected" || token.forgiven)) return [];
        const before =
          race.textBefore("speculative", index) +
          tokens
            .slice(0, position)
            .map((kept) => kept.text)
            .join("");
        return [{ before, guess: labelOf(token), favourite, closeness: token.target_prob / share }];
      }),
    )
    .sort((a, b) => b.closeness - a.closeness);

/**
 * The `count` misses on either side of the line that `lenience` draws, and how many it keeps in all.
 * @template {{closeness: number}} Miss
 * @param {Miss[]} misses closest first
 * @param {number} lenience
 * @param {number} count
 */
export function aroundTheLine(misses, lenience, count) {
  const kept = lenience < 1 ? misses.filter(({ closeness }) => closeness >= lenience).length : 0;
  const from = Math.max(0, Math.min(kept - count / 2, misses.length - count));
  return { kept, nearest: misses.slice(from, from + count).map((miss, at) => ({ ...miss, isKept: from + at < kept })) };
}

/**
 * The last words of a text: enough to place what follows.
 * @param {string} text
 */
export const lastWords = (text, count = 2) => text.trim().split(/\s+/).slice(-count).join(" ").slice(-24);
