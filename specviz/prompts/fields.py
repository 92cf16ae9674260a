"""Turns one record or row into a prompt, by finding its question, context, system prompt, tools and category."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from specviz.conversation import chat
from specviz.conversation.chat import key
from specviz.errors import SpecvizError, listed, quoted
from specviz.prompts import json_text
from specviz.prompts.prompt import ChoiceNeeded, Json, Prompt, PromptFile

CONVERSATIONS = {"messages", "conversation", "conversations"}
DIALOGUES = CONVERSATIONS | {"contents", "dialog", "dialogue", "chat", "chat messages", "input messages"}
# Names for the prompt's field, best tier first. The last resort is a name with one of PROMPT_WORDS: "User message".
TIERS = (
    {"prompt", "prompts", "question", "questions", "turns"},
    {"instruction", "problem"},
    {"text", "input", "query"},
)
PROMPT_WORDS = {"prompt", "question", "instruction", "instructions", "problem", "text", "input", "query", "message"}
OTHER_WORDS = {"user", "users", "customer", "human", "the", "full", "statement", "content", "body"}
CONTEXTS = ("input", "context", "passage")  # appended to the prompt, as in Alpaca and Dolly
HISTORY = ("history", "chat history", "conversation history", "message history", "previous messages")
SYSTEM = ("system", "system prompt", "system message", "system instruction", "system instructions", "preamble")
TOOLS = ("tools", "functions", "function")
# Fields in which batch files and logs nest the request, and in which a request nests its tools and system prompt.
REQUESTS = ("proxy server request", "request", "request body", "body", "params", "model input", "input body json")
SETTINGS = ("tool config", "config", "model parameters")
ELSEWHERE = ("previous response id", "cached content", "input body s3path")  # refer to content that is not in the log
CUT = re.compile(r'\.\.\. \(litellm_truncated|"redacted-by-litellm"')
NO_TEXT = "Parts of messages that are no text, or are the work of the provider's own tools, are left out"
ANSWERS = ("response", "answer", "output", "completion", "reply", "choices", "model output", "output body json")
WITHIN_A_REPLY = ("body", "output body json", "choices", "candidates", "output", "message", "content", "parts", "text")
WHOLE_REPLY = re.compile(r'"(choices|candidates|content|tool_calls|tool_use|function_call)"')
MOST_WRAPPERS = 8
MOST_FIELDS = 20_000
KEPT = ("role", "content", "reasoning_content", "name", "tool_calls", "tool_call_id")

Fields = Sequence[tuple[str, Any]]  # not a dict, as a table may repeat a name


def prompt_fields(names: Sequence[str], column: str | None = None) -> list[int]:
    """The indices of the names most likely to hold the prompt, judged by name alone."""
    if column is not None:
        exact = [at for at, name in enumerate(names) if name == column]
        return exact or [at for at, name in enumerate(names) if key(name) == key(column)]
    keys = list(map(key, names))
    for tier in (TIERS[0] | {"messages"}, *TIERS[1:], CONVERSATIONS):
        if found := [at for at, name in enumerate(keys) if name in tier]:
            return found
    if not set(keys).isdisjoint({*chat.SPEAKERS, "sender"}) and not set(keys).isdisjoint(chat.CONTENTS):
        return [keys.index(next(name for name in chat.CONTENTS if name in keys))]
    words = (set(name.split()) for name in keys)
    return [at for at, each in enumerate(words) if each & PROMPT_WORDS and each <= PROMPT_WORDS | OTHER_WORDS]


def claims(fields: Fields, column: str | None) -> list[int]:
    """The indices of the fields most likely to hold the prompt, judged by name and value."""
    named = prompt_fields([name for name, _ in fields], column)
    if column is not None:
        return named
    turns = [at for at, (_, held) in enumerate(fields) if holds_turns(held)]
    whole = [at for at in turns if key(fields[at][0]) in DIALOGUES]  # preferred, as datasets often repeat the question
    return whole or [at for at in named if fields[at][1] is not None] or named[:1] or turns


def holds_turns(value: Any) -> bool:
    """Whether `value` is a list of messages. A string is only pattern-matched, and not parsed."""
    if json_text.starts(value):
        return bool(re.search(r"""["'](role|from|speaker|parts)["']\s*+:|["']type["']: ?["']human["']""", value))
    return chat.is_conversation(value) or is_in_rounds(value)


def is_in_rounds(value: Any) -> bool:
    """Whether `value` has BFCL's layout: a list of rounds, each a list of messages."""
    return isinstance(value, list) and bool(value) and chat.is_conversation(value[0])


