import assert from "node:assert/strict";
import test from "node:test";
import { Compared } from "../../../specviz/ui/static/js/compare/compared.js";

const advice = (draft) => ({ verdict: `Use ${draft}`, draft, caveats: ["One user."] });
const row = (draft, speedup, tied) => ({
  ...{ draft, speedup, draft_length: 4, raced: true, scored: true, tied_with: tied, advice: advice(draft) },
  ties: Object.fromEntries(tied.map((other) => [other, `These prompts cannot tell it apart from ${other}.`])),
  by_length: { 2: { draft_length: 2, speedup: speedup - 0.1, raced: false } },
});
const part = (prompt) =>
  JSON.stringify({
    answers: [{ prompt }],
    scores: ["a", "b"].map((draft) => ({ prompt, draft })),
    results: [{ prompt, draft: null }],
    skipped: [],
  });
const view = (parts, preference = ["b", "a"]) => ({
  head: JSON.stringify({ candidates: [{ name: "a" }, { name: "b" }] }),
  prompts: JSON.stringify([{ prompt: "one" }, { prompt: "two" }]),
  parts,
  figures: JSON.stringify({
    slices: [{ category: null, preference, rows: [row("b", 2, ["a"]), row("a", 1.9, ["b"])] }],
  }),
});
const choice = (changes) => ({ category: null, length: null, removed: new Set(), ...changes });

test("a later view adds only its new parts", () => {
  const compared = new Compared(view([part(0)]));
  compared.take(view([part(0), part(1)]));
  assert.deepEqual(compared.playable, [0, 1]);
});

test("a length that a row has no figure for shows none, and never its own length's", () => {
  const compared = new Compared(view([]));
  const at = (length) => compared.rows(choice({ length })).map(({ speedup, raced }) => [speedup, raced])[0];
  assert.deepEqual([null, 2, 3].map(at), [
    [2, true],
    [1.9, false],
    [null, false],
  ]);
});

test("removing the leader passes the decision on, and ends its ties", () => {
  const compared = new Compared(view([]));
  assert.match(compared.advice(choice()).caveats[0], /apart from a\./);
  assert.deepEqual(compared.advice(choice({ removed: new Set(["b"]) })), advice("a"));
});

test("a removed drafter leaves the saved file, and the plain lanes stay", () => {
  const { candidates, scores, results } = new Compared(view([part(0)])).document(new Set(["a"]));
  assert.deepEqual([candidates, scores, results.length], [[{ name: "b" }], [{ prompt: 0, draft: "b" }], 1]);
});

test("the decision is the preferred row's, which need not be the fastest", () => {
  assert.equal(new Compared(view([], ["a", "b"])).advice(choice()).draft, "a");
});

test("a saved file counts a removed drafter as tried, and gains no prompt by losing it", () => {
  const half = JSON.stringify({ ...JSON.parse(part(1)), scores: [{ prompt: 1, draft: "b" }] });
  const compared = new Compared(view([part(0), half]));
  const { removed, scores } = compared.document(new Set(["a"]));
  assert.deepEqual([removed, scores], [1, [{ prompt: 0, draft: "b" }]]);
  assert.deepEqual([compared.document().removed, compared.document().scores.length], [undefined, 3]);
});

test("a new stream starts its parts again", () => {
  const compared = new Compared({ ...view([part(0)]), stream: "first" });
  compared.take({ ...view([part(0), part(1)]), stream: "second" });
  assert.deepEqual(compared.playable, [0, 1]);
  compared.take({ ...view([part(1)]), stream: "third" });
  assert.deepEqual(compared.playable, [1]);
});

test("one prompt's file holds nothing of the others", () => {
  const { prompts, answers, scores } = new Compared(view([part(0), part(1)])).documentOf(1);
  assert.deepEqual([prompts, answers, scores.length], [[{ prompt: "two" }], [{ prompt: 0 }], 2]);
});
