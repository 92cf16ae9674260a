"""Prompts in JSON and JSON Lines: finds the records, however they are wrapped."""

import json
import re
from collections.abc import Iterator
from typing import Any

from specviz.conversation import chat
from specviz.errors import SpecvizError, listed, quoted
from specviz.prompts import fields, json_text, tables, threads
from specviz.prompts.prompt import ChoiceNeeded, Json, Prompt, PromptFile
from specviz.prompts.threads import Record

PLURALS = ("prompts", "questions")
_VALUE_START = re.compile(r"\S")


def looks_like_json(text: str) -> bool:
    """Whether text with no JSON extension should be parsed as JSON. JSON followed by prose counts as plain text."""
    start = re.match(r'\s*(?=(\[\s*){0,2}\{\s*"[^"\n]*"\s*:|(\[\s*){1,2}"[^"\n]*"\s*[,\]])', text[:2000])
    if not start:
        return False
    json_text.count(text, PromptFile())
    try:
        end = json.JSONDecoder().raw_decode(text, start.end())[1]
    except json.JSONDecodeError as error:
        names = re.findall(r'"([^"\n]*)"\s*:', text[: min(error.pos, 2000)])
        spans_lines = "\n" in text[start.end() : error.pos].rstrip()
        return spans_lines or bool(fields.prompt_fields(names)) or text.rstrip().endswith(("]", "}"))
    except (RecursionError, ValueError):
        return True
    following = _VALUE_START.search(text, end)
    return not following or following[0] in '{[",'


def parse(text: str, parsed: PromptFile) -> Iterator[Prompt]:
    json_text.count(text, parsed)
    found = (each for line, value, whole in values(text) for each in _within(value, line, parsed, whole))
    return threads.prompts_of(found, parsed)


def values(text: str) -> Iterator[tuple[int, Any, bool]]:
    """Each top-level value with its line, and whether it is the whole file."""
    decoder, position, line, counted = json.JSONDecoder(parse_constant=lambda _: None), 0, 1, 0
    while start := _VALUE_START.search(text, position):
        first = not position
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            at = error.lineno if text[error.pos : error.pos + 1] not in ("", "{") else line
            raise SpecvizError(f"Line {at} is not valid JSON: {error.msg}.") from None
        except (RecursionError, ValueError):
            raise SpecvizError(f"Line {line} is JSON that is nested too deeply, or has too long a number.") from None
        yield line, value, first and not _VALUE_START.search(text, position)


def _within(
    value: Any, line: int, parsed: PromptFile, whole: bool, item: int = 0, depth: int = 0
) -> Iterator[Record | Prompt]:
    where = f"Item {item} of the list from line {line}" if item else f"Line {line}"
    if depth > fields.MOST_WRAPPERS:
        raise SpecvizError(f"{where} has no text for its prompt.")
    if isinstance(value, dict):
        record = fields.opened(fields.fields_of(value), parsed)
        items = None if chat.is_turn(value) else _records_in(dict(record), parsed, whole)
        if items is None:
            yield Record(where, record)
            return
    elif chat.is_conversation(value) and not _are_records(value, parsed, whole):
        yield fields.prompt_from(value, where, parsed)
        return
    elif isinstance(value, list):
        if value and all(_is_row(row) for row in value):
            yield from _rows(value, parsed)
            return
        items = iter(value)
    elif not isinstance(value, str):
        raise SpecvizError(f"{where} has no text for its prompt.")
    elif parsed.column is not None and depth <= 1:
        raise ChoiceNeeded(f"There is no column {quoted(parsed.column)}: the file is a list of texts.")
    else:
        yield fields.prompt_from([{"role": "user", "content": value}], where, parsed)
        return
    for number, each in enumerate(items, 1):
        yield from _within(each, line, parsed, False, number, depth + 1)


def _are_records(turns: list[Any], parsed: PromptFile, whole: bool) -> bool:
    """Whether a list of messages is really a table's rows, from many conversations. Rows have extra fields."""
    first = chat.keyed(turns[0])
    return whole and (parsed.column is not None or bool(first.keys() - chat.FIELDS - {"type"}) or "text" in first)