def opened(fields: Fields, parsed: PromptFile) -> Fields:
    """Unwraps a record that nests its request, by replacing the wrapper field with the request's own fields."""
    for _ in range(MOST_WRAPPERS):
        wrappers = ((at, _object(held, parsed)) for at, (name, held) in enumerate(fields) if key(name) in REQUESTS)
        found = next(((at, inner) for at, inner in wrappers if _is_request(inner, parsed.column)), None)
        if found is None:
            break
        fields = _merged(fields, *found)
    return fields


def prompt_of(fields: Fields, where: str, parsed: PromptFile) -> Prompt:
    column = parsed.column
    for _ in range(MOST_WRAPPERS):
        fields = opened(fields, parsed)
        if column is None and (absent := [name for name, held in fields if held and key(name) in ELSEWHERE]):
            raise ChoiceNeeded(
                f"{where} is not a whole request: {quoted(absent[0])} stands for what the log does not hold. To run "
                "it without that, choose the column.",
                [name for name, _ in fields],
            )
        main = _locate(fields, column, where)
        asked = _asked(*fields[main], where, parsed)
        if not _is_request(asked, None) or chat.is_turn(asked):
            break
        parsed.met(fields[main][0], True)
        fields, column = _merged(fields, main, asked), None
    fields = [(name, asked if at == main else held) for at, (name, held) in enumerate(fields)]
    prompt = with_the_rest(fields, main, where, parsed)
    if parsed.column is None and (mark := CUT.search(json.dumps([prompt.prompt, prompt.messages, prompt.tools]))):
        put = quoted(mark[0].strip('.( "'))
        raise ChoiceNeeded(
            f"{where} is not a whole request: the logger has put {put} in place of its text. To run it as it is, "
            "choose the column.",
            [name for name, _ in fields],
        )
    return prompt


def prompt_from(
    turns: list[Any], where: str, parsed: PromptFile, system: Any = None, tools: Any = None, category: Any = None
) -> Prompt:
    """Builds a prompt from the turns up to the last user or tool turn. Later turns are the logged answer."""
    leave_out = functools.partial(parsed.leave_out, NO_TEXT)
    first = {"role": "system", "content": chat.keyed(system).get("parts", system)}
    try:
        messages = chat.messages([first] if system else [], leave_out) + chat.messages(turns, leave_out)
    except SpecvizError as error:
        raise SpecvizError(f"{where} cannot be read. {error}") from None
    parsed.dialogues.append(list(messages))
    while messages and messages[-1]["role"] not in ("user", "tool"):
        parsed.remark("Each conversation runs up to its last user or tool turn: the logged answer after it is left out")
        messages.pop()
    for message in messages:
        for name in [name for name in message if name not in KEPT or not isinstance(message[name], str | list)]:
            parsed.leave_out("Fields of messages ignored", name)
            del message[name]
    asked = [message["content"] for message in messages if message["role"] == "user"]
    if not asked or not asked[-1].strip():
        raise SpecvizError(
            f"{where} has no message from the user." if not asked else f"{where} has no text for its prompt."
        )
    if isinstance(category, dict | list):
        raise SpecvizError(f"{where} has a category that is not text.")
    described = _functions(tools, where, parsed)
    alone = len(messages) == 1 and not described
    category = "" if category is None else str(category).strip()
    return Prompt(asked[-1], category or None, None if alone else tuple(messages), tuple(described) or None)


class _Record:
    """Looks up a record's fields by name, and tracks which were used."""

    def __init__(self, fields: Fields, main: int, where: str, parsed: PromptFile) -> None:
        self.fields, self.name, self.where, self.parsed = fields, fields[main][0], where, parsed
        self.used = {main}

    def take(self, names: Sequence[str], if_it: Callable[[Any], bool] = lambda _: True) -> Any:
        found = [at for at, (name, held) in enumerate(self.fields) if key(name) in names and if_it(held)]
        filled = [at for at in found if at not in self.used and not _is_blank(self.fields[at][1])]
        if len(filled) > 1:
            both = [self.fields[at][0] for at in filled]
            raise SpecvizError(f"{self.where} is ambiguous: {listed(both)} could each be the {names[0]}.")
        self.used.update(found)
        return self.fields[filled[0]][1] if filled else None

    def take_json(self, names: Sequence[str], if_it: Callable[[Any], bool]) -> Any:
        return json_in(self.take(names, if_it), self.where, self.parsed)

    def setting(self, names: Sequence[str]) -> Any:
        for at, (name, held) in enumerate(self.fields):
            if key(name) in SETTINGS:
                inner = chat.keyed(_object(held, self.parsed))
                if found := next((inner[name] for name in names if inner.get(name)), None):
                    self.used.add(at)
                    return found
        return None


