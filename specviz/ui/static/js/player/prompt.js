// What a race was asked: the prompt, the conversation around it, and the text that the model read.

import { el } from "../lib/dom.js";
import { counted } from "../lib/figures.js";

/** @import {Race} from "./types.js" */
/** @typedef {{role: string, content?: string, tool_calls?: unknown[]}} Turn */

/**
 * @param {string} label
 * @param {unknown} content
 */
const scrolling = (label, content) =>
  el(".sv-passage", { tabindex: 0, role: "group", "aria-label": label, dir: "auto" }, content);

/** @param {Race} race */
export function whatWasAsked({ settings }) {
  /** @type {{prompt: string, raw?: boolean, messages?: Turn[], tools?: unknown[]}} */
  const { prompt, raw, messages = [], tools = [] } = settings;
  const label = raw ? "Text to continue" : "Prompt";
  const turns = [
    tools.length > 0 && el("p", el("b", "tools "), JSON.stringify(tools)),
    messages.map(({ role, content, tool_calls: calls }) =>
      el("p", el("b", `${role} `), el("bdi", content), calls && JSON.stringify(calls)),
    ),
  ];
  const size = [counted(messages.length || 1, "message"), tools.length && counted(tools.length, "tool")];
  return [
    el("b", label),
    scrolling("What was asked", prompt),
    (messages.length > 0 || tools.length > 0) &&
      el(
        "details.sv-fold",
        el("summary", `The whole conversation: ${size.filter(Boolean).join(", ")}`),
        scrolling("The whole conversation", turns),
      ),
  ];
}

/**
 * The prompt after the chat template. Older files and links lack it, but a raw prompt needs no template.
 * @param {Race} race
 */
export function whatWasRead({ head, settings }) {
  const text = head.rendered_prompt ?? (settings.raw ? settings.prompt : null);
  if (text === null) return null;
  return el(
    "details.sv-fold.sv-read",
    el("summary", `The text that the model read: ${counted(head.prompt_tokens, "token")}`),
    scrolling("The text that the model read", text),
  );
}
