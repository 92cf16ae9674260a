"""Turns records into prompts. Records of one message each, as chat databases export, are grouped into conversations."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from specviz.conversation import chat
from specviz.conversation.chat import key
from specviz.errors import SpecvizError, quoted
from specviz.prompts import fields
from specviz.prompts.prompt import ChoiceNeeded, Json, Prompt, PromptFile

MOST_ROWS = 100_000
# These patterns match column names that `key` has normalised.
THREAD = re.compile(r"(conversation|conv|convo|chat|thread|session|dialog|dialogue|message tree) ?(id|uuid|no|number)?")
PLACE = re.compile(r"turn|(turn|message) (index|idx|no|number|order)|turn id|position|sequence|seq|order")
TIME = re.compile(r"timestamp|time|created|(created|sent) (at|date)|create time")
PARENT = re.compile(r"parent( message)? id")
SHARED = ("category", *fields.SYSTEM, *fields.TOOLS)  # apply to the whole conversation, whichever row has them


class Record(NamedTuple):
    where: str
    fields: fields.Fields


class Row(NamedTuple):
    where: str
    cells: Json  # the non-blank cells, by normalised column name


def prompts_of(found: Iterable[Record | Prompt], parsed: PromptFile) -> Iterator[Prompt]:
    rows: list[Row] = []
    names: dict[str, str] = {}  # normalised column name -> the file's spelling
    for each in found:
        if isinstance(each, Prompt):
            yield each
        elif (cells := _message_in(each, parsed, bool(rows))) is None:
            yield fields.prompt_of(each.fields, each.where, parsed)
        elif len(rows) == MOST_ROWS:
            raise SpecvizError(f"There are too many rows: the limit is {MOST_ROWS:,}.")
        else:
            rows.append(Row(each.where, cells))
            names |= {"content" if name == parsed.column else key(name): name for name, _ in each.fields}
    if rows:
        yield from _conversations(rows, names, parsed)


def has_id(turn: Any) -> bool:
    return any(map(THREAD.fullmatch, chat.keyed(turn)))


def _message_in(record: Record, parsed: PromptFile, follows_one: bool) -> Json | None:
    cells = {key(name): held for name, held in record.fields if held not in (None, "")}
    names = [name for name, _ in record.fields]
    if any(fields.holds_turns(cells.get(name)) for name in fields.DIALOGUES):
        return None
    if parsed.column is not None:
        chosen = fields.prompt_fields(names, parsed.column)
        if not chosen or not (chat.role_of(cells) or (follows_one and chat.speaker(cells))):
            return None
        cells["content"] = cells.pop(key(names[chosen[0]]), "")
        return cells
    if chat.is_turn(cells) and not cells.keys() & (fields.TIERS[0] | fields.TIERS[1]):
        return cells
    if follows_one and (chat.speaker(cells) or not fields.claims(record.fields, None) or has_id(cells)):
        return cells  # includes a message with no text or role, which `chat.messages` will report
    if "role" in cells and chat.role_of(cells) in ("assistant", "tool"):
        raise ChoiceNeeded(
            f"{record.where} is a message with the role {quoted(cells['role'])}, and no prompt. Choose the column "
            "that holds the messages.",
            names,
        )
    return None


def _conversations(rows: list[Row], names: dict[str, str], parsed: PromptFile) -> Iterator[Prompt]:
    thread = _thread_column(rows, names)
    order = next((name for pattern in (PLACE, TIME) for name in names if pattern.fullmatch(name)), "")
    used = {thread, order, chat.speaker(rows[0].cells), *SHARED, *chat.FIELDS}
    for name, spelt in names.items():
        parsed.met(spelt, name in used)
    groups: dict[Any, list[Row]] = {}
    only_questions = not thread and all(chat.role_of(row.cells) == "user" for row in rows)
    label = None
    for number, row in enumerate(rows):
        label = number if only_questions else str(row.cells.get(thread, label)).strip()  # a blank means "as above"
        groups.setdefault(label, []).append(row)
    for label, group in groups.items():
        where = f"{group[0].where}, conversation {quoted(label)}," if thread else group[0].where
        for parent in filter(PARENT.fullmatch, names):
            parents = [str(row.cells[parent]) for row in group if parent in row.cells]
            if len(set(parents)) < len(parents):
                raise SpecvizError(
                    f"{where} branches: several messages have the same {quoted(names[parent])}. Keep one branch."
                )
        turns = [_turn(row, parsed) for row in _in_order(group, order)]
        shared = {names[name]: held for row in reversed(group) for name, held in row.cells.items() if name in SHARED}
        yield fields.with_the_rest([("", turns), *shared.items()], 0, where, parsed)


def _thread_column(rows: list[Row], names: dict[str, str]) -> str:
    """The `key` of the conversation id column, or "" if there is none. Raises if another column may be the id."""
    if named := [name for name in names if THREAD.fullmatch(name)]:
        return min(named, key=lambda name: name.startswith("session"))  # a session may hold several conversations
    ids = [str(row.cells["id"]) for row in rows if "id" in row.cells]
    if len(set(ids)) < len(ids):
        return "id"
    roles = [chat.role_of(row.cells) for row in rows]
    if set(roles) == {"user"}:
        return ""
    for name in rows[0].cells:
        if name not in chat.FIELDS and not PLACE.fullmatch(name) and not TIME.fullmatch(name):
            values = [row.cells.get(name) for row in rows]
            starts = [at for at in range(1, len(rows)) if values[at] not in (None, values[at - 1])]
            if starts and all(roles[at] in ("system", "user") and roles[at - 1] != "system" for at in starts):
                raise SpecvizError(
                    f"Each row is a message, and {quoted(names[name])} may say which conversation it is from. If so, "
                    "name that column conversation_id. If not, remove it."
                )
    return ""


def _in_order(rows: list[Row], order: str) -> list[Row]:
    """Sorts by a column of numbers or ISO times. Ties keep file order, reversed if the file lists the newest first."""
    for rank in (float, lambda text: datetime.fromisoformat(text).timestamp()):
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            ranks = [rank(row.cells[order]) for row in rows]
            places = range(len(rows))
            newest_first = ranks[0] > ranks[-1] and all(a >= b for a, b in itertools.pairwise(ranks))
            return [rows[at] for at in (reversed(places) if newest_first else sorted(places, key=ranks.__getitem__))]
    return rows


def _turn(row: Row, parsed: PromptFile) -> Json:
    who = chat.speaker(row.cells)
    if not who and "type" in row.cells:  # an item of the Responses API
        return row.cells
    turn = {name: held for name, held in row.cells.items() if name in chat.FIELDS or name == who}
    for name, held in turn.items():
        if name in (*chat.CALLS, "parts"):
            turn[name] = None if held == "[]" else fields.json_in(held, row.where, parsed)
        elif name in chat.CONTENTS:
            turn[name] = str(held) if isinstance(held, int | float) else fields.as_parts(held, parsed)
    return turn
