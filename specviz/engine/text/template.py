"""Renders a conversation with a model's chat template.

Templates accept different message shapes, and silently drop what they do not support. So each shape is first rendered
with a unique tag in every turn, and the tags in the output show which turns survive. If no shape keeps every turn,
this is repeated with the fewest rewrites from `fitting` that help.
"""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from specviz.conversation import THINKING_SWITCHES, Conversation, Turn, fitting
from specviz.conversation.fitting import Fit
from specviz.engine.text.controls import Controls
from specviz.errors import SpecvizError, first_line

TAG = "Zq7tag{}Qz"  # only letters and digits, so that no template filter escapes or trims it
NO_SWITCH = "The thinking setting had no effect: it needs a chat template with a switch for it."
# The rewrites in the order in which they are applied, each with its note for the user.
FITS: dict[Fit, str] = {
    fitting.short_ids: "tool calls were given new ids",
    fitting.one_system_turn: "the system messages were joined at the start",
    fitting.joined: "messages in a row with one role were joined",
    fitting.one_call_a_turn: "each tool call was given a message of its own",
    fitting.no_system_turn: "the system prompt was put in the user's first message",
}


@dataclass(frozen=True)
class Shape:
    parts: bool  # content as a list of parts, rather than as text
    json_arguments: bool  # a call's arguments as JSON text, rather than as an object

    def of(self, turn: Turn) -> Turn:
        shaped = {**turn, "content": [{"type": "text", "text": turn["content"]}]} if self.parts else dict(turn)
        if "tool_calls" in turn:
            shaped["tool_calls"] = [self._call(call) for call in turn["tool_calls"]]
        if thought := turn.get("reasoning_content"):  # templates use different names for this field
            shaped["reasoning"] = thought
            if not (turn["content"] and "tool_calls" in turn):  # gpt-oss's template rejects all three together
                shaped["thinking"] = thought
        return shaped

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        arguments = call["function"]["arguments"] or "{}"
        arguments = arguments if self.json_arguments else _parsed(arguments)
        return {**call, "function": {**call["function"], "arguments": arguments}}


def apply(tokenizer: Any, controls: Controls, conversation: Conversation) -> tuple[str, list[str]]:
    """The rendered text, and notes on what the template changed or left out."""
    turns, tools, thinking = conversation.messages, controls.broken(conversation.tools), conversation.thinking
    fits, shape, missing = _best_fit(tokenizer, turns, tools, thinking)
    last_user = max(index for index, turn in enumerate(turns) if turn["role"] == "user")
    if last_user in missing:
        raise SpecvizError(
            "The model's chat template leaves the prompt out, so the model would never read it. Try a raw prompt."
        )
    # Special tokens are broken after shaping, since parsing a call's JSON arguments may unescape one.
    shaped = [{**controls.broken(shape.of(turn)), "role": turn["role"]} for turn in _fitted(turns, fits)]
    text = _run(tokenizer, shaped, tools, thinking)
    notes = [f"To suit the model's chat template, {', '.join(FITS[fit] for fit in fits)}."] if fits else []
    if any(turns[index]["role"] == "system" for index in missing):
        notes.append("The model's chat template leaves out the system prompt, so the model did not read it.")
    if others := [index for index in missing if turns[index]["role"] != "system"]:
        notes.append(
            f"The model's chat template leaves out all or part of {len(others):,} of the messages, from number "
            f"{others[0] + 1:,} on."
        )
    if tools and _also_gives(text, tokenizer, shaped, (), thinking):
        notes.append("The model's chat template leaves out the tools, so the model did not read them.")
    if thinking != "auto" and _also_gives(text, tokenizer, shaped, tools, "off" if thinking == "on" else "on"):
        notes.append(NO_SWITCH)
    return text, notes


def transcript(conversation: Conversation) -> tuple[str, list[str]]:
    """Renders a plain transcript, for when no chat template is used. A lone prompt is left as it is."""
    notes = [] if conversation.thinking == "auto" else [NO_SWITCH]
    if conversation.lone:
        return conversation.prompt, notes
    lines = [f"Tools: {json.dumps(conversation.tools, ensure_ascii=False)}"] if conversation.tools else []
    for turn in conversation.messages:
        calls = [json.dumps(call["function"], ensure_ascii=False) for call in turn.get("tool_calls", [])]
        said = [turn.get("reasoning_content"), turn["content"], *calls]
        lines.append(f"{turn['role'].title()}: " + "\n".join(filter(None, said)))
    return "\n\n".join([*lines, "Assistant:"]), [
        "With no chat template in use, the model read the conversation as a plain transcript.",
        *notes,
    ]


