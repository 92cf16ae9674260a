// Two rules for verifying a sampled draft token at one position: shared noise, and the paper's rejection sampling.
// The engine's are described in engine/decoding/rejection_sampling.py.

/** @typedef {{target: number[], draft: number[]}} Odds each model's probability of the same few tokens */
/** @typedef {{token: number, kept: boolean}} Draw the sampled token, and whether it is the accepted draft token */

/** @param {number[]} numbers */
export const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);

/**
 * With Exp(1) noise, argmax(p / noise) samples exactly from p, even if another model uses the same noise.
 * @param {number[]} shares
 * @param {number[]} noise exponential, one for each token
 */
function pick(shares, noise) {
  const scores = shares.map((share, at) => share / noise[at]);
  return scores.indexOf(Math.max(...scores));
}

/**
 * @param {number[]} shares
 * @param {() => number} random
 */
const noiseFor = (shares, random) => shares.map(() => Number.MIN_VALUE - Math.log(1 - random()));

export const RULES = {
  shared: {
    /** @type {(odds: Odds, random: () => number) => Draw} */
    draw({ target, draft }, random) {
      const noise = noiseFor(target, random);
      const token = pick(target, noise);
      return { token, kept: token === pick(draft, noise) };
    },
    /** @type {(odds: Odds) => number} */
    chanceOfKeeping: ({ target, draft }) =>
      total(
        target.map((share, at) =>
          share && draft[at]
            ? 1 / total(target.map((rival, other) => Math.max(rival / share, draft[other] / draft[at])))
            : 0,
        ),
      ),
  },
  paper: {
    /** @type {(odds: Odds, random: () => number) => Draw} */
    draw({ target, draft }, random) {
      const drafted = pick(draft, noiseFor(draft, random));
      if (random() < target[drafted] / draft[drafted]) return { token: drafted, kept: true };
      const leftover = target.map((share, at) => Math.max(0, share - draft[at]));
      return { token: pick(leftover, noiseFor(leftover, random)), kept: false };
    },
    /** @type {(odds: Odds) => number} */
    chanceOfKeeping: ({ target, draft }) => total(target.map((share, at) => Math.min(share, draft[at]))),
  },
};
