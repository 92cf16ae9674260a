import assert from "node:assert/strict";
import { test } from "node:test";
import { Form, onFormEvent, updates } from "../../../specviz/ui/static/js/page/form.js";

const FIELDS = {
  prompt: { label: "Prompt", value: "a", type: "text", choices: null },
  draft: { label: "Draft", value: "small", type: "text", choices: ["small", "lookup"] },
  top_p: { label: "Top-p", value: 1, type: "number", choices: null },
  raw: { label: "Raw", value: false, type: "checkbox", choices: null },
};

test("a link's text becomes each field's type, and what a field cannot hold is named and left", () => {
  const form = new Form("one", FIELDS, () => {});
  assert.deepEqual(form.fill({ draft: "other", top_p: "0.5", raw: "True", device: "cuda" }), ["draft"]);
  assert.deepEqual(form.fill({ top_p: "Infinity" }), ["top_p"]);
  assert.deepEqual(form.values, { prompt: "a", draft: "small", top_p: 0.5, raw: true });
  assert.deepEqual(updates("one", ["prompt", "top_p"]), [{ __type__: "update" }, { __type__: "update", value: 0.5 }]);
});

test("a press that comes before the script is ready is not lost", () => {
  onFormEvent("two", "race", { prompt: "early" });
  onFormEvent("two", "change", { prompt: "early" });
  const raced = [];
  new Form("two", FIELDS, () => {}).listen({ race: ({ prompt }) => raced.push(prompt) });
  assert.deepEqual(raced, ["early"]);
});