def _records_in(value: Json, parsed: PromptFile, whole: bool) -> Iterator[Any] | None:
    """The records of a wrapper or of a pandas frame. None if `value` is a record itself."""
    names = list(value)
    if isinstance(value.get("data"), list):
        columns = value.get("columns")
        if isinstance(columns, list) and all(isinstance(row, list) for row in value["data"]):  # orient="split"
            return (dict(zip(map(str, columns), row, strict=False)) for row in value["data"])
        if value.keys() <= {"name", "index", "data", "schema"}:  # a Series with orient="split", or orient="table"
            return iter([value["data"]] if all(map(_is_row, value["data"])) else value["data"])
    found = fields.claims(list(value.items()), parsed.column)
    if len(found) == 1 and chat.is_conversation(turns := value[names[found[0]]]):
        return iter(turns) if whole and threads.has_id(turns[0]) else None
    plural = [at for at in found if fields.key(names[at]) in PLURALS and _is_many(value[names[at]])]
    if len(found) > 1 and not plural:
        return None
    if found:
        if len(plural) > 1:
            raise _ambiguous([names[at] for at in plural])
        return _by_column(value, names[(plural or found)[0]], parsed)
    held = list(value.values())
    if held and all(isinstance(each, dict) and fields.prompt_fields(list(each), parsed.column) for each in held):
        return iter(held)  # orient="index"
    if held and all(name.isdigit() for name in names) and all(isinstance(each, str) for each in held):
        return iter(held)  # a series
    lists = [name for name in names if isinstance(value[name], list)]
    if len(lists) > 1 and not any(isinstance(item, dict) for name in lists for item in value[name][:1]):
        return None  # columns, none of which has a known name
    if len(lists) > 1:
        lists = [name for name in lists if any(isinstance(item, dict) for item in value[name][:1])]
    if len(lists) > 1 and parsed.column is None:
        raise _ambiguous(lists)
    if len(lists) != 1:
        return None
    # Strings under an unknown name may be a dialogue's turns, so they are prompts only at the file's top level.
    may_be_texts = whole and parsed.column is None and fields.key(lists[0]) not in fields.DIALOGUES | {"utterances"}
    if not may_be_texts and not any(isinstance(item, dict) for item in value[lists[0]][:1]):
        return None
    for name in names:
        parsed.met(name, name == lists[0])
    return iter(value[lists[0]])


def _ambiguous(lists: list[str]) -> ChoiceNeeded:
    fault = f"The file is ambiguous: {listed(lists)} could each be the list of prompts. Choose the column."
    return ChoiceNeeded(fault, lists)


def _is_many(value: Any) -> bool:
    return isinstance(value, list | dict) and not chat.is_conversation(value) and not chat.is_turn(value)


def _by_column(frame: Json, name: str, parsed: PromptFile) -> Iterator[Any] | None:
    """The rows of {"question": [...]} or of pandas' {"question": {"0": ...}}. Non-column values repeat in each row."""
    main = frame[name]
    if not _is_many(main) or not main:
        return None
    has_columns = any(isinstance(frame.get(other), list) for other in ("id", "category"))
    if fields.key(name) == "question" and fields.is_in_rounds(main) and not has_columns:
        return None
    labels: Any = range(len(main)) if isinstance(main, list) else main.keys()
    first = main[next(iter(labels))]
    if isinstance(main, list) and fields.key(name) in fields.CONVERSATIONS | {"turns"} and not isinstance(first, list):
        return None
    if isinstance(main, dict) and not _is_frame(frame, name):
        return None
    if isinstance(first, dict):  # a wrapper, such as {"prompts": [{...}]}
        for other in frame:
            if fields.key(other) != "category":
                parsed.met(other, other == name)
        shared = {other: held for other, held in frame.items() if fields.key(other) == "category"}
        return ({**shared, **main[at]} if isinstance(main[at], dict) else main[at] for at in labels)

    def cell(other: str, at: Any) -> Any:
        held = frame[other]
        if isinstance(held, dict) and isinstance(main, dict):
            return held.get(at)
        is_column = isinstance(held, list) and isinstance(main, list) and len(held) == len(main)
        return held[at] if is_column and not (fields.key(other) in fields.TOOLS and isinstance(held[0], dict)) else held

    tables.check_cells(len(frame) * len(main))
    return ({other: cell(other, at) for other in frame} for at in labels)


def _is_frame(frame: Json, name: str) -> bool:
    """Whether the keys of the object under `name` label rows, rather than the parts of one request."""
    labels = frame[name].keys()
    if not all(isinstance(held, dict) for held in frame.values()):
        return False
    aligned = len(frame) > 1 and all(held.keys() == labels for held in frame.values())
    return aligned or fields.key(name) in PLURALS or all(label.isdigit() for label in labels)


def _is_row(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(cell, dict | list) for cell in value)


def _rows(rows: list[list[Any]], parsed: PromptFile) -> Iterator[Prompt]:
    """Equal-length lists are table rows, as with orient="values". Otherwise each list is one user's turns."""
    if len(set(map(len, rows))) == 1:
        yield from tables.parse_cells(enumerate(rows, 1), parsed)
        return
    for number, turns in enumerate(rows, 1):
        yield fields.prompt_of([("turns", turns)], f"Row {number}", parsed)