def _parsed(arguments: Any) -> Any:
    """Parses a call's arguments, which OpenAI logs as JSON text. Text that is not valid JSON is returned as it is."""
    try:
        value = json.loads(arguments)
        json.dumps(value, ensure_ascii=False).encode()  # raises if an escape decoded to a lone surrogate
    except (TypeError, ValueError, RecursionError):
        return arguments
    return value


def _best_fit(
    tokenizer: Any, turns: Sequence[Turn], tools: Sequence[dict[str, Any]], thinking: str
) -> tuple[list[Fit], Shape, list[int]]:
    """The rewrites that the template needs, followed by the result of `_best_shape` with them."""
    tagged = [_tagged(turn, index) for index, turn in enumerate(turns)]
    wanted = [_tags(json.dumps(turn)) for turn in tagged]
    failures = []

    def trial(fits: list[Fit]) -> tuple[list[Fit], Shape, list[int]] | None:
        try:
            return fits, *_best_shape(tokenizer, _fitted(tagged, fits), wanted, tools, thinking)
        except SpecvizError as error:
            failures.append(error)
            return None

    best = trial([])
    if best and not best[2]:
        return best
    fits: list[Fit] = []
    for fit in FITS:
        so_far = _fitted(tagged, fits)
        # If the template drops the system prompt without an error, do not move it: the model may not be trained on one.
        if fit(so_far) != so_far and not (best and fit is fitting.no_system_turn):
            fits.append(fit)
    fitted = trial(fits) if fits else None
    for fit in reversed(fits):  # undo each rewrite that is not needed
        fewer = trial([other for other in (fitted[0] if fitted else fits) if other is not fit])
        if fewer and (not fitted or len(fewer[2]) <= len(fitted[2])):
            fitted = fewer
    if not (found := [each for each in (best, fitted) if each]):
        raise failures[0]
    return min(found, key=lambda each: len(each[2]))


def _fitted(turns: Sequence[Turn], fits: list[Fit]) -> Sequence[Turn]:
    for fit in fits:
        turns = fit(turns)
    return turns


def _best_shape(
    tokenizer: Any, tagged: Sequence[Turn], wanted: list[set[str]], tools: Sequence[dict[str, Any]], thinking: str
) -> tuple[Shape, list[int]]:
    """The first shape that loses the fewest turns, and the indices of the turns whose `wanted` tags are missing."""
    tried: list[tuple[Shape, list[int], bool]] = []
    failures = []
    for shape in itertools.starmap(Shape, itertools.product((False, True), repeat=2)):
        shaped = [shape.of(turn) for turn in tagged]
        try:
            text = _run(tokenizer, shaped, tools, thinking)
        except SpecvizError as error:
            failures.append(error)
            continue
        shown = _tags(text)
        missing = [index for index, tags in enumerate(wanted) if not tags <= shown]
        arguments = (call["function"]["arguments"] for turn in shaped for call in turn.get("tool_calls", []))
        # A template that expects JSON text renders a dict as its Python repr.
        garbled = repr(next((held for held in arguments if held and isinstance(held, dict)), TAG)) in text
        tried.append((shape, missing, garbled))
        if not missing and not garbled:
            break
    if not tried:
        raise failures[0]
    return min(tried, key=lambda trial: (len(trial[1]), trial[2]))[:2]


def _tagged(turn: Turn, index: int) -> Turn:
    """Tags the content at its end, since a template may legitimately strip reasoning from its start."""
    tagged = dict(turn)
    if turn["content"].strip():
        tagged["content"] += TAG.format(index)
    if "tool_calls" in turn:
        calls = tagged["tool_calls"] = [dict(call) for call in turn["tool_calls"]]
        for number, call in enumerate(calls):
            tag = TAG.format(f"{index}call{number}")
            call["function"] = {**call["function"], "name": call["function"]["name"] + tag}
    return tagged


def _tags(text: str) -> set[str]:
    return set(re.findall(TAG.format(r"\d+(?:call\d+)?"), text))


def _also_gives(text: str, *arguments: Any) -> bool:
    try:
        return _run(*arguments) == text
    except SpecvizError:  # an error also shows that the template reads what was changed
        return False


def _run(tokenizer: Any, turns: list[Turn], tools: Sequence[dict[str, Any]], thinking: str) -> str:
    switch = {} if thinking == "auto" else dict.fromkeys(THINKING_SWITCHES, thinking == "on")
    try:
        return tokenizer.apply_chat_template(
            turns, tools=list(tools) or None, add_generation_prompt=True, tokenize=False, **switch
        )
    except Exception as error:  # a template can raise anything
        raise SpecvizError(f"The model's chat template failed ({first_line(error)}). Try a raw prompt.") from None