def with_the_rest(fields: Fields, main: int, where: str, parsed: PromptFile) -> Prompt:
    """Builds a prompt from the `main` field, with the history, system prompt, tools and category in the others."""
    record, asked = _Record(fields, main, where, parsed), fields[main][1]
    if is_in_rounds(asked) and all(isinstance(each, list) for each in asked):
        turns = [turn for each in asked for turn in each]
    elif chat.is_turn(asked) or (isinstance(asked, list) and asked and isinstance(asked[0], dict)):
        turns = asked if isinstance(asked, list) else [asked]
    else:
        turns = [{"role": "user", "content": _question(record, asked)}]
    if key(record.name) not in DIALOGUES:
        earlier = record.take_json(HISTORY, _is_structured) or record.take_json(["context"], holds_turns)
        turns = [*_history(earlier or [], where), *turns]
    system = record.take([*SYSTEM, *(["instructions"] if key(record.name) == "input" else [])])
    system = as_parts(system, parsed) or record.setting(SYSTEM)
    tools = record.take_json(TOOLS, _holds_objects) or record.setting(TOOLS)
    category = record.take(["category"])
    for at, (name, _) in enumerate(record.fields):
        parsed.met(name, at in record.used)
    prompt = prompt_from(turns, where, parsed, system, tools, category)
    replies = (_logged_reply(held, parsed) for name, held in fields if key(name) in ANSWERS)
    if reply := next(filter(None, replies), None):
        # If the user chose the answer column as the prompt, the prompt behind that answer is unknown.
        parsed.dialogues.append([*([] if key(record.name) in ANSWERS else prompt.turns), *reply])
    return prompt


def _logged_reply(reply: Any, parsed: PromptFile, depth: int = 0) -> list[Json]:
    """The messages in any vendor's logged reply, for suffix decoding's history. An unrecognised reply gives []."""
    if isinstance(reply, str):
        whole = _object(reply, parsed) if not depth and WHOLE_REPLY.search(reply) else None
        within = _logged_reply(whole, parsed, 1) if isinstance(whole, dict | list) else []
        return within or ([{"role": "assistant", "content": reply}] if reply.strip() else [])
    with contextlib.suppress(SpecvizError):
        turn = {**reply, "role": "assistant"} if isinstance(reply, dict) else {"role": "assistant", "content": reply}
        messages = chat.messages(reply if chat.is_conversation(reply) else [turn], lambda kind: None)
        if any("tool_calls" in message for message in messages):
            return messages
    inner = reply if isinstance(reply, list) else [chat.keyed(reply).get(name) for name in WITHIN_A_REPLY]
    replies = (_logged_reply(each, parsed, depth + 1) for each in inner if each and depth < MOST_WRAPPERS)
    return next(filter(None, replies), [])


def _question(record: _Record, asked: Any) -> str:
    if isinstance(asked, list) and key(record.name) in CONVERSATIONS | {"turns"}:
        if len(asked) > 1:
            record.parsed.remark("Only the first of the turns is used, as there are no answers between them")
        asked = asked[0] if asked else None
    if not isinstance(asked, str) or not asked.strip():
        if _is_blank(asked):
            raise SpecvizError(f"{record.where} has nothing in its {quoted(record.name)} column.")
        raise SpecvizError(f"{record.where} has neither a text nor a list of messages in {quoted(record.name)}.")
    texts = [asked]
    for at, (name, held) in enumerate(record.fields if record.parsed.column is None else []):
        is_text = not isinstance(held, list | dict) and not (key(name) == "context" and holds_turns(held))
        if key(name) in CONTEXTS and at not in record.used and is_text:
            record.used.add(at)
            texts += [] if held is None or not str(held).strip() else [str(held)]
    return "\n\n".join(texts)


