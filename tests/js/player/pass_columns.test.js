import assert from "node:assert/strict";
import { test } from "node:test";
import { columnsOf } from "../../../specviz/ui/static/js/player/pass_columns.js";
import { step } from "../fixtures.js";

const kept = (letters) => [...letters].map((letter) => [letter, "accepted"]);
const pairs = ({ columns }) => columns.map(({ draft = "-", answer = "-" }) => draft + answer).join(" ");

test("a miss stands over its correction, and what follows it has no answer", () => {
  const { tokens } = step(...kept("a"), ["x", "rejected"], ["y", "discarded"], ["b", "correction"]);
  assert.equal(pairs(columnsOf(tokens, 6)), "aa xb y-");
});

test("a bonus has a column with no guess", () => {
  assert.equal(pairs(columnsOf(step(...kept("ab"), ["c", "bonus"]).tokens, 6)), "aa bb -c");
});

test("of a long pass the miss is shown, and the guesses before it become text", () => {
  const { tokens } = step(...kept("abcde"), ["x", "rejected"], ["y", "discarded"], ["f", "correction"]);
  const found = columnsOf(tokens, 3);
  assert.deepEqual([found.before, pairs(found), found.drafted], ["abc", "dd ee xf", 7]);
});

test("a guess that lenience kept stands over what the big model preferred", () => {
  const forgiven = { text: "x", outcome: "accepted", forgiven: true, target_top: [["a", 0.6]] };
  assert.equal(pairs(columnsOf([forgiven], 6)), "xa");
});
