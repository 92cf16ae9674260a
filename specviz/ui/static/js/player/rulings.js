// Explains in words why each token of a pass was accepted or rejected, under the race's verification rule.

import { finePercent, fixed, percent } from "../lib/figures.js";
import { isUnknown, labelOf, visible } from "../lib/format.js";

/** @import {Token} from "./types.js" */
/** @typedef {{temperature: number, lenience: number, draft_sampling?: string, served?: unknown}} Settings */

/**
 * @param {Settings} settings
 * @returns {"top" | "paper" | "shared" | "greedy"} where "top" is for a race that does not sample
 */
export function ruleOf({ temperature, draft_sampling: sampling, served }) {
  if (!temperature) return "top";
  if (served) return "paper"; // a server does its own sampling, whatever the setting says
  return sampling === "shared" || sampling === "greedy" ? sampling : "paper";
}

/**
 * The explanation for one token. If the result has a `token`, it is displayed after the words.
 * @param {Token} token
 * @param {Token[]} pass all the tokens of the pass
 * @param {Settings} settings
 * @returns {{words: string, token?: Token}}
 */
export function ruling(token, pass, settings) {
  const rule = ruleOf(settings);
  const rolled = rule === "paper" && typeof token.chance === "number" && typeof token.target_prob === "number";
  const drew = rule === "shared" ? "With the random numbers that both share, the big model drew" : "The big model drew";
  const own = pass.at(-1);
  switch (token.outcome) {
    case "bonus":
      return { words: "Every guess held, so this last answer is free:", token };
    case "discarded": {
      const miss = pass.find(({ outcome }) => outcome === "rejected");
      const wrong = miss && !isUnknown(miss) ? `“${visible(labelOf(miss))}”` : "the rejected guess";
      return { words: `Useless: it continues from ${wrong}, which is not in the text.` };
    }
    case "accepted":
      if (rolled) return { words: odds(token, settings) + (token.forgiven ? " Only lenience accepted it." : "") };
      if (token.forgiven) {
        const close = `at ${percent(token.target_prob)} close enough for lenience`;
        return { words: `Not the big model’s ${rule === "top" ? "top choice" : "draw"}, but ${close}.` };
      }
      if (rule === "paper") return { words: "The big model accepted it." };
      return { words: rule === "top" ? "It is the big model’s top choice." : `${drew} the same token.` };
    case "rejected":
      if (rolled) {
        const leftover = "So the big model draws from the leftover, where it wanted more than the small one:";
        return { words: `${odds(token, settings)} ${leftover}`, token: own };
      }
      return { words: rule === "top" ? "The big model’s own answer is already here:" : `${drew} another:`, token: own };
    default:
      return { words: rule === "top" ? "The big model takes its top choice:" : "The big model draws:", token };
  }
}

/**
 * @param {Token} token
 * @param {Settings} settings
 */
function odds({ target_prob: target = 0, draft_prob: proposed, chance = 0, roll, outcome }, { lenience }) {
  const draft = `small model ${finePercent(proposed ?? 1)}`;
  const sum = `Big model ${finePercent(target)} ÷ ${lenience < 1 ? `(${draft} × ${lenience})` : draft}`;
  if (chance >= 1) return `${sum} is 1 or more, so it is always accepted.`;
  if (chance === 0) return "The big model gives it no chance at all.";
  // Use enough digits to distinguish the acceptance probability from the random draw, and from 0 and 1.
  const others = [0, 1, roll ?? 0];
  const digits = [2, 3].find((count) => others.every((other) => fixed(other, count) !== fixed(chance, count))) ?? 4;
  const stated = `${sum} is a chance of ${chance < 0.0001 ? "under 0.0001" : fixed(chance, digits)}.`;
  if (typeof roll !== "number") return stated;
  return `${stated} The roll, ${fixed(roll, digits)}, is ${outcome === "accepted" ? "under" : "not under"} it.`;
}