def _locate(fields: Fields, column: str | None, where: str) -> int:
    names, found = [name for name, _ in fields], claims(fields, column)
    if not found and column is not None:
        raise ChoiceNeeded(f"{where} has no column {quoted(column)}, only {listed(names)}.", names)
    if not found:
        lack = f"{where} has no prompt, question or messages, only {listed(names)}."
        raise ChoiceNeeded(f"{lack} Choose the column that holds the prompts.", names)
    if len(found) > 1:
        rivals = listed([names[at] for at in found])
        raise ChoiceNeeded(f"{where} is ambiguous: {rivals} could each be the prompt. Choose the column.", names)
    return found[0]


def _asked(name: str, held: Any, where: str, parsed: PromptFile) -> Any:
    """Parses a string that holds a conversation or request. Any other string, even JSON, is the question itself."""
    if key(name) in CONVERSATIONS | {"turns"}:
        return json_in(held, where, parsed)
    if isinstance(held, str) and holds_turns(held):
        value = json_in(held, where, parsed)
        is_request = isinstance(value, dict) and (_is_request(value, None) and not chat.is_turn(value))
        if is_request or (isinstance(value, list) and holds_turns(value)):
            return value
    return held


def json_in(value: Any, where: str, parsed: PromptFile) -> Any:
    try:
        return json_text.in_cell(value, parsed)
    except ValueError:
        raise SpecvizError(f"{where} has a cell that starts as JSON, and is broken or cut short.") from None


def as_parts(value: Any, parsed: PromptFile) -> Any:
    """Parses a cell that holds content parts as JSON. Any other value, even other JSON, is returned unchanged."""
    if json_text.starts(value) and re.search(r"""["']text["']\s*+:""", value):
        with contextlib.suppress(ValueError):
            spelt = json_text.in_cell(value, parsed)
            if chat.are_parts(parts := chat.keyed(spelt).get("parts", spelt)):
                return parts
    return value


def _object(value: Any, parsed: PromptFile) -> Any:
    with contextlib.suppress(ValueError):
        return json_text.in_cell(value, parsed)


def _is_request(value: Any, column: str | None) -> bool:
    if not isinstance(value, dict):
        return False
    return any(key(name) in (*REQUESTS, *ELSEWHERE) for name in value) or bool(claims(fields_of(value), column))


def fields_of(record: Json) -> Fields:
    if len(record) > MOST_FIELDS:
        raise SpecvizError(f"A record has too many fields: the limit is {MOST_FIELDS:,}.")
    return list(record.items())


def _merged(fields: Fields, wrapper: int, inner: Json) -> Fields:
    """Replaces the `wrapper` field with `inner`'s fields. Drops the empty `messages` that LiteLLM logs beside it."""
    own = {key(name) for name in inner}
    outer = [field for at, field in enumerate(fields) if at != wrapper and key(field[0]) not in own]
    return [*(field for field in outer if key(field[0]) != "messages" or not _is_blank(field[1])), *inner.items()]


def _history(earlier: Any, where: str) -> list[Any]:
    if chat.is_conversation(earlier):
        return earlier
    if not isinstance(earlier, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in earlier):
        raise SpecvizError(f"{where} has a history that is neither messages nor pairs of question and answer.")
    roles = ("user", "assistant")
    return [{"role": role, "content": text} for pair in earlier for role, text in zip(roles, pair, strict=True)]


def _functions(tools: Any, where: str, parsed: PromptFile) -> list[Json]:
    described = []
    for tool in tools if isinstance(tools, list) else [tools] if tools else []:
        if not isinstance(tool, dict):
            raise SpecvizError(f"{where} has tools that are not JSON objects.")
        if not (functions := chat.functions(tool)):
            parsed.leave_out("Tools that are not functions are left out", str(tool.get("type") or next(iter(tool), "")))
        described += functions
    return described


def _is_blank(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and value.strip() in ("", "[]", "{}"))


def _is_structured(value: Any) -> bool:
    return isinstance(value, list | dict) or json_text.starts(value)


def _holds_objects(value: Any) -> bool:
    """Whether `value` holds JSON objects. A column named "tools" may just be a list of words."""
    if isinstance(value, str):
        return json_text.starts(value) and value.lstrip("[ \n\t").startswith("{")
    return isinstance(value[0] if isinstance(value, list) and value else value, dict)
