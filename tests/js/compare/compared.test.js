import assert from "node:assert/strict";
import test from "node:test";
import { Compared } from "../../../specviz/ui/static/js/compare/compared.js";

const advice = (draft) => ({ verdict: `Use ${draft}`, draft, caveats: ["One user."] });
const row = (draft, speedup, tied) => ({
  ...{ draft, speedup, draft_length: 4, raced: true, scored: true, tied_with: tied, advice: advice(draft) },
  ties: Object.fromEntries(tied.map((other) => [other, `These prompts cannot tell it apart from ${other}.`])),
  by_length: { 2: { draft_length: 2, speedup: speedup - 0.1, raced: false } },
});
const view = (events, preference = ["b", "a"]) => ({
  header: '{"version":1}',
  prompts: JSON.stringify([{ prompt: "one" }, { prompt: "two" }]),
  events,
  figures: JSON.stringify({
    slices: [{ category: null, preference, rows: [row("b", 2, ["a"]), row("a", 1.9, ["b"])] }],
  }),
});
const choice = (changes) => ({ category: null, length: null, removed: new Set(), ...changes });

test("the log is that of the latest view, even one that began again", () => {
  const compared = new Compared(view([[0, '"a"']]));
  compared.take(
    view([
      [null, '"b"'],
      [1, '"c","d"'],
    ]),
  );
  assert.deepEqual(JSON.parse(compared.log()), { version: 1, prompts: compared.prompts, events: ["b", "c", "d"] });
});

test("a row has the figures of the chosen length", () => {
  const compared = new Compared(view([]));
  const at = (length) => compared.rows(choice({ length })).map(({ speedup, raced }) => [speedup, raced])[0];
  assert.deepEqual([null, 2].map(at), [
    [2, true],
    [1.9, false],
  ]);
});

test("removing the leader passes the decision on, and ends its ties", () => {
  const compared = new Compared(view([]));
  assert.match(compared.advice(choice()).caveats[0], /apart from a\./);
  assert.deepEqual(compared.advice(choice({ removed: new Set(["b"]) })), advice("a"));
});

test("the decision is the preferred row's, which need not be the fastest", () => {
  assert.equal(new Compared(view([], ["a", "b"])).advice(choice()).draft, "a");
});

test("one prompt's log holds nothing of the others", () => {
  const compared = new Compared(view([null, 0, 1].map((prompt) => [prompt, `"on ${prompt}"`])));
  const { prompts, events } = JSON.parse(compared.logOf(1));
  assert.deepEqual(prompts, [{ prompt: "" }, { prompt: "two" }]);
  assert.deepEqual(events, ["on null", "on 1"]);
});
