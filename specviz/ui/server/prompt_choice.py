"""Parses a visitor's prompts: {suite}, {text} or {name, data}, with optional {column} and {encoding}. Never a path."""

import json
from collections.abc import Mapping
from typing import Any

from specviz import prompts
from specviz.errors import SpecvizError, quoted
from specviz.prompts import ENCODINGS, MOST_NAMES, ChoiceNeeded
from specviz.ui.server.limits import Limits, uploaded

MOST_LISTED = 200
LONGEST_LISTED = 20_000  # characters of one conversation, shared among its turns
MOST_TURNS = 200


def chosen(choice: Any, limits: Limits) -> list[prompts.Prompt]:
    return _limited(_parse(choice, limits).prompts, choice)


def describe(choice: Any, limits: Limits) -> dict[str, Any]:
    """The parsed prompts, as static/js/compare/prompt_picker.js previews them."""
    try:
        parsed = _parse(choice, limits)
        found = _limited(parsed.prompts, choice)
    except SpecvizError as error:
        return unreadable(error)
    return {
        "encodings": ENCODINGS,
        "most": limits.prompts,
        "count": len(found),
        "in_file": len(parsed.prompts),
        "conversations": sum(prompt.messages is not None for prompt in found),
        "first": [_listed(prompt) for prompt in found[:MOST_LISTED]],
        "columns": _columns(list(parsed.fields)),
        "notes": parsed.notes,
    }


def unreadable(error: SpecvizError) -> dict[str, Any]:
    """Why a file cannot be read, with the columns and encodings that the visitor can choose from to fix it."""
    choice, columns = (error.choice, list(error.columns)) if isinstance(error, ChoiceNeeded) else (None, [])
    return {"fault": str(error), "settled_by": choice, "columns": _columns(columns), "encodings": ENCODINGS}


def _parse(choice: Any, limits: Limits) -> prompts.PromptFile:
    if not isinstance(choice, dict) or not all(isinstance(value, str) for value in choice.values()):
        raise SpecvizError("Choose some prompts first.")
    column, encoding = choice.get("column") or None, choice.get("encoding") or None
    if "data" in choice:
        data = uploaded(choice["data"], limits)
        return prompts.parse_file(data, choice.get("name", ""), column, encoding)
    if "text" in choice:
        return prompts.parse_pasted(choice["text"], column)
    if choice.get("suite") not in prompts.suites():
        raise SpecvizError(f"The suites are: {', '.join(list(prompts.suites()))}.")
    return prompts.PromptFile(prompts=prompts.suites()[choice["suite"]])


def _limited(found: list[prompts.Prompt], choice: dict[str, str]) -> list[prompts.Prompt]:
    limit = choice.get("limit", "")
    if limit and not (limit.isdecimal() and len(limit) < 10 and int(limit) > 0):
        raise SpecvizError(f"How many prompts to use must be a whole number above zero, not {quoted(limit)}.")
    return prompts.spread(found, int(limit) if limit else None)


def _listed(prompt: prompts.Prompt) -> dict[str, Any]:
    messages = prompt.messages or ()
    turns = [(turn["role"], _turn_text(turn)) for turn in messages[-MOST_TURNS:]] or [("", prompt.prompt)]
    fits = sum(len(text) for _, text in turns) <= LONGEST_LISTED
    room = LONGEST_LISTED // (1 if fits else len(turns))
    return {
        "category": prompt.category and prompt.category[:60],
        "turns": [[role, text[:room], len(text[room:])] for role, text in turns],
        "messages": len(messages),
        "tools": len(prompt.tools or ()),
    }


def _turn_text(turn: Mapping[str, Any]) -> str:
    calls = turn.get("tool_calls")
    return " ".join(filter(None, [turn.get("content"), calls and json.dumps(calls, ensure_ascii=False)]))


def _columns(names: list[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if 0 < len(name) <= 100][:MOST_NAMES]
